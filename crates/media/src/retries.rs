//! How often, and after how long, a failed request is tried again.

use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(500);
/// The limit for all of one request's waits together. Its lane is held while it waits.
const MAX_WAIT: Duration = Duration::from_secs(30);

pub(crate) struct Retries {
    limit: u32,
    count: u32,
    waited: Duration,
}

impl Retries {
    pub(crate) fn at_most(limit: u32) -> Self {
        Self {
            limit,
            count: 0,
            waited: Duration::ZERO,
        }
    }

    pub(crate) fn count(&self) -> u32 {
        self.count
    }

    /// Counts a retry, and returns the wait before it. Returns `None` if it is time to give up.
    pub(crate) fn next_wait(&mut self, retry_after: Option<Duration>) -> Option<Duration> {
        let backoff = FIRST_DELAY * 2_u32.pow(self.count);
        let wait = retry_after.unwrap_or_default().max(backoff);
        if self.count == self.limit || wait > MAX_WAIT - self.waited {
            return None;
        }
        self.count += 1;
        self.waited += wait;
        Some(wait)
    }
}
