//! A bot that serves the public: bans, budgets, roles, hand-offs, pairing and records.

mod bans;
pub(crate) mod budgets;
mod config;
mod handoff;
mod pairing;
mod plugins;
mod records;
mod roles;
mod spending;
mod staff_threads;

use lanegate_testkit::Posted;
use serde_json::{Value, json};

use crate::support::eventually;
use crate::world::World;

/// A Telegram user who is an admin wherever a test has admins.
const ADMIN: i64 = 1003;
const WITH_ADMIN: &str = "telegram.admins = [1003]";
/// A Telegram group without topics.
const GROUP: i64 = -100;
/// The staff's group, and the config that names it.
const STAFF: i64 = -900;
const DESK: &str = "handoff.platform = 'telegram'\nhandoff.chat_id = -900";

impl World {
    fn say_in(&self, user: i64, chat: i64, text: &str) -> Value {
        self.telegram.say_with(user, text, in_group(chat))
    }

    /// `user` replies to another person's message in a group.
    fn reply_to(&self, user: i64, message: &Value, text: &str) -> Value {
        let fields = json!({ "chat": message["chat"], "reply_to_message": message });
        self.telegram.say_with(user, text, fields)
    }

    /// Waits until a chat shows `words`.
    async fn shown_in(&self, chat: i64, words: &str) -> Posted {
        let is_it =
            |posted: &Posted| posted.chat_id() == chat.to_string() && posted.text().contains(words);
        eventually(&format!("{words:?} in {chat}"), async || {
            self.telegram.posted().into_iter().find(is_it)
        })
        .await
    }

    /// The audit log, oldest first, with each entry as `ACTION by ACTOR about USER`.
    async fn audited(&self) -> Vec<String> {
        let line = |entry: &Value| {
            let [action, by, user] =
                ["action", "by", "user_id"].map(|key| entry[key].as_str().unwrap_or("nobody"));
            format!("{action} by {by} about {user}")
        };
        let log = self.json(&["audit"]).await;
        log.as_array().unwrap().iter().map(line).collect()
    }

    /// Runs a command that must succeed, and returns what it prints.
    async fn succeeds(&self, line: &str) -> String {
        let output = self.cli(&line.split(' ').collect::<Vec<_>>()).await;
        assert_eq!(output.code, Some(0), "{}{}", output.out, output.err);
        output.out
    }
}

fn in_group(chat: i64) -> Value {
    json!({ "chat": { "id": chat, "type": "supergroup", "title": "Team" } })
}

/// One of the bot's messages in a group, as a reply to it quotes it.
fn as_message(posted: &Posted) -> Value {
    let mut message = in_group(posted.chat_id().parse().unwrap());
    message["message_id"] = posted.id().parse().unwrap();
    message["date"] = 1.into();
    message["from"] =
        json!({ "id": 4242, "is_bot": true, "first_name": "Test", "username": "test_bot" });
    message["text"] = posted.text().into();
    message
}
