//! The conformance suite, in plain rooms and in encrypted ones.

use std::sync::OnceLock;

use lanegate::{Change, Gateway, async_trait};
use lanegate_testkit::Posted;
use lanegate_testkit::conformance::{self, Ability, Person, Place, StandIn, Trouble};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::people::{People, text};
use super::synapse::Synapse;

const MESSAGE: &str = "m.room.message";

struct Rooms {
    people: People,
    is_encrypted: bool,
    places: OnceLock<Places>,
    last_reaction: Mutex<String>,
}

struct Places {
    dm: String,
    group: String,
    /// The first message of each thread.
    roots: Vec<String>,
}

impl Rooms {
    /// The room of a place, and its thread.
    fn address(&self, place: Place) -> (&str, Option<&str>) {
        let places = self.places.get().unwrap();
        match place.thread() {
            Some(number) => (&places.group, Some(&places.roots[usize::from(number) - 1])),
            None => (&places.dm, None),
        }
    }

    fn user(&self, person: Person) -> &str {
        if person == Person::Member {
            &self.people.ann
        } else {
            &self.people.stranger
        }
    }
}

fn posted(message: &Value) -> Posted {
    let content = &message["content"];
    let mut posted = Posted::new(text(&message["event_id"]), text(&content["body"]));
    for line in text(&content["body"]).lines() {
        if let Some((number, label)) = line
            .split_once(' ')
            .filter(|(number, _)| number.ends_with('\u{20e3}'))
        {
            posted = posted.with_button(label, number);
        }
    }
    match message["text"].as_str() {
        Some(file) => posted.with_file(text(&content["filename"]), file),
        None => posted,
    }
}

#[async_trait]
impl StandIn for Rooms {
    fn config(&self) -> String {
        self.people.config()
    }

    fn gateway(&self) -> Gateway {
        Gateway::new()
    }

    async fn connected(&self) {
        let people = &self.people;
        let dm = people.dm(self.is_encrypted).await;
        let group = people.group(self.is_encrypted).await;
        let mut roots = Vec::new();
        for topic in ["one", "two"] {
            roots.push(text(&people.say(&group, topic).await["id"]));
        }
        self.places.get_or_init(|| Places { dm, group, roots });
    }

    async fn write(&self, person: Person, place: Place, text: &str) -> String {
        let people = &self.people;
        let (mut room, thread) = self.address(place);
        let own_dm;
        if (person, place) == (Person::Stranger, Place::Dm) {
            own_dm = people
                .invite(&people.stranger, true, self.is_encrypted)
                .await;
            room = &own_dm;
        }
        people
            .send(self.user(person), room, MESSAGE, people.words(text, thread))
            .await
    }

    async fn shown(&self, place: Place) -> Vec<Posted> {
        let (room, thread) = self.address(place);
        let mut messages = self.people.messages(room).await;
        messages
            .retain(|message| message["content"]["m.relates_to"]["event_id"].as_str() == thread);
        messages.iter().map(posted).collect()
    }

    async fn count_shown(&self) -> usize {
        let Places { dm, group, .. } = self.places.get().unwrap();
        self.people.messages(dm).await.len() + self.people.messages(group).await.len()
    }

    async fn cause(&self, trouble: Trouble) -> bool {
        if trouble != Trouble::Garbage {
            return false;
        }
        let (room, _) = self.address(Place::Dm);
        let garbage = [
            ("org.example.new", json!({})),
            (
                MESSAGE,
                json!({ "msgtype": "m.file", "body": "no address", "m.relates_to": {} }),
            ),
            (
                MESSAGE,
                json!({ "msgtype": "m.notice", "body": "from a bot" }),
            ),
        ];
        for (kind, content) in garbage {
            self.people
                .send(&self.people.ann, room, kind, content)
                .await;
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
        let (room, thread) = self.address(place);
        let user = self.user(person);
        let upload = json!(["upload", user, room, str::from_utf8(content).unwrap()]);
        let mut message = self.people.words(text, thread);
        message["msgtype"] = "m.file".into();
        message["filename"] = name.into();
        let address = self.people.run(upload).await;
        message
            .as_object_mut()
            .unwrap()
            .extend(address.as_object().unwrap().clone());
        self.people.send(user, room, MESSAGE, message).await;
        true
    }

    async fn press_button(&self, person: Person, place: Place, under: &Posted, label: &str) {
        let number = under.token_of(label).unwrap();
        self.people
            .react(self.user(person), self.address(place).0, under.id(), number)
            .await;
    }

    async fn change(&self, id: &str, change: &Change) -> bool {
        let people = &self.people;
        let (room, _) = self.address(Place::Dm);
        let mut reaction = self.last_reaction.lock().await;
        let deleted = match change {
            Change::ReactionAdded(emoji) => {
                *reaction = people.react(&people.ann, room, id, emoji).await;
                return true;
            }
            Change::Edited => {
                let mut edit = people.words("* edited", None);
                edit["m.new_content"] = people.words("edited", None);
                edit["m.relates_to"] = json!({ "rel_type": "m.replace", "event_id": id });
                people.send(&people.ann, room, MESSAGE, edit).await;
                return true;
            }
            Change::ReactionRemoved(_) => &reaction,
            _ => id,
        };
        people
            .call(
                &people.ann,
                "POST",
                &format!("rooms/{room}/redact/{deleted}"),
                json!({}),
            )
            .await;
        true
    }

    async fn has_reaction(&self, id: &str) -> bool {
        let events = self.people.events(&self.places.get().unwrap().group).await;
        events.iter().any(|event| {
            event["type"] == "m.reaction" && event["content"]["m.relates_to"]["event_id"] == id
        })
    }
}

/// A real server cannot be told to fail once. `rooms.rs` and `crashes.rs` cause its real troubles.
async fn conforms(is_encrypted: bool) {
    let Some(server) = Synapse::start().await else {
        return;
    };
    let report = conformance::run(async || Rooms {
        people: People::on(&server).await,
        is_encrypted,
        places: OnceLock::new(),
        last_reaction: Mutex::default(),
    })
    .await;
    let untried = [
        Trouble::Redelivery,
        Trouble::RateLimit,
        Trouble::Outage,
        Trouble::Disconnection,
        Trouble::Refusal,
    ];
    assert_eq!(report.untried(), untried.map(Ability::Surviving));
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_rooms_conform() {
    conforms(false).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn encrypted_rooms_conform() {
    conforms(true).await;
}
