//! Everything that the bot puts into a room. Each event has a transaction id, so none is sent twice.

use std::time::{Duration, Instant};

use lanegate_adapter::{Failure, excerpt};
use lanegate_core::{
    Edits, Mentions, NewThreads, Outbound, Pace, Reactions, Receipt, Route, SendError, Status,
    Statuses, async_trait,
};
use parking_lot::Mutex;
use ruma::api::client::message::send_message_event;
use ruma::api::client::redact::redact_event;
use ruma::api::client::typing::create_typing_event::v3::{self as typing, Typing, TypingInfo};
use ruma::{EventId, OwnedEventId, OwnedRoomId, RoomId, UserId};
use serde_json::{Value, json};

use crate::api::raw;
use crate::encryption::digest;
use crate::event::{ENCRYPTED, MESSAGE, REACTION};
use crate::rooms::Room;
use crate::{Matrix, buttons, format};

/// By default, Synapse takes ten events at once, and then one in this time.
const SLOW_GAP: Duration = Duration::from_secs(5);
const BURST: u32 = 10;
const QUICK_GAP: Duration = Duration::from_secs(1);
/// The gateway renews a status once a minute.
const TYPING_TIME: Duration = Duration::from_secs(70);
/// Of an edit's text, for the apps that do not know edits.
const FALLBACK_CHARS: usize = 500;

/// When the homeserver will allow a whole burst again.
#[derive(Default)]
pub(crate) struct Rate(Mutex<Option<Instant>>);

impl Rate {
    /// A chat slows down when half of the burst is used, so that streaming leaves room for answers.
    pub(crate) fn pace(&self) -> Pace {
        let debt = self
            .0
            .lock()
            .map(|at| at.saturating_duration_since(Instant::now()));
        let is_low = debt > Some(SLOW_GAP * BURST / 2);
        Pace::new(if is_low { SLOW_GAP } else { QUICK_GAP }, Duration::ZERO)
    }

    fn note_event(&self) {
        let now = Instant::now();
        let mut rested_at = self.0.lock();
        let next = rested_at.unwrap_or(now).max(now) + SLOW_GAP;
        *rested_at = Some(next.min(now + SLOW_GAP * BURST));
    }
}

/// A room, as it is just before a send.
pub(crate) struct Target {
    id: OwnedRoomId,
    pub(crate) room: std::sync::Arc<Room>,
}

fn room_of(route: &Route) -> Result<OwnedRoomId, Failure> {
    RoomId::parse(route.chat_id())
        .map_err(|_| Failure::rejected("this is not a room's id, which begins with !"))
}

fn content_of(message: &Outbound) -> Value {
    format::content(message.text(), message.is_plain(), message.buttons())
}

impl Matrix {
    pub(crate) async fn target(&self, route: &Route) -> Result<Target, Failure> {
        let id = room_of(route)?;
        let room = self.rooms.get_for_send(&id).await?;
        Ok(Target { id, room })
    }

    pub(crate) async fn send_text(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let target = self.target(message.route()).await?;
        let id = self.post(&target, message, content_of(message)).await?;
        // If an earlier attempt has arrived, the homeserver has kept that one's text.
        if message.revision() > 0 {
            match self.replace(&target, id.as_str(), message).await {
                Err(failure) if !failure.is_rejected() => return Err(failure.into()),
                _ => {}
            }
        }
        self.offers.add(id.as_str(), message);
        Ok(Receipt::new(id))
    }

    /// Sends a message in its thread, or as a reply if that shows whom it answers.
    pub(crate) async fn post(
        &self,
        target: &Target,
        message: &Outbound,
        mut content: Value,
    ) -> Result<OwnedEventId, Failure> {
        let question = message
            .in_reply_to()
            .filter(|id| message.begins_answer() && id.starts_with('$'));
        if let Some(root) = message.route().thread_id() {
            content["m.relates_to"] = json!({
                "rel_type": "m.thread",
                "event_id": root,
                "is_falling_back": true,
                "m.in_reply_to": { "event_id": question.unwrap_or(root) },
            });
        } else if question.is_some() && !self.rooms.is_dm(&target.id, &target.room) {
            content["m.relates_to"] = json!({ "m.in_reply_to": { "event_id": question } });
        }
        self.put(target, MESSAGE, content, message.idempotency_key())
            .await
    }

