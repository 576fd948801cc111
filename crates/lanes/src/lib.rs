//! Lanes make each session run one turn at a time, in inbox order. Not stable API.
//!
//! A message reserves a [`Ticket`] in its session's lane, and waits on the ticket's [`Place`] until
//! it is first. It is then the lane's *holder*, until the ticket is dropped. A lane exists only
//! while it has a ticket, so an idle session costs no memory. A lane whose holder has a long wait
//! ahead can be [unloaded](Place::unload), and be built again later.

mod gather;
mod lane;
mod place;
#[cfg(test)]
mod tests;
mod unload;

use std::ops::Deref;
use std::sync::Arc;

use dashmap::{DashMap, Entry};
use lanegate_core::{InboxId, SessionKey};
use tokio_util::sync::CancellationToken;

use self::lane::Lane;
pub use self::place::{Place, TurnedAway};
pub use self::unload::Disturbance;

/// How many messages may wait behind a running turn.
const QUEUE_BOUND: usize = 100;

/// All the lanes that have a message in them.
#[derive(Default)]
pub struct Lanes {
    lanes: DashMap<SessionKey, Lane>,
    draining: CancellationToken,
}

/// A snapshot of one lane, for the dashboard.
#[derive(Clone, Debug, serde::Serialize)]
pub struct LaneView {
    pub session_key: SessionKey,
    /// The oldest message in the lane.
    pub first: InboxId,
    /// How many other messages are in the lane.
    pub behind: usize,
}

/// Owns a place in a lane. Dropping it leaves the lane, however its message ended.
pub struct Ticket(Place);

impl Lanes {
    /// Takes a place at once, and is never refused.
    pub fn reserve(self: &Arc<Self>, key: &SessionKey, id: InboxId, is_command: bool) -> Ticket {
        let signals = self
            .lanes
            .entry(key.clone())
            .or_default()
            .insert(id, is_command);
        Ticket(Place {
            lanes: self.clone(),
            key: key.clone(),
            id,
            signals,
        })
    }

    /// Holds a lane ahead of any message, if nothing is in it.
    pub fn hold_if_idle(self: &Arc<Self>, key: &SessionKey) -> Option<Ticket> {
        let Entry::Vacant(vacant) = self.lanes.entry(key.clone()) else {
            return None;
        };
        let mut lane = Lane::default();
        let id = InboxId::new(0);
        let signals = lane.insert(id, true);
        lane.try_hold(id);
        vacant.insert(lane);
        Some(Ticket(Place {
            lanes: self.clone(),
            key: key.clone(),
            id,
            signals,
        }))
    }

    /// Returns the number of lanes, and views of the `limit` lanes with the oldest messages.
    pub fn survey(&self, limit: usize) -> (usize, Vec<LaneView>) {
        let mut views = Vec::new();
        for lane in &self.lanes {
            if let Some(&first) = lane.seats.keys().next() {
                views.push(LaneView {
                    session_key: lane.key().clone(),
                    first,
                    behind: lane.seats.len() - 1,
                });
            }
        }
        let count = views.len();
        views.sort_unstable_by_key(|view| view.first);
        views.truncate(limit);
        (count, views)
    }

    /// Ends every wait for a lane, now and later, with [`TurnedAway::Draining`].
    pub fn drain(&self) {
        self.draining.cancel();
    }

    /// Resolves when the lanes begin to [drain](Self::drain).
    pub async fn draining(&self) {
        self.draining.cancelled().await;
    }

    /// The messages that are in a lane.
    pub fn seated(&self, key: &SessionKey) -> Vec<InboxId> {
        match self.lanes.get(key) {
            Some(lane) => lane.seats.keys().copied().collect(),
            None => Vec::new(),
        }
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }
}

impl Deref for Ticket {
    type Target = Place;

    fn deref(&self) -> &Place {
        &self.0
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.leave();
    }
}
