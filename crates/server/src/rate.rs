//! Limits on the rate of requests, and of the log lines that strangers can cause.
//!
//! A request is counted only after it has shown its token or signature, so strangers cannot use up
//! a limit.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use lanegate_core::Account;
use parking_lot::Mutex;
use tokio::time::Instant;

/// One log line in 10 seconds.
pub(crate) const LOG_QUOTA: Quota =
    Quota::per_minute(NonZeroU32::new(6).unwrap()).allow_burst(NonZeroU32::MIN);

/// What is counted. Every name in it comes from the config, so the number of limiters is bounded.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Counted {
    /// Requests to `/v1/`.
    Api,
    /// Requests to the other routes that need the token.
    Monitoring,
    /// The alerts of one source.
    Alerts(String),
    /// Log lines about the refused alerts of one source.
    AlertLog(String),
    /// Log lines about the refused webhook requests of one account.
    WebhookLog(Account),
}

#[derive(Default)]
pub(crate) struct RateLimits(Mutex<HashMap<Counted, Limit>>);

impl RateLimits {
    /// Counts one event, and returns whether it is within `quota`. If a reload has changed the
    /// quota, counting starts again.
    pub(crate) fn allow(&self, counted: Counted, quota: Quota) -> bool {
        let mut limits = self.0.lock();
        let limit = limits.entry(counted).or_insert_with(|| Limit::new(quota));
        if limit.quota != quota {
            *limit = Limit::new(quota);
        }
        limit.limiter.check().is_ok()
    }
}

struct Limit {
    quota: Quota,
    limiter: RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Duration>>,
}

impl Limit {
    fn new(quota: Quota) -> Self {
        Self {
            quota,
            limiter: RateLimiter::direct_with_clock(quota, TokioClock(Instant::now())),
        }
    }
}

/// The time since an instant, on tokio's clock, which tests can pause.
struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    /// How many of 100 requests at the same moment are allowed.
    fn allowed(limits: &RateLimits, source: &str, quota: Quota) -> usize {
        (0..100)
            .filter(|_| limits.allow(Counted::Alerts(source.to_owned()), quota))
            .count()
    }

    fn per_second(count: u32) -> Quota {
        Quota::per_second(NonZeroU32::new(count).unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_allowed_and_then_the_rate_holds_for_that_source_alone() {
        let limits = RateLimits::default();
        let quota = per_second(10);
        assert_eq!(allowed(&limits, "a", quota), 10);
        assert_eq!(allowed(&limits, "a", quota), 0);
        assert_eq!(allowed(&limits, "b", quota), 10);
        advance(Duration::from_millis(500)).await;
        assert_eq!(allowed(&limits, "a", quota), 5);
        advance(Duration::from_secs(60)).await;
        assert_eq!(allowed(&limits, "a", quota), 10);
    }

    #[tokio::test(start_paused = true)]
    async fn a_changed_rate_takes_effect_at_once() {
        let limits = RateLimits::default();
        assert_eq!(allowed(&limits, "a", per_second(10)), 10);
        assert_eq!(allowed(&limits, "a", per_second(50)), 50);
        advance(Duration::from_secs(1)).await;
        assert_eq!(allowed(&limits, "a", per_second(2)), 2);
        assert_eq!(allowed(&limits, "a", per_second(2)), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn one_line_is_logged_in_ten_seconds() {
        let limits = RateLimits::default();
        assert_eq!(allowed(&limits, "a", LOG_QUOTA), 1);
        advance(Duration::from_secs(9)).await;
        assert_eq!(allowed(&limits, "a", LOG_QUOTA), 0);
        advance(Duration::from_secs(1)).await;
        assert_eq!(allowed(&limits, "a", LOG_QUOTA), 1);
    }
}