    /// The only way into a room, so that nothing reaches an encrypted one in the clear.
    async fn put(
        &self,
        target: &Target,
        kind: &str,
        content: Value,
        transaction: &str,
    ) -> Result<OwnedEventId, Failure> {
        let (kind, content) = if target.room.is_encrypted() {
            let encrypted = self
                .encryption
                .encrypt(&target.id, &target.room, kind, &content);
            (ENCRYPTED, encrypted.await?)
        } else {
            (kind, content)
        };
        let request = send_message_event::v3::Request::new_raw(
            target.id.clone(),
            transaction.into(),
            kind.into(),
            raw(&content)?,
        );
        self.rate.note_event();
        Ok(self.api.call(request).await?.event_id)
    }

    /// Gives a message this text and these buttons, unless it has them.
    async fn replace(&self, target: &Target, id: &str, message: &Outbound) -> Result<(), Failure> {
        let content = content_of(message);
        // The homeserver would accept an edit that nobody can see.
        let shown = self
            .fetch_event(&target.id, id)
            .await?
            .filter(|shown| !shown.is_deleted());
        let shown = shown.ok_or_else(|| Failure::rejected("the message has been deleted"))?;
        if ["body", buttons::KEY]
            .iter()
            .all(|key| shown.current_content()[key] == content[key])
        {
            return Ok(());
        }
        let edit = json!({
            "msgtype": "m.text",
            "body": format!("* {}", excerpt(message.text(), FALLBACK_CHARS)),
            "m.mentions": {},
            "m.new_content": content,
            "m.relates_to": { "rel_type": "m.replace", "event_id": id },
        });
        let transaction = format!("{}-edit-{}", message.idempotency_key(), message.revision());
        self.put(target, MESSAGE, edit, &transaction)
            .await
            .map(drop)
    }

    pub(crate) async fn put_reaction(
        &self,
        target: &Target,
        id: &str,
        emoji: &str,
    ) -> Result<(), Failure> {
        let content =
            json!({ "m.relates_to": { "rel_type": "m.annotation", "event_id": id, "key": emoji } });
        match self
            .put(
                target,
                REACTION,
                content,
                &digest(&format!("react {id} {emoji}")),
            )
            .await
        {
            Err(failure) if !failure.has_code("M_DUPLICATE_ANNOTATION") => Err(failure),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Edits for Matrix {
    async fn edit(&self, message_id: &str, message: &Outbound) -> Result<(), SendError> {
        let target = self.target(message.route()).await?;
        self.replace(&target, message_id, message).await?;
        self.offers.add(message_id, message);
        Ok(())
    }

    async fn delete(&self, route: &Route, message_id: &str) -> Result<(), SendError> {
        let id =
            EventId::parse(message_id).map_err(|error| SendError::Rejected(error.to_string()))?;
        let transaction = digest(&format!("delete {id}"));
        let request = redact_event::v3::Request::new(room_of(route)?, id, transaction.into());
        self.rate.note_event();
        self.api.call(request).await?;
        Ok(())
    }
}

#[async_trait]
impl Reactions for Matrix {
    async fn react(&self, route: &Route, message_id: &str, emoji: &str) -> Result<(), SendError> {
        Ok(self
            .put_reaction(&self.target(route).await?, message_id, emoji)
            .await?)
    }
}

#[async_trait]
impl Mentions for Matrix {
    async fn mention(&self, message: &Outbound, user_ids: &[String]) -> Result<Receipt, SendError> {
        let target = self.target(message.route()).await?;
        let users: Vec<_> = user_ids
            .iter()
            .filter_map(|id| UserId::parse(id).ok())
            .collect();
        if users.is_empty() {
            return Err(SendError::Rejected(
                "none of these is a user's id".to_owned(),
            ));
        }
        let mut content = format::content(&user_ids.join(" "), true, &[]);
        content["m.mentions"] = json!({ "user_ids": users });
        Ok(Receipt::new(self.post(&target, message, content).await?))
    }
}

#[async_trait]
impl NewThreads for Matrix {
    /// Any message can begin a thread.
    async fn open(&self, message: &Outbound) -> Result<String, SendError> {
        let target = self.target(message.route()).await?;
        let root = self.put(
            &target,
            MESSAGE,
            content_of(message),
            message.idempotency_key(),
        );
        Ok(root.await?.into())
    }
}

/// Typing is the only status. A message that names the running tool would use up the rate for events.
#[async_trait]
impl Statuses for Matrix {
    async fn show(&self, route: &Route, status: &Status) -> Result<(), SendError> {
        let state = match status {
            Status::Idle => Typing::No,
            _ => Typing::Yes(TypingInfo::new(TYPING_TIME)),
        };
        self.api
            .call(typing::Request::new(
                self.user_id.clone(),
                room_of(route)?,
                state,
            ))
            .await?;
        Ok(())
    }
}
