//! Polls the homeserver. Each answer's keys are stored first, and then its messages with the new place.

use std::time::Duration;

use lanegate_adapter::{Failure, FailureKind};
use lanegate_core::{Batch, Health, Inbox};
use ruma::api::client::filter::{Filter, FilterDefinition, RoomEventFilter};
use ruma::api::client::sync::sync_events::v3::{self as sync_events, Response as Synced};
use ruma::{RoomId, TransactionId, uint};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::encryption::digest;
use crate::late_keys::LateKeys;
use crate::rooms::DIRECTS;
use crate::{Matrix, STORE_FAILED, store_failed};

const POLL: Duration = Duration::from_secs(30);
/// While a message waits for its key, the time to give up must not be missed by much.
const SHORT_POLL: Duration = Duration::from_secs(5);
/// The first answer after a long downtime can take the homeserver a while.
const ANSWER_TIME: Duration = Duration::from_secs(60);
/// The gateway forgets a place that has not been stored for 30 days.
const STORE_AT_LEAST_EVERY: Duration = Duration::from_hours(1);
/// With the pauses between connections, these take about three minutes.
const MAX_READS: u32 = 10;
/// A rate limit may be another server's, and must not put the whole account to sleep.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// How far the bot has read.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) since: String,
    /// Where it stood at its first start. Nothing earlier is answered.
    pub(crate) first: String,
}

/// The work on one answer.
pub(crate) struct Round<'a> {
    pub(crate) inbox: &'a Inbox,
    pub(crate) batch: Batch,
    pub(crate) late_keys: &'a mut LateKeys,
    /// A failure in one room that may pass. The other rooms' messages are stored all the same.
    failure: Option<Failure>,
}

impl Round<'_> {
    /// Stores what has been read so far. If the answer is read again, those messages are duplicates.
    pub(crate) async fn commit(&mut self) -> Result<(), Failure> {
        self.late_keys.store_new().await?;
        let batch = std::mem::take(&mut self.batch);
        if !batch.is_empty() {
            self.inbox.accept(batch).await.map_err(store_failed)?;
        }
        self.late_keys.remove_settled().await
    }
}

impl Matrix {
    pub(crate) async fn keep_syncing(&self, inbox: &Inbox) -> Failure {
        let Err(failure) = self.sync_for_ever(inbox).await;
        failure
    }

    async fn sync_for_ever(&self, inbox: &Inbox) -> Result<std::convert::Infallible, Failure> {
        let cursor = format!("sync {}", digest(self.user_id.as_str()));
        let stored = inbox.cursor(&cursor).await.map_err(store_failed)?;
        let mut place: Option<Place> = stored.and_then(|json| serde_json::from_str(&json).ok());
        if place.is_none() {
            self.encryption.start_afresh().await?;
        }
        let mut late_keys = LateKeys::load(self.records.clone()).await?;
        let mut stored_at: Option<Instant> = None;
        loop {
            let wait = match stored_at {
                None => Duration::ZERO,
                Some(_) if late_keys.is_empty() => POLL,
                Some(_) => SHORT_POLL,
            };
            let synced = match self.poll(place.as_ref(), wait).await {
                // The place is another server's, as after a move to a new one.
                Err(failure)
                    if failure.is_rejected()
                        && failure.has_code("M_UNKNOWN")
                        && place.take().is_some() =>
                {
                    self.note_lost_place(inbox, &failure).await?;
                    continue;
                }
                result => result?,
            };
            let mut round = Round {
                inbox,
                batch: Batch::default(),
                late_keys: &mut late_keys,
                failure: None,
            };
            self.read_sync(&synced, place.as_ref(), &mut round).await?;
            if let Some(failure) = round.failure.take() {
                round.commit().await?;
                return Err(failure);
            }

            let next = Place {
                first: place
                    .as_ref()
                    .map_or(&synced.next_batch, |place| &place.first)
                    .clone(),
                since: synced.next_batch,
            };
            if place.as_ref() != Some(&next)
                || stored_at.is_none_or(|at| at.elapsed() > STORE_AT_LEAST_EVERY)
            {
                let json = serde_json::to_string(&next).unwrap_or_default();
                round.batch.set_cursor(&cursor, json);
                stored_at = Some(Instant::now());
            }
            round.commit().await?;
            place = Some(next);
            self.failed_reads.lock().clear();
            inbox.report(Health::Connected);
        }
    }

