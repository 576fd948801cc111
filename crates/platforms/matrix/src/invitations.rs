//! Which rooms the bot is in: invitations, kicks and upgrades.

use lanegate_adapter::{Failure, excerpt};
use lanegate_core::{Addressee, ChatType, Inbound, SessionSource};
use ruma::api::client::membership::{join_room_by_id_or_alias, leave_room};
use ruma::api::client::sync::sync_events::v3::{InvitedRoom, LeftRoom};
use ruma::{RoomId, UserId};
use serde_json::Value;

use crate::encryption::digest;
use crate::event::{Event, MEMBER};
use crate::rooms::room_id;
use crate::sync::Round;
use crate::{Matrix, store_failed};

const MAX_ID_CHARS: usize = 100;

impl Matrix {
    /// Anyone can invite the bot, so it joins only for those whom it would answer there.
    pub(crate) async fn answer_invitation(
        &self,
        id: &RoomId,
        room: &InvitedRoom,
        token: &str,
        round: &mut Round<'_>,
    ) -> Result<(), Failure> {
        let state = room.invite_state.events.iter();
        let state: Vec<Value> = state
            .filter_map(|event| event.deserialize_as_unchecked().ok())
            .collect();
        let find = |kind: &str, key: &str| {
            let found = state
                .iter()
                .rfind(|event| event["type"] == kind && event["state_key"] == key);
            found.unwrap_or(&Value::Null)
        };
        let invitation = find(MEMBER, self.user_id.as_str());
        let Ok(inviter) = UserId::parse(invitation["sender"].as_str().unwrap_or_default()) else {
            return Err(Failure::rejected("an invitation has no sender"));
        };
        let is_direct = invitation["content"]["is_direct"] == true;
        let chat_type = if is_direct {
            ChatType::Dm
        } else {
            ChatType::Group
        };
        let source = SessionSource::new(self.account.clone(), chat_type, id.as_str())
            .with_user(inviter.as_str());
        let greeting = Inbound::new(source, "invitation", "hello").with_addressee(Addressee::Bot);

        let mut is_welcome = round
            .inbox
            .would_answer(&greeting)
            .await
            .map_err(store_failed)?;
        if !is_welcome
            && let Some(old_id) =
                room_id(&find("m.room.create", "")["content"]["predecessor"]["room_id"])
        {
            is_welcome = self.has_replaced(id, &old_id).await?;
        }
        if !is_welcome {
            let inviter = excerpt(inviter.as_str(), MAX_ID_CHARS);
            let reason = format!(
                "an invitation is declined, because {inviter} has no access, or the bot does not answer there"
            );
            round
                .batch
                .pass_over(&digest(token), Some(id.as_str()), &reason);
            // Declining lets them invite the bot again once they have access.
            let _ = self
                .api
                .call(leave_room::v3::Request::new(id.to_owned()))
                .await;
            return Ok(());
        }
        if is_direct {
            self.rooms.note_direct(&inviter, id).await?;
        }
        self.join(id, &inviter).await
    }

    /// Joins the room that a `m.room.tombstone` names.
    pub(crate) async fn join_successor(
        &self,
        id: &RoomId,
        tombstone: &Event,
        round: &mut Round<'_>,
    ) -> Result<(), Failure> {
        let Some(new_id) = room_id(&tombstone.content["replacement_room"]) else {
            return Ok(());
        };
        let reason = match self.join(&new_id, &tombstone.sender).await {
            Ok(()) => "the room has been upgraded, and the bot has joined the new one",
            Err(failure) if failure.is_rejected() => {
                "the room has been upgraded, and the bot needs an invitation to the new one"
            }
            Err(failure) => return Err(failure),
        };
        round
            .batch
            .pass_over(tombstone.event_id.as_str(), Some(id.as_str()), reason);
        Ok(())
    }

    /// If a room that the bot has just joined replaces one of its own, moves the chat there.
    pub(crate) async fn follow_upgrade(
        &self,
        id: &RoomId,
        round: &mut Round<'_>,
    ) -> Result<bool, Failure> {
        let room = self.rooms.get(id).await?;
        let Some(old_id) = &room.predecessor else {
            return Ok(false);
        };
        let is_upgrade = self.has_replaced(id, old_id).await?;
        if is_upgrade {
            round.batch.chat_moved(old_id.as_str(), id.as_str());
            let old = self.rooms.get(old_id).await?;
            if let Some(partner) = self.rooms.partner_in(old_id, &old) {
                self.rooms.note_direct(partner, id).await?;
            }
        }
        Ok(is_upgrade)
    }

    /// Any room can claim a predecessor, so the old room must agree.
    async fn has_replaced(&self, id: &RoomId, old_id: &RoomId) -> Result<bool, Failure> {
        match self.rooms.get(old_id).await {
            Ok(old) => Ok(old.successor.as_deref() == Some(id)),
            Err(failure) if failure.is_rejected() => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    pub(crate) fn note_departure(&self, id: &RoomId, room: &LeftRoom, round: &mut Round) {
        self.rooms.forget(id);
        let is_removal = |event: &Event| {
            event.sender != self.user_id
                && matches!(event.membership_change(&self.user_id), Some(("join", _)))
        };
        if let Some(removal) = Event::read_all(&room.timeline.events).rfind(is_removal) {
            let sender = excerpt(removal.sender.as_str(), MAX_ID_CHARS);
            let reason = format!("{sender} has removed the bot from the room");
            tracing::info!("{} {id}: {reason}", self.account);
            round
                .batch
                .pass_over(removal.event_id.as_str(), Some(id.as_str()), &reason);
        }
    }

    /// `member`'s server knows the room, if the bot's own does not.
    async fn join(&self, id: &RoomId, member: &UserId) -> Result<(), Failure> {
        let mut request = join_room_by_id_or_alias::v3::Request::new(id.to_owned().into());
        request.via = vec![member.server_name().to_owned()];
        self.api.call(request).await.map(drop)
    }
}
