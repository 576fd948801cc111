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

    /// Waits for the next free moment, and reserves `gap` after it.
    pub(crate) async fn take(&self, gap: Duration) {
        let turn = {
            let mut next = self.0.lock();
            let turn = Instant::now().max(*next);
            *next = turn + gap;
            turn
        };
        if turn > Instant::now() {
            sleep_until(turn).await;
        }
    }
}
