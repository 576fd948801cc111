//! The state of one lane. It changes only under the map's lock, and nothing here waits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lanegate_core::InboxId;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::QUEUE_BOUND;

#[derive(Default)]
pub(crate) struct Lane {
    /// One seat for each ticket.
    pub(crate) seats: BTreeMap<InboxId, Seat>,
    pub(crate) holder: Option<InboxId>,
    /// The messages that wait for the lane, and so count towards [`QUEUE_BOUND`].
    pub(crate) queue: BTreeSet<InboxId>,
    /// The gateway's own commands. They are brief, so a stop does not cancel them.
    pub(crate) commands: BTreeSet<InboxId>,
    pub(crate) strangers: BTreeSet<InboxId>,
    /// The latest stop. An earlier message is cancelled even if it enters the lane afterwards.
    pub(crate) stopped_below: Option<InboxId>,
    /// An interrupted message is in the transcript, and no turn has begun since.
    pub(crate) owes_answer: bool,
    /// The holder, if its turn has had to wait for a person or for the model.
    pub(crate) parked: Option<InboxId>,
}

/// The state of one message in a lane.
pub(crate) struct Seat {
    pub(crate) state: State,
    pub(crate) entered_slot: bool,
    /// Whether it interrupts the running turn, once it is in the queue.
    pub(crate) interrupts: bool,
    /// The text that it offers to the running turn.
    pub(crate) steer: Option<String>,
    pub(crate) signals: Arc<Signals>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// Not in the queue. It has not reached it yet, holds the lane, or is a command.
    Free,
    Queued {
        mergeable: bool,
    },
    /// Pushed past the queue's bound.
    Evicted,
    /// Let through Admission by a holder that is collecting.
    Guest,
    /// Admitted, with this prompt for the holder to answer.
    Joined(String),
    /// The holder's answer covers it, and is committed.
    Merged,
}

/// These belong to one message, so cancelling it can never touch the next.
#[derive(Default)]
pub(crate) struct Signals {
    pub(crate) wake: Notify,
    pub(crate) cancel: CancellationToken,
}

impl Lane {
    pub(crate) fn insert(&mut self, id: InboxId, is_command: bool) -> Arc<Signals> {
        let signals = Arc::<Signals>::default();
        self.seats.insert(
            id,
            Seat {
                state: State::Free,
                entered_slot: false,
                interrupts: false,
                steer: None,
                signals: signals.clone(),
            },
        );
        self.set_command(id, is_command);
        signals
    }

    pub(crate) fn remove(&mut self, id: InboxId) {
        self.seats.remove(&id);
        for set in [&mut self.queue, &mut self.commands, &mut self.strangers] {
            set.remove(&id);
        }
        self.holder.take_if(|holder| *holder == id);
        self.enforce_bound();
        self.wake_front();
        self.wake_slot_line();
    }

    pub(crate) fn set_command(&mut self, id: InboxId, is_command: bool) {
        if is_command {
            self.commands.insert(id);
            return;
        }
        self.commands.remove(&id);
        if Some(id) < self.stopped_below
            && let Some(seat) = self.seats.get(&id)
        {
            seat.signals.cancel.cancel();
        }
    }

    pub(crate) fn state(&self, id: InboxId) -> Option<&State> {
        self.seats.get(&id).map(|seat| &seat.state)
    }

    /// Changes a seat's state, and wakes it.
    pub(crate) fn set_state(&mut self, id: InboxId, state: State) {
        let Some(seat) = self.seats.get_mut(&id) else {
            return;
        };
        if matches!(state, State::Queued { .. }) {
            self.queue.insert(id);
        } else {
            self.queue.remove(&id);
        }
        seat.state = state;
        seat.signals.wake.notify_one();
    }

    pub(crate) fn enqueue(&mut self, id: InboxId, mergeable: bool) {
        self.set_state(id, State::Queued { mergeable });
        self.enforce_bound();
        self.wake_front();
    }

    /// Evicts the newest messages that do not fit, whatever order they reached the queue in.
    /// Messages behind a command stay until it has left, because it may be a stop that makes room
    /// for them.
    fn enforce_bound(&mut self) {
        // The first ticket of a free lane is about to run, and does not count.
        let about_to_run = self.holder.is_none() && self.queue.first() == self.seats.keys().next();
        let room = QUEUE_BOUND + usize::from(about_to_run);
        if self.queue.len() <= room {
            return;
        }
        let first_command = self.commands.first();
        let excess: Vec<_> = self
            .queue
            .iter()
            .skip(room)
            .take_while(|id| first_command.is_none_or(|command| *id < command))
            .copied()
            .collect();
        for id in excess {
            self.set_state(id, State::Evicted);
        }
    }

    /// Whether a message wants to interrupt the running turn. Only a queued message counts, because
    /// a refused one would not give an answer in that turn's place.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.queue
            .iter()
            .any(|id| self.seats.get(id).is_some_and(|seat| seat.interrupts))
    }

    /// Whether a message between the two has not reached the queue yet.
    pub(crate) fn has_unplaced_between(&self, holder: InboxId, later: InboxId) -> bool {
        self.seats.range(..later).any(|(id, seat)| {
            *id > holder && seat.state == State::Free && !self.commands.contains(id)
        })
    }

    /// Makes `id` the holder if it is first and the lane is free. Returns whether it is the holder.
    pub(crate) fn try_hold(&mut self, id: InboxId) -> bool {
        if self.holder.is_none() && self.seats.keys().next() == Some(&id) {
            self.holder = Some(id);
            self.set_state(id, State::Free);
        }
        self.holder == Some(id)
    }

    /// Wakes the first ticket: the next to run, or a holder that watches the queue.
    pub(crate) fn wake_front(&self) {
        if let Some(first) = self.seats.values().next() {
            first.signals.wake.notify_one();
        }
    }

    /// The first ticket, and the first command, that have yet to enter the slot.
    pub(crate) fn slot_line(&self) -> [Option<InboxId>; 2] {
        let outside = |id: &&InboxId| self.seats.get(id).is_some_and(|seat| !seat.entered_slot);
        [
            self.seats.keys().find(outside).copied(),
            self.commands.iter().find(outside).copied(),
        ]
    }

    pub(crate) fn wake_slot_line(&self) {
        for id in self.slot_line().into_iter().flatten() {
            if let Some(seat) = self.seats.get(&id) {
                seat.signals.wake.notify_one();
            }
        }
    }
}
