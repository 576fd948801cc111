//! Connects the stand-in for Slack to the conformance suite.

use lanegate::{Change, Gateway, async_trait};
use serde_json::{Value, json};

use super::FakeSlack;
use crate::conformance::{Person, Place, StandIn, Trouble};
use crate::server::{overlaid, text};
use crate::{Cut, Fault, Posted};

fn user(person: Person) -> &'static str {
    if person == Person::Member { "U7" } else { "U6" }
}

/// The channel of a place, and its thread if it has one.
fn address(person: Person, place: Place) -> (String, Option<String>) {
    match place.thread() {
        Some(number) => ("C1".to_owned(), Some(format!("1.{number}"))),
        None => (user(person).replace('U', "D"), None),
    }
}

impl FakeSlack {
    /// Writes a message, which mentions the bot if it is in a thread. Returns its `ts`.
    fn write_with(&self, person: Person, place: Place, words: &str, fields: Value) -> String {
        let (channel, thread) = address(person, place);
        let mut words = words
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        if thread.is_some() {
            words = format!("<@{}> {words}", Self::BOT);
        }
        let fields = overlaid(fields, json!({ "thread_ts": thread }));
        let message = self.say_with(user(person), &channel, &words, fields);
        text(&message["ts"]).unwrap_or_default()
    }
}

#[async_trait]
impl StandIn for FakeSlack {
    fn config(&self) -> String {
        format!(
            "[slack]\n\
             bot_token = '{}'\n\
             app_token = '{}'\n\
             api_url = '{}'\n\
             allow_users = ['U7']\n\
             thread_dms = false\n\
             pace = false",
            Self::BOT_TOKEN,
            Self::APP_TOKEN,
            self.url()
        )
    }

    fn gateway(&self) -> Gateway {
        Gateway::new()
    }

    async fn write(&self, person: Person, place: Place, text: &str) -> String {
        self.write_with(person, place, text, json!({}))
    }

    async fn shown(&self, place: Place) -> Vec<Posted> {
        let (channel, thread) = address(Person::Member, place);
        self.posted()
            .into_iter()
            .filter(|posted| posted.chat_id == channel && posted.thread_id == thread)
            .collect()
    }

    async fn count_shown(&self) -> usize {
        self.posted().len()
    }

    async fn cause(&self, trouble: Trouble) -> bool {
        match trouble {
            Trouble::RateLimit => self.fail_next("chat.postMessage", Fault::RetryAfter(1)),
            Trouble::Outage => {
                self.fail_next("chat.postMessage", Fault::Refuse(503, String::new()))
            }
            Trouble::Refusal => self.fail_next(
                "chat.postMessage",
                Fault::Refuse(200, "restricted_action_thread_locked".to_owned()),
            ),
            Trouble::Disconnection => self.cut(Cut::Abrupt),
            Trouble::Redelivery => self.push(self.with_state(|slack| slack.last_said.clone())),
            Trouble::Garbage => {
                self.send_frame("{ not JSON");
                self.deliver("new_kind", json!({}));
                self.push(json!({ "type": "message", "ts": [] }));
            }
        }
        true
    }

    async fn write_with_file(
        &self,
        person: Person,
        place: Place,
        text: &str,
        name: &str,
        content: &[u8],
    ) -> bool {
        self.write_with(
            person,
            place,
            text,
            json!({ "subtype": "file_share", "files": [self.file(name, "text/plain", content)] }),
        );
        true
    }

    async fn press_button(&self, person: Person, _: Place, under: &Posted, label: &str) {
        self.press(user(person), under, label);
    }

    async fn change(&self, ts: &str, change: &Change) -> bool {
        let user = user(Person::Member);
        let (channel, _) = address(Person::Member, Place::Dm);
        let now = self.next_ts();
        let reaction = |kind| {
            json!({
                "type": kind,
                "user": user,
                "reaction": "+1",
                "item": { "channel": channel, "ts": ts },
                "event_ts": now,
            })
        };
        let message = json!({ "user": user, "text": "edited", "ts": ts, "edited": { "ts": now } });
        self.push(match change {
            Change::ReactionAdded(_) => reaction("reaction_added"),
            Change::ReactionRemoved(_) => reaction("reaction_removed"),
            Change::Edited => json!({
                "type": "message",
                "subtype": "message_changed",
                "channel": channel,
                "message": message,
            }),
            Change::Deleted => json!({
                "type": "message",
                "subtype": "message_deleted",
                "channel": channel,
                "deleted_ts": ts,
            }),
            _ => return false,
        });
        true
    }

    async fn has_reaction(&self, ts: &str) -> bool {
        !self.reactions_to(ts).is_empty()
    }
}
