//! Merges waiting messages into the holder's turn.
//!
//! Under `busy = "collect"`, the holder lets the messages behind it through the Admission stage one
//! by one, as *guests*, and then answers them all. Under `busy = "steer"`, it takes their text
//! while its turn is running. Either way they stay pending until the answer is committed, so a
//! crash loses none.

use std::ops::Bound::{Excluded, Unbounded};

use lanegate_core::InboxId;

use crate::lane::{Lane, State};
use crate::{Place, QUEUE_BOUND, TurnedAway};

impl Place {
    /// Whether a collecting holder has let this message go on, without giving it the lane.
    pub fn is_guest(&self) -> bool {
        self.with(|lane| lane.state(self.id) == Some(&State::Guest))
            .unwrap_or(false)
    }

    /// Called by the holder. Lets waiting messages join until none is left, and returns their
    /// prompts.
    pub async fn gather(&self) -> Result<Vec<(InboxId, String)>, TurnedAway> {
        self.until(|lane| self.invite_next(lane)).await
    }

    /// Returns `None` while a guest is still on its way to joining.
    fn invite_next(&self, lane: &mut Lane) -> Option<Vec<(InboxId, String)>> {
        let mut joined = Vec::new();
        let mut next = None;
        for (&id, seat) in lane.seats.range((Excluded(self.id), Unbounded)) {
            match &seat.state {
                State::Joined(prompt) => joined.push((id, prompt)),
                State::Guest => return None,
                state => {
                    next = (*state == State::Queued { mergeable: true }).then_some(id);
                    break;
                }
            }
        }
        if let Some(next) = next
            && joined.len() < QUEUE_BOUND
        {
            lane.set_state(next, State::Guest);
            return None;
        }
        let prompts = joined.into_iter().map(|(id, prompt)| (id, prompt.clone()));
        Some(prompts.collect())
    }

    /// Called by a guest, to add its prompt to the holder's turn. Returns true once the holder has
    /// answered for it. Returns false if the holder left without answering, in which case this
    /// message now holds the lane.
    pub async fn join(&self, prompt: String) -> Result<bool, TurnedAway> {
        self.with(|lane| {
            lane.set_state(self.id, State::Joined(prompt));
            lane.wake_front();
        });
        self.until(|lane| match lane.state(self.id) {
            Some(State::Merged) => Some(true),
            _ => lane.try_hold(self.id).then_some(false),
        })
        .await
    }

    /// Called by a guest that cannot go on while the holder waits for it. It goes back into the
    /// queue, and waits for a turn of its own.
    pub async fn step_back(&self) -> Result<(), TurnedAway> {
        self.with(|lane| {
            lane.set_state(self.id, State::Queued { mergeable: false });
            lane.wake_front();
        });
        self.front().await
    }

    /// Offers this message's text to the running turn. Call it before joining the queue.
    pub fn offer_steer(&self, text: String) {
        self.with(|lane| {
            if let Some(seat) = lane.seats.get_mut(&self.id) {
                seat.steer = Some(text);
            }
        });
    }

    /// Called by the holder, to take the offered texts that are directly behind it. An offer never
    /// overtakes a message that is waiting for a turn of its own.
    pub fn take_steered(&self) -> Vec<(InboxId, String)> {
        let take = |lane: &mut Lane| {
            let mut taken = Vec::new();
            while let Some(&id) = lane.queue.first()
                && !lane.has_unplaced_between(self.id, id)
            {
                let Some(text) = lane.seats.get_mut(&id).and_then(|seat| seat.steer.take()) else {
                    break;
                };
                lane.set_state(id, State::Joined(String::new()));
                taken.push((id, text));
            }
            taken
        };
        self.with(take).unwrap_or_default()
    }

    /// Called by the holder after its commit, to wake the messages that it has answered for.
    pub fn release_merged(&self, merged: &[InboxId]) {
        self.with(|lane| {
            for &id in merged {
                lane.set_state(id, State::Merged);
            }
        });
    }
}
