//! Connects the stand-in for Discord to the conformance suite.

use lanegate::{Change, Gateway, async_trait};
use serde_json::{Value, json};

use super::{FakeDiscord, wire};
use crate::conformance::{Person, Place, StandIn, Trouble};
use crate::server::{overlaid, text};
use crate::{Cut, Fault, Posted};

const CREATE: &str = "POST /channels/N/messages";

fn user(person: Person) -> &'static str {
    if person == Person::Member { "7" } else { "6" }
}

impl FakeDiscord {
    fn channel_of(&self, person: Person, place: Place) -> String {
        let Some(thread) = place.thread().map(|number| format!("6{number}")) else {
            return self.dm(user(person));
        };
        self.with_state(|discord| {
            if !discord.channels.contains_key(&thread) {
                discord.open_thread(&thread, Self::CHANNEL, "1");
            }
        });
        thread
    }

    /// Writes a message, which mentions the bot if it is in a thread. Returns its id.
    fn write_with(&self, person: Person, place: Place, words: &str, fields: Value) -> String {
        let words = match place.thread() {
            Some(_) => format!("<@{}> {words}", Self::BOT),
            None => words.to_owned(),
        };
        let channel = self.channel_of(person, place);
        let message = self.say_with(user(person), &channel, &words, fields);
        text(&message["id"]).unwrap_or_default()
    }
}

#[async_trait]
impl StandIn for FakeDiscord {
    fn config(&self) -> String {
        format!(
            "[discord]\ntoken = '{}'\napi_url = '{}'\nallow_users = [7]\npace = false",
            Self::TOKEN,
            self.url()
        )
    }

    fn gateway(&self) -> Gateway {
        Gateway::new()
    }

    async fn connected(&self) {
        self.identified(1).await;
    }

    async fn write(&self, person: Person, place: Place, text: &str) -> String {
        self.write_with(person, place, text, json!({}))
    }

    async fn shown(&self, place: Place) -> Vec<Posted> {
        let channel = self.channel_of(Person::Member, place);
        self.posted()
            .into_iter()
            .filter(|posted| posted.chat_id == channel)
            .collect()
    }

    async fn count_shown(&self) -> usize {
        self.posted().len()
    }

    async fn cause(&self, trouble: Trouble) -> bool {
        match trouble {
            Trouble::RateLimit => self.fail_next(CREATE, Fault::RetryAfter(1)),
            Trouble::Outage => self.fail_next(CREATE, Fault::Refuse(502, String::new())),
            Trouble::Refusal => self.fail_next(CREATE, Fault::Refuse(403, "160005".to_owned())),
            Trouble::Disconnection => self.cut(Cut::Code(4009)),
            Trouble::Redelivery => {
                let last = self.with_state(|discord| {
                    discord
                        .history
                        .iter()
                        .rfind(|message| message["author"]["bot"] != true)
                        .cloned()
                });
                self.dispatch("MESSAGE_CREATE", last.expect("an earlier message"));
            }
            Trouble::Garbage => {
                self.send_frame("{ not JSON");
                self.dispatch("NEW_KIND", json!({}));
                self.dispatch("MESSAGE_CREATE", json!({ "id": [] }));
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
            json!({ "attachments": [self.file(name, "text/plain", content)] }),
        );
        true
    }

    async fn press_button(&self, person: Person, _: Place, under: &Posted, label: &str) {
        self.press(user(person), under, label);
    }

    async fn change(&self, id: &str, change: &Change) -> bool {
        let member = user(Person::Member);
        let channel = self.channel_of(Person::Member, Place::Dm);
        let reaction = |emoji| {
            json!({
                "user_id": member,
                "channel_id": channel,
                "message_id": id,
                "emoji": { "name": emoji },
                "burst": false,
                "type": 0,
            })
        };
        let edited = json!({ "edited_timestamp": "2026-01-02T00:00:00Z" });
        match change {
            Change::ReactionAdded(emoji) => self.dispatch("MESSAGE_REACTION_ADD", reaction(emoji)),
            Change::ReactionRemoved(emoji) => {
                self.dispatch("MESSAGE_REACTION_REMOVE", reaction(emoji))
            }
            Change::Edited => self.dispatch(
                "MESSAGE_UPDATE",
                overlaid(wire::message(id, member, &channel, "edited"), edited),
            ),
            Change::Deleted => {
                self.dispatch("MESSAGE_DELETE", json!({ "id": id, "channel_id": channel }))
            }
            _ => return false,
        }
        true
    }

    async fn has_reaction(&self, message_id: &str) -> bool {
        !self.reactions_to(message_id).is_empty()
    }
}
