//! Connects the stand-in for WhatsApp to the conformance suite.

use lanegate::{Change, Gateway, async_trait};
use serde_json::{Value, json};

use super::FakeWhatsApp;
use crate::conformance::{Person, Place, StandIn, Trouble, WebhookSender};
use crate::server::text;
use crate::{Fault, Posted};

fn number(person: Person) -> &'static str {
    if person == Person::Member {
        "497"
    } else {
        "496"
    }
}

fn group(place: Place) -> Option<String> {
    place.thread().map(|number| format!("R3JvdXA{number}"))
}

/// In a group, the words get a mention of the bot.
fn addressed(place: Place, words: &str) -> String {
    match place.thread() {
        Some(_) => format!("@{} {words}", FakeWhatsApp::NUMBER),
        None => words.to_owned(),
    }
}

impl FakeWhatsApp {
    fn write_in(&self, person: Person, place: Place, kind: &str, content: Value) -> String {
        let fields = json!({ "group_id": group(place) });
        let message = self.say_with(number(person), kind, content, fields);
        text(&message["id"]).unwrap_or_default()
    }
}

#[async_trait]
impl StandIn for FakeWhatsApp {
    fn config(&self) -> String {
        format!(
            "[whatsapp]\n\
             phone_number_id = '{}'\n\
             token = '{}'\n\
             app_secret = '{}'\n\
             verify_token = '{}'\n\
             api_url = '{}'\n\
             allow_users = ['497']\n\
             pace = false",
            Self::NUMBER_ID,
            Self::TOKEN,
            Self::APP_SECRET,
            Self::VERIFY_TOKEN,
            self.url()
        )
    }

    fn gateway(&self) -> Gateway {
        Gateway::new()
    }

    fn webhook(&self) -> Option<&WebhookSender> {
        Some(self.sender())
    }

    async fn write(&self, person: Person, place: Place, text: &str) -> String {
        self.write_in(
            person,
            place,
            "text",
            json!({ "body": addressed(place, text) }),
        )
    }

    async fn shown(&self, place: Place) -> Vec<Posted> {
        let chat = group(place).unwrap_or(number(Person::Member).to_owned());
        let mut posted = self.posted();
        posted.retain(|posted| posted.chat_id == chat);
        posted
    }

    async fn count_shown(&self) -> usize {
        self.posted().len()
    }

    async fn cause(&self, trouble: Trouble) -> bool {
        let refusal = |status, code: &str| Fault::Refuse(status, code.to_owned());
        match trouble {
            Trouble::RateLimit => self.fail_next("messages", Fault::RetryAfter(1)),
            Trouble::Outage => self.fail_next("messages", refusal(503, "131016")),
            Trouble::Refusal => self.fail_next("messages", refusal(400, "131026")),
            Trouble::Disconnection => return false,
            Trouble::Redelivery => {
                let last = self.shared.state.borrow().last_said.clone();
                self.push("messages", last);
            }
            Trouble::Garbage => {
                self.sender().queue(Self::signed(b"[]"));
                self.push("new_field", json!({}));
                self.push(
                    "messages",
                    json!({ "messages": [{ "id": [] }, 7], "statuses": "none" }),
                );
                self.write_in(Person::Member, Place::Dm, "new_kind", json!({}));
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
        let mut document = self.file(name, "text/plain", content);
        document["caption"] = addressed(place, text).into();
        self.write_in(person, place, "document", document);
        true
    }

    async fn press_button(&self, person: Person, _: Place, under: &Posted, label: &str) {
        self.press(number(person), under, label);
    }

    async fn change(&self, id: &str, change: &Change) -> bool {
        let edited = json!({ "type": "text", "text": { "body": "edited" } });
        let (kind, content) = match change {
            Change::ReactionAdded(emoji) => {
                ("reaction", json!({ "message_id": id, "emoji": emoji }))
            }
            Change::ReactionRemoved(_) => ("reaction", json!({ "message_id": id })),
            Change::Edited => (
                "edit",
                json!({ "original_message_id": id, "message": edited }),
            ),
            Change::Deleted => ("revoke", json!({ "original_message_id": id })),
            _ => return false,
        };
        self.write_in(Person::Member, Place::Dm, kind, content);
        true
    }

    async fn has_reaction(&self, id: &str) -> bool {
        !self.reactions_to(id).is_empty()
    }
}
