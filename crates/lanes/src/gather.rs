//! `busy = "collect"`: the holder lets the messages behind it through Admission one by one, then answers them all.
//! They stay pending until that answer is committed, so a crash loses none.

use std::ops::Bound::{Excluded, Unbounded};

use lanegate_core::InboxId;

use crate::lane::{Lane, State};
use crate::{Place, QUEUE_BOUND, TurnedAway};

impl Place {
    pub fn is_guest(&self) -> bool {
        self.with(|lane| lane.state(self.id) == Some(&State::Guest))
            .unwrap_or(false)
    }

    /// For the holder: the prompts of the messages that have joined it, once no more are waiting to.
    pub async fn gather(&self) -> Result<Vec<(InboxId, String)>, TurnedAway> {
        self.until(|lane| self.invite_next(lane)).await
    }

    fn invite_next(&self, lane: &mut Lane) -> Option<Vec<(InboxId, String)>> {
        let (mut joined, mut next) = (Vec::new(), None);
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
        match next.filter(|_| joined.len() < QUEUE_BOUND) {
            Some(next) => {
                lane.set_state(next, State::Guest);
                None
            }
            None => Some(
                joined
                    .into_iter()
                    .map(|(id, prompt)| (id, prompt.clone()))
                    .collect(),
            ),
        }
    }

    /// For a guest: true once the holder has answered for it; false if the holder left, and it now holds the lane.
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

    /// For a guest that cannot go on while the holder waits: it takes a turn of its own.
    pub async fn step_back(&self) -> Result<(), TurnedAway> {
        self.with(|lane| {
            lane.set_state(self.id, State::Queued { mergeable: false });
            lane.wake_front();
        });
        self.front().await
    }

    /// Under `busy = "steer"`, before it joins the queue.
    pub fn offer_steer(&self, text: String) {
        self.with(|lane| {
            lane.seats
                .get_mut(&self.id)
                .map(|seat| seat.steer = Some(text))
        });
    }

    /// For the holder: the offers right behind it. None passes a message that is waiting for a turn of its own.
    pub fn take_steered(&self) -> Vec<(InboxId, String)> {
        let take = |lane: &mut Lane| {
            let mut taken = Vec::new();
            while let Some(&id) = lane
                .queue
                .first()
                .filter(|id| !lane.has_unplaced_between(self.id, **id))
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

    /// For the holder, after its commit.
    pub fn release_merged(&self, merged: &[InboxId]) {
        self.with(|lane| {
            merged
                .iter()
                .for_each(|&id| lane.set_state(id, State::Merged))
        });
    }
}
