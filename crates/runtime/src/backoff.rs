use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(500);

/// The wait after the failure that follows `earlier` ones in a row. It doubles up to `cap`, give or take a quarter.
pub(crate) fn backoff(earlier: u32, cap: Duration) -> Duration {
    FIRST_DELAY
        .saturating_mul(2u32.saturating_pow(earlier))
        .min(cap)
        .mul_f64(rand::random_range(0.75..1.25))
}
