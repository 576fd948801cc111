//! What the holder of a lane can do while its turn waits for a long time.

use lanegate_core::InboxId;

use crate::Place;
use crate::lane::{Lane, State};

/// Why a waiting turn should stop waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disturbance {
    /// A message wants to interrupt it.
    Interrupt,
    /// A new message has joined the queue.
    NewMessage,
}

impl Place {
    /// Holds the lane for a turn that has begun earlier, if nothing is ahead of it.
    pub fn hold_for_parked_turn(&self) {
        self.with(|lane| {
            if lane.try_hold(self.id) {
                lane.parked = Some(self.id);
            }
        });
    }

    /// Whether the lane is held by another message's turn, which has had to wait.
    pub fn is_behind_parked_turn(&self) -> bool {
        let is_behind = |lane: &mut Lane| {
            lane.parked.is_some_and(|id| id < self.id) && lane.parked == lane.holder
        };
        self.with(is_behind).unwrap_or(false)
    }

    /// The last message in the lane, which may be this one.
    pub fn newest(&self) -> InboxId {
        let newest = self.with(|lane| lane.seats.keys().next_back().copied());
        newest.flatten().unwrap_or(self.id)
    }

    /// Called by the holder. Resolves when it is interrupted, if it `may_be_interrupted`, or when a
    /// message after `seen` joins the queue.
    pub async fn disturbed(&self, may_be_interrupted: bool, seen: Option<InboxId>) -> Disturbance {
        let check = |lane: &mut Lane| {
            if may_be_interrupted && lane.is_interrupted() {
                return Some(Disturbance::Interrupt);
            }
            let has_new = seen.is_some() && lane.queue.last().copied() > seen;
            has_new.then_some(Disturbance::NewMessage)
        };
        match self.until(check).await {
            Ok(disturbance) => disturbance,
            Err(_) => std::future::pending().await,
        }
    }

    /// Called by the holder, to take the whole lane out of memory. The messages behind it are
    /// turned away as [`Gone`](crate::TurnedAway::Gone).
    ///
    /// Returns false, and does nothing, unless they are all just waiting and `newest` is the last.
    pub fn unload(&self, newest: InboxId) -> bool {
        let is_quiet = |lane: &Lane| {
            self.is_in(lane)
                && lane.seats.keys().next_back() == Some(&newest)
                && lane.seats.iter().all(|(id, seat)| {
                    *id == self.id || matches!(seat.state, State::Queued { .. } | State::Joined(_))
                })
        };
        let Some((_, lane)) = self
            .lanes
            .lanes
            .remove_if(&self.key, |_, lane| is_quiet(lane))
        else {
            return false;
        };
        for seat in lane.seats.values() {
            seat.signals.wake.notify_one();
        }
        true
    }
}
