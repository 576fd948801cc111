//! Keeps requests to a platform far enough apart.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// Spaces out one kind of request. It holds the earliest time for the next one.
pub(crate) struct Pacer(Mutex<Instant>);

impl Pacer {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    /// How long until the next free moment.
    pub(crate) fn wait(&self) -> Duration {
        *self.0.lock() - Instant::now()
    }

    /// Waits for the next free moment, and reserves `gap` after it. Up to `burst` requests may go
    /// ahead of their moments. Returns whether it had to wait.
    pub(crate) async fn take(&self, gap: Duration, burst: u32) -> bool {
        let turn = {
            let mut next = self.0.lock();
            let moment = Instant::now().max(*next);
            *next = moment + gap;
            moment.checked_sub(gap * burst).unwrap_or_else(Instant::now)
        };
        let must_wait = turn > Instant::now();
        if must_wait {
            sleep_until(turn).await;
        }
        must_wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_is_made_up_for_afterwards() {
        let gap = Duration::from_secs(1);
        let pacer = Pacer::new();
        let began = Instant::now();
        for _ in 0..4 {
            pacer.take(gap, 3).await;
        }
        assert_eq!(began.elapsed(), Duration::ZERO);
        assert_eq!(pacer.wait(), gap * 4);
        pacer.take(gap, 3).await;
        assert_eq!(began.elapsed(), gap);
    }
}
