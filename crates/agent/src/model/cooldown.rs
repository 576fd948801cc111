//! Passes over a model that is down, so that not every turn pays to find that out.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const MIN_LENGTH: Duration = Duration::from_secs(1);
const FIRST_LENGTH: Duration = Duration::from_secs(30);
const MAX_LENGTH: Duration = Duration::from_secs(300);
/// The limit for a wait that the provider has asked for.
const MAX_WAIT: Duration = Duration::from_secs(3600);

/// All chats share it.
#[derive(Default)]
pub(super) struct Cooldown(Mutex<Option<Rest>>);

#[derive(Clone, Copy)]
struct Rest {
    began: Instant,
    length: Duration,
    until: Instant,
}

impl Cooldown {
    /// Whether to ask the model at `now`. When a cooldown is over, one caller gets to try the
    /// model, and the others go on passing it over while that request may last.
    pub(super) fn admit(&self, now: Instant, request_timeout: Duration) -> bool {
        match &mut *self.0.lock() {
            None => true,
            Some(rest) if now < rest.until => false,
            Some(rest) => {
                rest.until = now + request_timeout;
                true
            }
        }
    }

    /// Notes the failure of a request that began at `asked_at`. `wait` is what the provider has
    /// asked for.
    pub(super) fn note_failure(&self, asked_at: Instant, now: Instant, wait: Option<Duration>) {
        let mut rest = self.0.lock();
        let length = match *rest {
            None => wait.map_or(FIRST_LENGTH, |wait| wait.clamp(MIN_LENGTH, FIRST_LENGTH)),
            // Requests that were under way together count as one failure.
            Some(rest) if asked_at < rest.began => rest.length,
            Some(rest) => (rest.length * 2).min(MAX_LENGTH),
        };
        *rest = Some(Rest {
            began: now,
            length,
            until: now + wait.unwrap_or_default().clamp(length, MAX_WAIT),
        });
    }

    /// Ends the cooldown. Returns false if there was none.
    pub(super) fn end(&self) -> bool {
        self.0.lock().take().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(300);

    #[test]
    fn one_request_tries_the_model_after_a_rest_that_doubles() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let cooldown = Cooldown::default();
        let admits = |seconds| cooldown.admit(at(seconds), TIMEOUT);
        assert!(admits(0));
        cooldown.note_failure(at(0), at(1), None);
        cooldown.note_failure(at(0), at(2), None);
        assert!(!admits(31));
        assert!(admits(32));
        assert!(!admits(32) && !admits(331));

        cooldown.note_failure(at(32), at(33), None);
        assert!(!admits(92));
        assert!(admits(93));
        cooldown.note_failure(at(93), at(94), Some(Duration::from_secs(600)));
        assert!(!admits(693));
        assert!(cooldown.end());
        assert!(admits(693) && admits(693));
    }

    #[test]
    fn a_short_wait_that_is_asked_for_again_and_again_grows() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let cooldown = Cooldown::default();
        for (failed_at, ready_at) in [(0, 1), (1, 3), (3, 7)] {
            cooldown.note_failure(at(failed_at), at(failed_at), Some(MIN_LENGTH));
            assert!(!cooldown.admit(at(ready_at - 1), TIMEOUT));
            assert!(cooldown.admit(at(ready_at), TIMEOUT));
        }
    }
}
