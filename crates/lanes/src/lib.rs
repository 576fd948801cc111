//! One turn per session, in inbox order. A lane exists only while a ticket is in it.

mod gather;
mod lane;
mod place;
#[cfg(test)]
mod tests;

use std::ops::Deref;
use std::sync::Arc;

use dashmap::{DashMap, Entry};
use lanegate_core::{InboxId, SessionKey};
use tokio_util::sync::CancellationToken;

use self::lane::Lane;
pub use self::place::{Place, TurnedAway};

/// How many messages may wait behind a running turn.
const QUEUE_BOUND: usize = 100;

#[derive(Default)]
pub struct Lanes {
    lanes: DashMap<SessionKey, Lane>,
    draining: CancellationToken,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct LaneView {
    pub session_key: SessionKey,
    pub first: InboxId,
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
        let (mut lane, id) = (Lane::default(), InboxId::new(0));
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

    pub fn survey(&self, limit: usize) -> (usize, Vec<LaneView>) {
        let views = self.lanes.iter().filter_map(|lane| {
            let first = *lane.seats.keys().next()?;
            Some(LaneView {
                session_key: lane.key().clone(),
                first,
                behind: lane.seats.len() - 1,
            })
        });
        let mut views = Vec::from_iter(views);
        let count = views.len();
        views.sort_unstable_by_key(|view| view.first);
        views.truncate(limit);
        (count, views)
    }

    pub fn drain(&self) {
        self.draining.cancel();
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
        self.0.lanes.lanes.remove_if_mut(&self.0.key, |_, lane| {
            lane.remove(self.0.id);
            lane.seats.is_empty()
        });
    }
}
