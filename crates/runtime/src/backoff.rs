//! The delays between retries of connections, sends and webhook requests.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

const FIRST_DELAY: Duration = Duration::from_millis(500);
/// After this many doublings, a delay has reached any maximum that is in use.
const MAX_DOUBLINGS: u32 = 32;

/// An endless series of delays. They start at 0.5 s and double up to `max`, give or take a quarter.
pub(crate) fn delays(max: Duration) -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(FIRST_DELAY)
        .with_max_delay(max)
        .without_max_times()
        .build()
        // The jitter of `backon` can double a delay, which would go far past the documented limits.
        .map(|delay| delay.mul_f64(rand::random_range(0.75..1.25)))
}

/// The delay for something whose number of earlier failures is kept in the store.
pub(crate) fn delay_after(earlier_failures: u32, max: Duration) -> Duration {
    let doublings = earlier_failures.min(MAX_DOUBLINGS);
    delays(max).nth(doublings as usize).unwrap_or(max)
}
