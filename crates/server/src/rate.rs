//! How often a caller who has proved itself may ask. Strangers are refused before this, so they use up nothing.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// For each door in the config, the time by which all that it has let in would have come at the allowed rate.
#[derive(Default)]
pub(crate) struct Rates(Mutex<HashMap<String, Instant>>);

impl Rates {
    /// Lets in `count` requests at once, and as many in each `span` after that.
    pub(crate) fn admits(&self, door: &str, count: u32, span: Duration) -> bool {
        let (mut endpoints, now) = (self.0.lock(), Instant::now());
        let booked = endpoints.entry(door.to_owned()).or_insert(now);
        let next = now.max(*booked) + span / count;
        let has_room = next <= now + span;
        if has_room {
            *booked = next;
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_let_in_and_then_the_rate_holds_for_that_door_alone() {
        let (rates, second) = (Rates::default(), Duration::from_secs(1));
        let admitted = |door| (0..100).filter(|_| rates.admits(door, 10, second)).count();
        assert_eq!((admitted("a"), admitted("a"), admitted("b")), (10, 0, 10));
        tokio::time::advance(second / 2).await;
        assert_eq!(admitted("a"), 5);
        tokio::time::advance(second * 60).await;
        assert_eq!(admitted("a"), 10);
    }
}
