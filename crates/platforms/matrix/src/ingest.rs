//! Turns a room's events into messages, presses and changes.

use lanegate_adapter::{Failure, excerpt};
use lanegate_core::{Addressee, Change, ChatType, Inbound, Quote, SessionSource};
use ruma::api::client::room::get_room_event;
use ruma::{EventId, RoomId};

use crate::encryption::Unreadable;
use crate::event::{Event, MESSAGE, REACTION, REDACTION};
use crate::rooms::Room;
use crate::sync::Round;
use crate::{Matrix, buttons, message, store_failed};

const MAX_KIND_CHARS: usize = 40;
const MAX_EMOJI_CHARS: usize = 64;

impl Matrix {
    pub(crate) async fn ingest(
        &self,
        room_id: &RoomId,
        events: Vec<Event>,
        round: &mut Round<'_>,
    ) -> Result<(), Failure> {
        for event in events {
            if event.kind == "m.room.tombstone" && event.state_key.as_deref() == Some("") {
                self.join_successor(room_id, &event, round).await?;
            }
            if event.sender == self.user_id || event.state_key.is_some() || event.is_deleted() {
                continue;
            }
            match self.encryption.decrypt(room_id, &event).await? {
                Ok(event) => self.ingest_plain(room_id, &event, round).await?,
                Err(unreadable)
                    if unreadable.key_may_come && round.late_keys.add(room_id, &event)? => {}
                Err(unreadable) => {
                    self.ingest_unreadable(room_id, &event, unreadable, round)
                        .await?
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn ingest_unreadable(
        &self,
        room_id: &RoomId,
        event: &Event,
        unreadable: Unreadable,
        round: &mut Round<'_>,
    ) -> Result<(), Failure> {
        let source = self.source(room_id, &*self.rooms.get(room_id).await?, event);
        let message = Inbound::unreadable(source, event.event_id.as_str(), unreadable.reason);
        round.batch.push(message.with_sent_at(event.sent_at()));
        Ok(())
    }

    pub(crate) async fn ingest_plain(
        &self,
        room_id: &RoomId,
        event: &Event,
        round: &mut Round<'_>,
    ) -> Result<(), Failure> {
        let room = self.rooms.get(room_id).await?;
        let source = self.source(room_id, &room, event);
        let read = match event.kind.as_str() {
            MESSAGE | "m.sticker" => match event.related("m.replace") {
                Some(original) => self.read_edit(room_id, &room, original, event).await?,
                None => {
                    self.read_message(room_id, &room, source, event, round)
                        .await?
                }
            },
            REACTION => self.read_reaction(room_id, source, event).await?,
            REDACTION => self.read_deletion(source, event),
            _ => None,
        };
        match read {
            Some(message) => round.batch.push(message.with_sent_at(event.sent_at())),
            None => {
                let kind = event.content["msgtype"].as_str().unwrap_or(&event.kind);
                let reason = format!(
                    "an event of the type `{}`, with nothing to answer",
                    excerpt(kind, MAX_KIND_CHARS)
                );
                round
                    .batch
                    .pass_over(event.event_id.as_str(), Some(room_id.as_str()), &reason);
            }
        }
        Ok(())
    }

    pub(crate) fn source(&self, room_id: &RoomId, room: &Room, event: &Event) -> SessionSource {
        let chat_type = if self.rooms.is_dm(room_id, room) {
            ChatType::Dm
        } else {
            ChatType::Group
        };
        let mut source = SessionSource::new(self.account.clone(), chat_type, room_id.as_str())
            .with_user(event.sender.as_str())
            .with_user_handle(event.sender.as_str().trim_start_matches('@'));
        if let Some(thread) = event.thread() {
            source = source.with_thread(thread);
        }
        if let Some(name) = room.name_of(&event.sender) {
            source = source.with_user_name(name);
        }
        if let Some(name) = &room.name {
            source = source.with_chat_name(name);
        }
        if let Some(topic) = &room.topic {
            source = source.with_chat_topic(topic);
        }
        source
    }

    pub(crate) fn bot<'a>(&'a self, room: &'a Room) -> message::Bot<'a> {
        message::Bot {
            id: self.user_id.as_str(),
            name: room.name_of(&self.user_id),
        }
    }

    /// An earlier event, if the bot may see it and can decrypt it.
    pub(crate) async fn fetch_event(
        &self,
        room_id: &RoomId,
        id: &str,
    ) -> Result<Option<Event>, Failure> {
        let Ok(id) = EventId::parse(id) else {
            return Ok(None);
        };
        let found = match self
            .api
            .call(get_room_event::v3::Request::new(room_id.to_owned(), id))
            .await
        {
            Err(failure) if failure.is_rejected() => None,
            response => Event::read(&response?.event),
        };
        match found {
            Some(event) => Ok(self.encryption.decrypt(room_id, &event).await?.ok()),
            None => Ok(None),
        }
    }

    async fn read_message(
        &self,
        room_id: &RoomId,
        room: &Room,
        source: SessionSource,
        event: &Event,
        round: &Round<'_>,
    ) -> Result<Option<Inbound>, Failure> {
        let id = event.event_id.as_str();
        let Some(mut message) = message::read(source.clone(), id, &event.content, self.bot(room))
        else {
            return Ok(None);
        };
        if let Some(quoted_id) = event.replied_to() {
            let quoted = self.fetch_event(room_id, quoted_id).await?;
            if let Some(own) = quoted
                .as_ref()
                .filter(|quoted| quoted.sender == self.user_id)
            {
                if let Some(token) = buttons::chosen(own, message.text()) {
                    return Ok(Some(Inbound::press(source, id, token)));
                }
                message = message.with_addressee(Addressee::Bot);
            }
            let quote = match &quoted {
                Some(quoted) => message::quote(quoted, room.name_of(&quoted.sender)),
                None => Quote::new(quoted_id, ""),
            };
            message = message.with_quote(quote);
        }

        let is_group = source.chat_type() != ChatType::Dm;
        // An event that has a relation cannot begin a thread.
        let has_relation = event.content["m.relates_to"]["rel_type"].is_string();
        let may_open_thread = is_group && self.config.auto_thread && !has_relation;
        match event.thread() {
            Some(root) if is_group && message.addressee() != Addressee::Bot => {
                let root = self.fetch_event(room_id, root).await?;
                let is_bots = root.is_some_and(|root| root.sender == self.user_id);
                message = message.with_addressee(if is_bots {
                    Addressee::Bot
                } else {
                    Addressee::Thread
                });
            }
            None if may_open_thread
                && round
                    .inbox
                    .would_answer(&message)
                    .await
                    .map_err(store_failed)? =>
            {
                message = message.with_source(source.with_thread(id));
            }
            _ => {}
        }
        Ok(Some(message))
    }

    /// The homeserver lets anyone claim to edit any message.
    async fn read_edit(
        &self,
        room_id: &RoomId,
        room: &Room,
        original: &str,
        event: &Event,
    ) -> Result<Option<Inbound>, Failure> {
        let original = self.fetch_event(room_id, original).await?;
        let Some(original) = original.filter(|original| original.sender == event.sender) else {
            return Ok(None);
        };
        let source = self.source(room_id, room, &original);
        let content = &event.content["m.new_content"];
        let edited = message::read(source, original.event_id.as_str(), content, self.bot(room));
        Ok(edited.map(|edited| edited.with_change(Change::Edited, event.event_id.as_str())))
    }

    async fn read_reaction(
        &self,
        room_id: &RoomId,
        source: SessionSource,
        event: &Event,
    ) -> Result<Option<Inbound>, Failure> {
        let id = event.event_id.as_str();
        let (Some(target), Some(key)) = (
            event.related("m.annotation"),
            event.content["m.relates_to"]["key"].as_str(),
        ) else {
            return Ok(None);
        };
        if buttons::is_number(key)
            && let Some(offer) = self.fetch_event(room_id, target).await?
            && offer.sender == self.user_id
            && let Some(token) = buttons::chosen(&offer, key)
        {
            let source = match offer.thread() {
                Some(thread) => source.with_thread(thread),
                None => source,
            };
            return Ok(Some(Inbound::press(source, id, token)));
        }
        let emoji = excerpt(key, MAX_EMOJI_CHARS);
        self.reactions
            .lock()
            .insert(event.event_id.clone(), (target.to_owned(), emoji.clone()));
        Ok(Some(
            Inbound::new(source, target, "").with_change(Change::ReactionAdded(emoji), id),
        ))
    }

    fn read_deletion(&self, source: SessionSource, event: &Event) -> Option<Inbound> {
        let deleted = event
            .redacts
            .as_deref()
            .or(event.content["redacts"].as_str())?;
        let deleted = EventId::parse(deleted).ok()?;
        let (target, change) = match self.reactions.lock().remove(&deleted) {
            Some((target, emoji)) => (target, Change::ReactionRemoved(emoji)),
            None => (deleted.to_string(), Change::Deleted),
        };
        Some(Inbound::new(source, target, "").with_change(change, event.event_id.as_str()))
    }
}
