//! What the bot knows of its rooms. The homeserver has it all, so none of it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashlink::LruCache;
use lanegate_adapter::Failure;
use matrix_sdk_crypto::{CollectStrategy, EncryptionSettings};
use parking_lot::Mutex;
use ruma::api::client::config::set_global_account_data;
use ruma::api::client::state::{get_state_event_for_key, get_state_events};
use ruma::events::StateEventType;
use ruma::events::room::encryption::RoomEncryptionEventContent;
use ruma::{OwnedRoomId, OwnedUserId, RoomId, UserId};
use serde_json::{Value, json};

use crate::api::{Api, NOT_FOUND, raw};
use crate::event::{Event, MEMBER};

/// The account data that lists the rooms which are DMs, by the other person's id.
pub(crate) const DIRECTS: &str = "m.direct";
const ROOMS_KEPT: usize = 1000;

#[derive(Clone, Default)]
pub(crate) struct Room {
    pub(crate) name: Option<String>,
    pub(crate) topic: Option<String>,
    /// The rooms that this one has replaced, and has been replaced with.
    pub(crate) predecessor: Option<OwnedRoomId>,
    pub(crate) successor: Option<OwnedRoomId>,
    /// Those who have joined, or are invited.
    members: BTreeMap<OwnedUserId, Member>,
    history_visibility: String,
    encryption: Option<Value>,
}

#[derive(Clone)]
struct Member {
    name: Option<String>,
    has_joined: bool,
}

