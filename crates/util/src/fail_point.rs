//! Places where a test can have the process die. A release build has none.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// With `LANEGATE_FAIL_POINT=NAME:N`, exits with 86 when `name` is reached for the Nth time.
pub fn fail_point(name: &str) {
    static ARMED: LazyLock<Option<(String, AtomicU32)>> = LazyLock::new(|| {
        let setting = std::env::var("LANEGATE_FAIL_POINT").ok()?;
        let (name, countdown) = setting.split_once(':')?;
        Some((name.to_owned(), AtomicU32::new(countdown.parse().ok()?)))
    });
    if cfg!(debug_assertions)
        && let Some((armed, countdown)) = &*ARMED
        && armed == name
        && countdown.fetch_sub(1, Ordering::Relaxed) == 1
    {
        std::process::exit(86);
    }
}
