//! Lets the conformance suite drive the stand-in for Telegram.

use lanegate::{Change, Gateway, async_trait};
use serde_json::{Value, json};

use super::{FakeTelegram, person};
use crate::conformance::{Person, Place, StandIn, Trouble};
use crate::server::{now, overlaid};
use crate::{Fault, Posted};

const FORUM: i64 = -100;

fn user(person: Person) -> i64 {
    if person == Person::Member { 7 } else { 6 }
}

fn topic(place: Place) -> Option<i64> {
    place.thread().map(|number| 10 + i64::from(number))
}

impl FakeTelegram {
    fn write_with(&self, person: Person, place: Place, text: &str, fields: Value) -> String {
        let message = match topic(place) {
            None => self.say_with(user(person), text, fields),
            Some(topic) => {
                let chat = json!({ "id": FORUM, "type": "supergroup", "is_forum": true });
                let in_topic =
                    json!({ "chat": chat, "message_thread_id": topic, "is_topic_message": true });
                self.say_with(
                    user(person),
                    &format!("@test_bot {text}"),
                    overlaid(in_topic, fields),
                )
            }
        };
        message["message_id"].to_string()
    }
}

#[async_trait]
impl StandIn for FakeTelegram {
    fn config(&self) -> String {
        format!(
            "[telegram]\ntoken = '{}'\napi_url = '{}'\nallow_users = [7]\npace = false",
            self.token(),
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
        let chat = match topic(place) {
            Some(_) => FORUM.to_string(),
            None => user(Person::Member).to_string(),
        };
        let thread = topic(place).map(|topic| topic.to_string());
        self.posted()
            .into_iter()
            .filter(|posted| posted.chat_id == chat && posted.thread_id == thread)
            .collect()
    }

    async fn count_shown(&self) -> usize {
        self.posted().len()
    }

    async fn cause(&self, trouble: Trouble) -> bool {
        match trouble {
            Trouble::RateLimit => self.fail_next("sendMessage", Fault::RetryAfter(1)),
            Trouble::Outage => {
                self.fail_next("sendMessage", Fault::Refuse(502, "Bad Gateway".to_owned()))
            }
            Trouble::Refusal => self.fail_next(
                "sendMessage",
                Fault::Refuse(400, "Bad Request: TOPIC_CLOSED".to_owned()),
            ),
            Trouble::Disconnection => self.fail_next("getUpdates", Fault::Reset),
            Trouble::Redelivery => {
                let update = self.shared.state.borrow().last_update.clone();
                self.push(update);
            }
            Trouble::Garbage => {
                self.push(json!({ "new_kind": {} }));
                self.push(json!({ "message": 7 }));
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
            json!({ "document": self.file(name, "text/plain", content) }),
        );
        true
    }

    async fn press_button(&self, person: Person, _: Place, under: &Posted, label: &str) {
        self.press(user(person), under, label);
    }

    async fn change(&self, message_id: &str, change: &Change) -> bool {
        let member = user(Person::Member);
        let id = message_id.parse::<i64>().ok();
        let head = json!({
            "message_id": id,
            "date": now().as_secs(),
            "chat": { "id": member, "type": "private" },
        });
        let list = |emoji| json!([{ "type": "emoji", "emoji": emoji }]);
        let (kind, fields) = match change {
            Change::ReactionAdded(emoji) => (
                "message_reaction",
                json!({ "user": person(member), "new_reaction": list(emoji) }),
            ),
            Change::ReactionRemoved(emoji) => (
                "message_reaction",
                json!({ "user": person(member), "old_reaction": list(emoji) }),
            ),
            Change::Edited => (
                "edited_message",
                json!({ "from": person(member), "text": "edited", "edit_date": 1 }),
            ),
            _ => return false,
        };
        self.push(json!({ kind: overlaid(head, fields) }));
        true
    }

    async fn has_reaction(&self, message_id: &str) -> bool {
        !self.reactions_to(message_id).is_empty()
    }
}
