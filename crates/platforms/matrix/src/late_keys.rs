//! Messages that have come before their keys. They wait on disk, since the sync moves on.

use std::time::Duration;

use lanegate_adapter::Failure;
use lanegate_core::{RecordChanges, Records};
use ruma::{OwnedRoomId, RoomId};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::encryption::digest;
use crate::event::Event;
use crate::sync::Round;
use crate::{Matrix, STORE_FAILED, store_failed};

const WAITING: &str = "waiting";
const MAX_WAITING: u32 = 500;
/// It begins anew with each connection, because a key may have been sent during a downtime.
const PATIENCE: Duration = Duration::from_secs(60);
const LIFETIME: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Serialize, Deserialize)]
struct Waiting {
    room_id: OwnedRoomId,
    event: Event,
    #[serde(skip, default = "Instant::now")]
    since: Instant,
}

pub(crate) struct LateKeys {
    records: Records,
    /// Oldest first.
    waiting: Vec<Waiting>,
    new: RecordChanges,
    settled: RecordChanges,
}

impl LateKeys {
    pub(crate) async fn load(records: Records) -> Result<Self, Failure> {
        let mut waiting: Vec<Waiting> = records
            .list(WAITING, MAX_WAITING)
            .await
            .map_err(store_failed)?;
        waiting.sort_by_key(|waiting| waiting.event.origin_server_ts);
        Ok(Self {
            records,
            waiting,
            new: RecordChanges::default(),
            settled: RecordChanges::default(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Returns false if there is no room for it.
    pub(crate) fn add(&mut self, room_id: &RoomId, event: &Event) -> Result<bool, Failure> {
        if self
            .waiting
            .iter()
            .any(|waiting| waiting.event.event_id == event.event_id)
        {
            return Ok(true);
        }
        if self.waiting.len() >= MAX_WAITING as usize {
            return Ok(false);
        }
        let waiting = Waiting {
            room_id: room_id.to_owned(),
            event: event.clone(),
            since: Instant::now(),
        };
        let key = digest(event.event_id.as_str());
        self.new
            .set(WAITING, &key, &waiting, Some(LIFETIME))
            .map_err(store_failed)?;
        self.waiting.push(waiting);
        Ok(true)
    }

    pub(crate) async fn store_new(&mut self) -> Result<(), Failure> {
        let new = std::mem::take(&mut self.new);
        self.records.commit(new).await.map_err(store_failed)
    }

    /// Call it once their messages are in the inbox.
    pub(crate) async fn remove_settled(&mut self) -> Result<(), Failure> {
        let settled = std::mem::take(&mut self.settled);
        self.records.commit(settled).await.map_err(store_failed)
    }
}

impl Matrix {
    pub(crate) async fn retry_late_keys(&self, round: &mut Round<'_>) -> Result<(), Failure> {
        for waiting in std::mem::take(&mut round.late_keys.waiting) {
            let Waiting {
                room_id,
                event,
                since,
            } = &waiting;
            let has_time = since.elapsed() < PATIENCE;
            let taken = match self.encryption.decrypt(room_id, event).await? {
                Ok(event) => self.ingest_plain(room_id, &event, round).await,
                Err(unreadable) if unreadable.key_may_come && has_time => {
                    round.late_keys.waiting.push(waiting);
                    continue;
                }
                Err(unreadable) => {
                    self.ingest_unreadable(room_id, event, unreadable, round)
                        .await
                }
            };
            match taken {
                Ok(()) => {}
                Err(failure) if failure.has_code(STORE_FAILED) => return Err(failure),
                Err(failure) if has_time && !failure.is_rejected() => {
                    round.late_keys.waiting.push(waiting);
                    continue;
                }
                Err(failure) => {
                    let reason = format!("a message is skipped: {failure}");
                    round
                        .batch
                        .pass_over(event.event_id.as_str(), Some(room_id.as_str()), &reason);
                }
            }
            round
                .late_keys
                .settled
                .remove(WAITING, &digest(event.event_id.as_str()));
        }
        Ok(())
    }
}
