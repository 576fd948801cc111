//! Finds all of a room's new events. A sync gives only the latest ones.

use lanegate_adapter::Failure;
use ruma::api::Direction;
use ruma::api::client::message::get_message_events;
use ruma::api::client::sync::sync_events::v3::{JoinedRoom, State};
use ruma::{RoomId, uint};

use crate::Matrix;
use crate::encryption::digest;
use crate::event::Event;
use crate::sync::{Place, Round};

/// A page has up to 100 events.
const MAX_PAGES_OF_GAP: usize = 10_000;
/// These are kept in memory, since they come newest first.
const MAX_PAGES_SINCE_INVITATION: usize = 20;

impl Matrix {
    /// `now` is the sync's new token.
    pub(crate) async fn read_room(
        &self,
        room_id: &RoomId,
        room: &JoinedRoom,
        place: &Place,
        now: &str,
        round: &mut Round<'_>,
    ) -> Result<(), Failure> {
        let state: Vec<_> = match &room.state {
            State::Before(state) => Event::read_all(&state.events).collect(),
            _ => Vec::new(),
        };
        let latest: Vec<_> = Event::read_all(&room.timeline.events).collect();
        let all = || state.iter().chain(&latest);
        if all().any(|event| matches!(event.membership_change(&self.user_id), Some((_, "join")))) {
            self.rooms.forget(room_id);
            let is_upgrade = self.follow_upgrade(room_id, round).await?;
            let events = self
                .since_invitation(room_id, now, &place.first, is_upgrade, round)
                .await?;
            return self.ingest(room_id, events, round).await;
        }

        self.rooms.note_changes(room_id, all());
        if let Some(gap_end) = room
            .timeline
            .prev_batch
            .as_ref()
            .filter(|_| room.timeline.limited)
        {
            self.fill_gap(room_id, &place.since, gap_end, round).await?;
        }
        if latest.len() < room.timeline.events.len() {
            self.rooms.forget(room_id);
            round.batch.pass_over(
                &digest(now),
                Some(room_id.as_str()),
                "an event that is malformed",
            );
        }
        self.ingest(room_id, latest, round).await
    }

    async fn fill_gap(
        &self,
        room_id: &RoomId,
        start: &str,
        end: &str,
        round: &mut Round<'_>,
    ) -> Result<(), Failure> {
        let mut from = start.to_owned();
        for _ in 0..MAX_PAGES_OF_GAP {
            let (events, next) = self.page(room_id, Direction::Forward, &from, end).await?;
            self.ingest(room_id, events, round).await?;
            round.commit().await?;
            match next {
                Some(next) => from = next,
                None => return Ok(()),
            }
        }
        Err(Failure::rejected("it has over a million new events"))
    }

    /// What was written since the bot was invited, or else since it joined. A room's first sync has
    /// older history too, and may lack some of this.
    async fn since_invitation(
        &self,
        room_id: &RoomId,
        now: &str,
        first: &str,
        is_upgrade: bool,
        round: &mut Round<'_>,
    ) -> Result<Vec<Event>, Failure> {
        let is_beginning = |event: &Event| match event.membership_change(&self.user_id) {
            Some((_, "invite")) => !is_upgrade,
            Some((before, "join")) => before != "invite" && !is_upgrade,
            Some((_, "leave" | "ban")) => true,
            _ => false,
        };
        let mut found = Vec::new();
        let mut from = now.to_owned();
        for pages in 1..=MAX_PAGES_SINCE_INVITATION {
            let (events, next) = self
                .page(room_id, Direction::Backward, &from, first)
                .await?;
            let has_beginning = events.iter().any(is_beginning);
            found.extend(events.into_iter().take_while(|event| !is_beginning(event)));
            match next {
                Some(next) if !has_beginning => from = next,
                _ => break,
            }
            if pages == MAX_PAGES_SINCE_INVITATION {
                let reason = "of what was written since the invitation, only the latest 2,000 events are read";
                round
                    .batch
                    .pass_over(&digest(now), Some(room_id.as_str()), reason);
            }
        }
        found.reverse();
        Ok(found)
    }

    /// Some events between two tokens, and the token from which to go on.
    async fn page(
        &self,
        room_id: &RoomId,
        direction: Direction,
        from: &str,
        to: &str,
    ) -> Result<(Vec<Event>, Option<String>), Failure> {
        let mut request = get_message_events::v3::Request::new(room_id.to_owned(), direction);
        request.from = Some(from.to_owned());
        request.to = Some(to.to_owned());
        request.limit = uint!(100);
        let page = self.api.call(request).await?;
        let next = page.end.filter(|end| end != from);
        Ok((Event::read_all(&page.chunk).collect(), next))
    }
}
