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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurnedAway {
    QueueFull,
    Draining,
    /// The holder has taken it into its turn, and has answered.
    Steered,
    /// The ticket was dropped, which only a layer that spawns its inner future can outlive.
    Gone,
}

impl Place {
    /// `None` once the ticket is gone.
    pub(crate) fn with<T>(&self, act: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        self.lanes
            .lanes
            .get_mut(&self.key)
            .filter(|lane| lane.seats.contains_key(&self.id))
            .map(|mut lane| act(&mut lane))
    }

    /// Waits until `ready` gives a value. A wake that comes between the look and the wait is kept.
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

    /// Joins the bounded queue, and waits until the lane is held or a collecting holder lets this message in.
    pub async fn queue_for_front(&self, mergeable: bool) -> Result<(), TurnedAway> {
        self.with(|lane| lane.enqueue(self.id, mergeable));
        self.front().await
    }

    /// Waits until the lane is held, outside the queue's bound.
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

    /// Waits until the tickets ahead have entered the slot. Otherwise this message could take a limit's last
    /// permit, and then wait for the lane behind one that needs it. A command waits only for commands.
    pub async fn turn_at_slot(&self) -> Result<(), TurnedAway> {
        self.until(|lane| lane.slot_line().contains(&Some(self.id)).then_some(()))
            .await
    }

    pub fn enter_slot(&self) {
        self.with(|lane| {
            lane.seats
                .entry(self.id)
                .and_modify(|seat| seat.entered_slot = true);
            lane.wake_slot_line();
        });
    }

    /// A rewrite can make a command of a message, or a message of a command.
    pub fn set_command(&self, is_command: bool) {
        self.with(|lane| {
            lane.set_command(self.id, is_command);
            lane.wake_slot_line();
        });
    }

    /// False if the lane has its share of strangers.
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

    /// Cancels every earlier message but commands and the `spared`, and says whether one of them held the lane.
    pub fn cancel_earlier(&self, spared: &[InboxId]) -> bool {
        let cancel = |lane: &mut Lane| {
            lane.stopped_below = lane.stopped_below.max(Some(self.id));
            let mut was_running = false;
            for (id, seat) in lane
                .seats
                .range(..self.id)
                .filter(|(id, _)| !lane.commands.contains(id) && !spared.contains(id))
            {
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

    pub fn set_interrupts(&self) {
        self.with(|lane| {
            lane.seats
                .get_mut(&self.id)
                .map(|seat| seat.interrupts = true)
        });
    }

    pub fn set_owes_answer(&self, owes: bool) {
        self.with(|lane| lane.owes_answer = owes);
    }

    /// Whether this message is the last that could have answered an interrupted one. It says so once.
    pub fn leaves_answer_owed(&self) -> bool {
        let is_last = |lane: &Lane| lane.holder == Some(self.id) && lane.queue.is_empty();
        self.with(|lane| is_last(lane) && std::mem::take(&mut lane.owes_answer))
            .unwrap_or(false)
    }

    pub async fn cancelled(&self) {
        self.signals.cancel.cancelled().await;
    }

    /// For the holder: resolves when a message behind it wants its turn cut.
    pub async fn interrupted(&self) {
        if self
            .until(|lane| lane.is_interrupted().then_some(()))
            .await
            .is_err()
        {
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