    async fn note_lost_place(&self, inbox: &Inbox, failure: &Failure) -> Result<(), Failure> {
        let reason = format!(
            "the place in the history is lost, and what came meanwhile is skipped: {failure}"
        );
        tracing::warn!("{}: {reason}", self.account);
        let mut batch = Batch::default();
        batch.pass_over(TransactionId::new().as_str(), None, &reason);
        inbox.accept(batch).await.map_err(store_failed)?;
        self.encryption.start_afresh().await
    }

    async fn poll(&self, place: Option<&Place>, wait: Duration) -> Result<Synced, Failure> {
        let mut filter = FilterDefinition::default();
        filter.presence = Filter::ignore_all();
        filter.room.ephemeral = RoomEventFilter::ignore_all();
        filter.room.account_data = RoomEventFilter::ignore_all();
        filter.room.timeline.limit = Some(uint!(100));
        if place.is_none() {
            filter.room.state = RoomEventFilter::ignore_all();
            filter.room.timeline.limit = Some(uint!(1));
        }
        let mut request = sync_events::Request::new();
        request.filter = Some(filter.into());
        request.since = place.map(|place| place.since.clone());
        request.timeout = Some(wait);
        self.api.call_within(wait + ANSWER_TIME, request).await
    }

    async fn read_sync(
        &self,
        synced: &Synced,
        place: Option<&Place>,
        round: &mut Round<'_>,
    ) -> Result<(), Failure> {
        self.encryption.receive(synced).await?;
        let mut kinds = synced
            .account_data
            .events
            .iter()
            .map(|event| event.get_field::<String>("type"));
        if kinds.any(|kind| matches!(kind, Ok(Some(kind)) if kind == DIRECTS)) {
            self.rooms.load_directs().await?;
        }
        self.retry_late_keys(round).await?;

        for (room_id, room) in &synced.rooms.leave {
            self.note_departure(room_id, room, round);
        }
        if let Some(place) = place {
            for (room_id, room) in &synced.rooms.join {
                let read = self
                    .read_room(room_id, room, place, &synced.next_batch, round)
                    .await;
                self.note_result(read, room_id, &synced.next_batch, round)?;
            }
        }
        for (room_id, invitation) in &synced.rooms.invite {
            let answered = self
                .answer_invitation(room_id, invitation, &synced.next_batch, round)
                .await;
            self.note_result(answered, room_id, &synced.next_batch, round)?;
        }
        Ok(())
    }

    /// Makes sure that one room cannot stop the others for good.
    fn note_result(
        &self,
        result: Result<(), Failure>,
        room_id: &RoomId,
        token: &str,
        round: &mut Round,
    ) -> Result<(), Failure> {
        let Err(failure) = result else {
            return Ok(());
        };
        if *failure.kind() == FailureKind::Unauthorized || failure.has_code(STORE_FAILED) {
            return Err(failure);
        }
        let mut failed_reads = self.failed_reads.lock();
        let count = failed_reads.entry(room_id.to_owned()).or_default();
        if failure.is_rejected() || *count >= MAX_READS {
            let reason = format!("what has happened in this room is skipped: {failure}");
            tracing::warn!("{} {room_id}: {reason}", self.account);
            round
                .batch
                .pass_over(&digest(token), Some(room_id.as_str()), &reason);
            return Ok(());
        }
        // Behind a rate limit, the other rooms have not had their chance yet.
        if round.failure.is_none() || *failure.kind() != FailureKind::RateLimited {
            *count += 1;
        }
        let wait = failure.retry_after().unwrap_or_default().min(MAX_WAIT);
        round.failure = Some(Failure::unavailable(failure.to_string()).with_retry_after(wait));
        Ok(())
    }
}
