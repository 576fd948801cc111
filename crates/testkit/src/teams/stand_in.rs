//! Connects the stand-in for Teams to the conformance suite.

use lanegate::{Change, Gateway, async_trait};
use serde_json::{Value, json};

use super::api::THREAD;
use super::{FakeTeams, conversation_of};
use crate::conformance::{Person, Place, StandIn, Trouble, WebhookSender};
use crate::server::text;
use crate::{Fault, Posted};

fn number(person: Person) -> u8 {
    if person == Person::Member { 7 } else { 6 }
}

fn conversation(person: Person, place: Place) -> String {
    match place.thread() {
        Some(thread) => format!("{}{THREAD}{thread}", FakeTeams::CHANNEL),
        None => format!("a:{}", number(person)),
    }
}

impl FakeTeams {
    /// Writes a message, which mentions the bot if it is in a thread. Returns its id.
    fn write_with(&self, person: Person, place: Place, words: &str, attachments: Value) -> String {
        let words = match place.thread() {
            Some(_) => format!("{} {words}", Self::MENTION),
            None => words.to_owned(),
        };
        let fields = json!({ "text": words, "attachments": attachments });
        let activity = self.say_with(number(person), &conversation(person, place), fields);
        text(&activity["id"]).unwrap_or_default()
    }
}

#[async_trait]
impl StandIn for FakeTeams {
    fn config(&self) -> String {
        format!(
            "[teams]\n\
             app_id = '{}'\n\
             app_secret = '{}'\n\
             tenant_id = '{}'\n\
             login_url = '{url}'\n\
             openid_url = '{url}/openid'\n\
             service_url = '{url}/teams'\n\
             allow_users = ['{}']\n\
             pace = false",
            Self::APP_ID,
            Self::APP_SECRET,
            Self::TENANT_ID,
            Self::object_id(7),
            url = self.url(),
        )
    }

    fn gateway(&self) -> Gateway {
        Gateway::new()
    }

    fn webhook(&self) -> Option<&WebhookSender> {
        Some(self.sender())
    }

    async fn write(&self, person: Person, place: Place, text: &str) -> String {
        self.write_with(person, place, text, Value::Null)
    }

    async fn shown(&self, place: Place) -> Vec<Posted> {
        let mut posted = self.posted();
        posted.retain(|posted| conversation_of(posted) == conversation(Person::Member, place));
        posted
    }

    async fn count_shown(&self) -> usize {
        self.posted().len()
    }

    async fn cause(&self, trouble: Trouble) -> bool {
        let refusal = |status, code: &str| Fault::Refuse(status, code.to_owned());
        let dm = conversation(Person::Member, Place::Dm);
        match trouble {
            Trouble::RateLimit => self.fail_next("send", Fault::RetryAfter(1)),
            Trouble::Outage => self.fail_next("send", refusal(503, "ServiceUnavailable")),
            Trouble::Refusal => self.fail_next("send", refusal(403, "BotNotInConversationRoster")),
            Trouble::Disconnection => return false,
            Trouble::Redelivery => {
                let last = self.shared.state.borrow().last_said.clone();
                self.push(&last);
            }
            Trouble::Garbage => {
                self.say_with(7, &dm, json!({ "type": "newKind" }));
                self.say_with(
                    7,
                    &dm,
                    json!({ "id": [], "from": 7, "attachments": "none" }),
                );
                self.say_with(7, &dm, json!({ "conversation": null }));
            }
        }
        true
    }

    /// Teams gives a bot only pictures outside a DM, so there the file comes as one.
    async fn write_with_file(
        &self,
        person: Person,
        place: Place,
        text: &str,
        name: &str,
        content: &[u8],
    ) -> bool {
        let media_type = if place == Place::Dm {
            "text/plain"
        } else {
            "image/png"
        };
        self.write_with(
            person,
            place,
            text,
            json!([self.file(name, media_type, content)]),
        );
        true
    }

    async fn press_button(&self, person: Person, _: Place, under: &Posted, label: &str) {
        self.press(number(person), under, label);
    }

    async fn change(&self, id: &str, change: &Change) -> bool {
        let reaction = |list: &str| json!({ "type": "messageReaction", "replyToId": id, list: [{ "type": "like" }] });
        let fields = match change {
            Change::ReactionAdded(_) => reaction("reactionsAdded"),
            Change::ReactionRemoved(_) => reaction("reactionsRemoved"),
            Change::Edited => {
                let data = json!({ "eventType": "editMessage" });
                json!({ "type": "messageUpdate", "id": id, "text": "edited", "channelData": data })
            }
            Change::Deleted => json!({ "type": "messageDelete", "id": id }),
            _ => return false,
        };
        self.say_with(7, &conversation(Person::Member, Place::Dm), fields);
        true
    }

    async fn has_reaction(&self, id: &str) -> bool {
        !self.reactions_to(id).is_empty()
    }
}