impl Room {
    fn apply(&mut self, event: &Event) {
        let content = &event.content;
        let text = |key: &str| {
            content[key]
                .as_str()
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        };
        match (event.kind.as_str(), event.state_key.as_deref()) {
            ("m.room.name", Some("")) => self.name = text("name"),
            ("m.room.topic", Some("")) => self.topic = text("topic"),
            ("m.room.create", Some("")) => {
                self.predecessor = room_id(&content["predecessor"]["room_id"])
            }
            ("m.room.tombstone", Some("")) => {
                self.successor = room_id(&content["replacement_room"])
            }
            ("m.room.encryption", Some("")) => self.encryption = Some(content.clone()),
            ("m.room.history_visibility", Some("")) => {
                self.history_visibility = text("history_visibility").unwrap_or_default();
            }
            (MEMBER, Some(user_id)) if let Ok(user_id) = UserId::parse(user_id) => {
                let has_joined = content["membership"] == "join";
                if has_joined || content["membership"] == "invite" {
                    let name = text("displayname");
                    self.members.insert(user_id, Member { name, has_joined });
                } else {
                    self.members.remove(&user_id);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn name_of(&self, user_id: &UserId) -> Option<&str> {
        self.members.get(user_id)?.name.as_deref()
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.encryption.is_some()
    }

    /// Those who may read what is sent now.
    pub(crate) fn readers(&self) -> Vec<OwnedUserId> {
        let invited_may_read = self.history_visibility != "joined";
        let readers = self
            .members
            .iter()
            .filter(|(_, member)| member.has_joined || invited_may_read);
        readers.map(|(user_id, _)| user_id.clone()).collect()
    }

    /// A room stays encrypted even if its settings are removed, or name an unknown algorithm.
    pub(crate) fn encryption_settings(&self) -> EncryptionSettings {
        let mut content = RoomEncryptionEventContent::with_recommended_defaults();
        let given = self
            .encryption
            .clone()
            .map(serde_json::from_value::<RoomEncryptionEventContent>);
        if let Some(Ok(given)) = given {
            content.rotation_period_ms = given.rotation_period_ms;
            content.rotation_period_msgs = given.rotation_period_msgs;
        }
        let visibility = self.history_visibility.as_str().into();
        EncryptionSettings::new(content, visibility, CollectStrategy::AllDevices)
    }
}

pub(crate) fn room_id(value: &Value) -> Option<OwnedRoomId> {
    RoomId::parse(value.as_str()?).ok()
}

pub(crate) struct Rooms {
    api: Arc<Api>,
    user_id: OwnedUserId,
    known: Mutex<Known>,
    directs: Mutex<Value>,
}

struct Known {
    rooms: LruCache<OwnedRoomId, Arc<Room>>,
    /// It shows whether a room may have changed while it was being fetched.
    changes: u64,
}

impl Rooms {
    pub(crate) fn new(api: Arc<Api>, user_id: OwnedUserId) -> Self {
        let known = Known {
            rooms: LruCache::new(ROOMS_KEPT),
            changes: 0,
        };
        Self {
            api,
            user_id,
            known: Mutex::new(known),
            directs: Mutex::default(),
        }
    }

    pub(crate) async fn get(&self, room_id: &RoomId) -> Result<Arc<Room>, Failure> {
        let changes = {
            let mut known = self.known.lock();
            if let Some(room) = known.rooms.get(room_id) {
                return Ok(room.clone());
            }
            known.changes
        };
        let request = get_state_events::v3::Request::new(room_id.to_owned());
        let mut room = Room::default();
        for event in Event::read_all(&self.api.call(request).await?.room_state) {
            room.apply(&event);
        }
        let room = Arc::new(room);
        let mut known = self.known.lock();
        if known.changes == changes {
            known.rooms.insert(room_id.to_owned(), room.clone());
        }
        Ok(room)
    }

    /// Like [`get`](Self::get), for a send. The sync may be behind, so only the homeserver can say that a
    /// room is not encrypted.
    pub(crate) async fn get_for_send(&self, room_id: &RoomId) -> Result<Arc<Room>, Failure> {
        let mut room = self.get(room_id).await?;
        if !room.is_encrypted() {
            let kind = StateEventType::RoomEncryption;
            let request =
                get_state_event_for_key::v3::Request::new(room_id.to_owned(), kind, String::new());
            match self.api.call(request).await {
                Err(failure) if failure.has_code(NOT_FOUND) => {}
                Err(failure) => return Err(failure),
                Ok(_) => {
                    self.forget(room_id);
                    room = self.get(room_id).await?;
                    Arc::make_mut(&mut room).encryption.get_or_insert_default();
                }
            }
        }
        Ok(room)
    }

    pub(crate) fn note_changes<'a>(
        &self,
        room_id: &RoomId,
        events: impl Iterator<Item = &'a Event>,
    ) {
        let mut known = self.known.lock();
        for event in events.filter(|event| event.state_key.is_some()) {
            known.changes += 1;
            if let Some(room) = known.rooms.peek_mut(room_id) {
                Arc::make_mut(room).apply(event);
            }
        }
    }

    pub(crate) fn forget(&self, room_id: &RoomId) {
        let mut known = self.known.lock();
        known.changes += 1;
        known.rooms.remove(room_id);
    }

    pub(crate) fn forget_all(&self) {
        let mut known = self.known.lock();
        known.changes += 1;
        known.rooms.clear();
    }

    pub(crate) fn is_dm(&self, room_id: &RoomId, room: &Room) -> bool {
        self.partner_in(room_id, room).is_some()
    }

    /// The other person, if the room is a DM. A room of two is one only if it was opened as one, and a DM
    /// that gains a third member is none.
    pub(crate) fn partner_in<'a>(&self, room_id: &RoomId, room: &'a Room) -> Option<&'a UserId> {
        let mut others = room.members.keys().filter(|id| **id != self.user_id);
        match (others.next(), others.next()) {
            (Some(other), None) if is_listed(&self.directs.lock(), other, room_id) => Some(other),
            _ => None,
        }
    }

    pub(crate) async fn load_directs(&self) -> Result<(), Failure> {
        let directs = self.api.account_data(&self.user_id, DIRECTS).await?;
        *self.directs.lock() = directs;
        Ok(())
    }

    /// Records that a room is the DM with a user. The homeserver does not do that by itself.
    pub(crate) async fn note_direct(
        &self,
        user_id: &UserId,
        room_id: &RoomId,
    ) -> Result<(), Failure> {
        let directs = self.directs.lock().clone();
        if is_listed(&directs, user_id, room_id) {
            return Ok(());
        }
        let mut rooms = directs[user_id.as_str()]
            .as_array()
            .cloned()
            .unwrap_or_default();
        rooms.push(json!(room_id));
        let mut directs = directs.as_object().cloned().unwrap_or_default();
        directs.insert(user_id.to_string(), rooms.into());
        let request = set_global_account_data::v3::Request::new_raw(
            self.user_id.clone(),
            DIRECTS.into(),
            raw(&directs)?,
        );
        self.api.call(request).await?;
        *self.directs.lock() = directs.into();
        Ok(())
    }
}

fn is_listed(directs: &Value, user_id: &UserId, room_id: &RoomId) -> bool {
    let rooms = directs[user_id.as_str()].as_array();
    rooms.is_some_and(|rooms| rooms.iter().any(|id| id == room_id.as_str()))
}
