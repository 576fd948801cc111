//! What a message can do with its place in a lane.

use std::sync::Arc;

use lanegate_core::{InboxId, SessionKey};

use crate::Lanes;
use crate::lane::{Lane, Signals, State};

const STRANGERS_PER_LANE: usize = 100;

/// A handle on the place that a [`Ticket`](super::Ticket) owns.
#[derive(Clone)]
pub struct Place {
    pub(crate) lanes: Arc<Lanes>,
    pub key: SessionKey,
    pub(crate) id: InboxId,
    pub(crate) signals: Arc<Signals>,
}

/// Why a message stopped waiting without getting the lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurnedAway {
    QueueFull,
    Draining,
    /// The holder has taken it into its turn, and has answered.
    Steered,
    /// The lane was unloaded, or the ticket was dropped under a layer that spawns its inner future.
    Gone,
}

impl Place {
    /// Runs `act` on the locked lane. Returns `None` if the ticket has been dropped.
    pub(crate) fn with<T>(&self, act: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        let mut lane = self.lanes.lanes.get_mut(&self.key)?;
        if !self.is_in(&lane) {
            return None;
        }
        Some(act(&mut lane))
    }

    /// A lane that was unloaded and built again has a seat with the same id, but not this one.
    pub(crate) fn is_in(&self, lane: &Lane) -> bool {
        let seat = lane.seats.get(&self.id);
        seat.is_some_and(|seat| Arc::ptr_eq(&seat.signals, &self.signals))
    }

    /// Gives up the place now, instead of when its ticket is dropped.
    pub fn leave(&self) {
        self.lanes.lanes.remove_if_mut(&self.key, |_, lane| {
            if self.is_in(lane) {
                lane.remove(self.id);
            }
            lane.seats.is_empty()
        });
    }

    /// Waits until `ready` returns a value. A wake-up between the check and the wait is not lost.
    pub(crate) async fn until<T>(
        &self,
        mut ready: impl FnMut(&mut Lane) -> Option<T>,
    ) -> Result<T, TurnedAway> {
        loop {
            if let Some(value) = self.with(&mut ready).ok_or(TurnedAway::Gone)? {
                return Ok(value);
            }
            tokio::select! {
                () = self.signals.wake.notified() => {}
                () = self.lanes.draining.cancelled() => return Err(TurnedAway::Draining),
            }
        }
    }

    /// Joins the bounded queue, and waits until the lane is held or a collecting holder lets this
    /// message in.
    pub async fn queue_for_front(&self, mergeable: bool) -> Result<(), TurnedAway> {
        self.with(|lane| lane.enqueue(self.id, mergeable));
        self.front().await
    }

    /// Waits until this message holds the lane, without joining the bounded queue.
    pub async fn front(&self) -> Result<(), TurnedAway> {
        self.until(|lane| match lane.state(self.id) {
            Some(State::Merged) => Some(Err(TurnedAway::Steered)),
            _ if self.lanes.is_draining() => Some(Err(TurnedAway::Draining)),
            Some(State::Evicted) => Some(Err(TurnedAway::QueueFull)),
            Some(State::Guest) => Some(Ok(())),
            _ => lane.try_hold(self.id).then_some(Ok(())),
        })
        .await?
    }

    /// Waits until the tickets ahead have entered the slot. Otherwise this message could take a
    /// limit's last permit, and then wait for the lane behind one that needs it. A command waits
    /// only for commands.
    pub async fn turn_at_slot(&self) -> Result<(), TurnedAway> {
        self.until(|lane| lane.slot_line().contains(&Some(self.id)).then_some(()))
            .await
    }

    /// Records that this message has entered a library user's layers, so that the next one may.
    pub fn enter_slot(&self) {
        self.with(|lane| {
            if let Some(seat) = lane.seats.get_mut(&self.id) {
                seat.entered_slot = true;
            }
            lane.wake_slot_line();
        });
    }

    /// Sets whether this message is one of the gateway's commands, which a rewrite can change.
    pub fn set_command(&self, is_command: bool) {
        self.with(|lane| {
            lane.set_command(self.id, is_command);
            lane.wake_slot_line();
        });
    }

    /// Counts this message as a stranger's. Returns false if the lane already has too many.
    pub fn count_as_stranger(&self) -> bool {
        self.with(|lane| {
            lane.strangers.len() < STRANGERS_PER_LANE && lane.strangers.insert(self.id)
        })
        .unwrap_or(false)
    }

    /// The commands ahead, which a stop spares.
    pub fn earlier_commands(&self) -> Vec<InboxId> {
        self.with(|lane| lane.commands.range(..self.id).copied().collect())
            .unwrap_or_default()
    }

    /// Cancels every earlier message, except commands and those in `spared`. Returns whether a
    /// cancelled message held the lane.
    pub fn cancel_earlier(&self, spared: &[InboxId]) -> bool {
        let cancel = |lane: &mut Lane| {
            lane.stopped_below = lane.stopped_below.max(Some(self.id));
            let mut was_running = false;
            for (id, seat) in lane.seats.range(..self.id) {
                if lane.commands.contains(id) || spared.contains(id) {
                    continue;
                }
                was_running |= lane.holder == Some(*id);
                seat.signals.cancel.cancel();
            }
            lane.queue
                .retain(|id| *id >= self.id || spared.contains(id));
            lane.owes_answer = false;
            was_running
        };
        self.with(cancel).unwrap_or(false)
    }

    /// Makes this message interrupt the running turn when it joins the queue.
    pub fn set_interrupts(&self) {
        self.with(|lane| {
            if let Some(seat) = lane.seats.get_mut(&self.id) {
                seat.interrupts = true;
            }
        });
    }

    /// Sets whether an interrupted message of this lane is still without an answer.
    pub fn set_owes_answer(&self, owes: bool) {
        self.with(|lane| lane.owes_answer = owes);
    }

    /// Whether an interrupted message has no answer, and no message after this one could give it.
    /// Returns true only once for each interruption.
    pub fn leaves_answer_owed(&self) -> bool {
        let is_last = |lane: &Lane| lane.holder == Some(self.id) && lane.queue.is_empty();
        self.with(|lane| is_last(lane) && std::mem::take(&mut lane.owes_answer))
            .unwrap_or(false)
    }

    /// Resolves when a stop cancels this message.
    pub async fn cancelled(&self) {
        self.signals.cancel.cancelled().await;
    }

    /// Called by the holder. Resolves when a message behind it wants to interrupt its turn.
    pub async fn interrupted(&self) {
        let waited = self.until(|lane| lane.is_interrupted().then_some(())).await;
        if waited.is_err() {
            std::future::pending().await
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.with(|lane| lane.is_interrupted()).unwrap_or(false)
    }

    pub fn queue_length(&self) -> usize {
        self.with(|lane| lane.queue.len()).unwrap_or(0)
    }

    /// How many messages wait behind a running turn, if there is one.
    pub fn waiting(&self) -> Option<usize> {
        self.with(|lane| lane.holder.map(|_| lane.queue.len()))
            .flatten()
    }
}
