//! Wall-clock time in the form that the store keeps.

use std::ffi::OsString;
use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use serde::{Deserialize, Serialize};

/// A wall-clock time, as the store keeps it: milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Millis(pub i64);

impl Millis {
    /// The last moment of the year 9999, past which times cannot be printed.
    pub const FOREVER: Self = Self(253_402_300_799_999);

    pub fn now() -> Self {
        Self(
            Self::from(SystemTime::now())
                .0
                .saturating_add(test_offset()),
        )
    }

    /// The time from `earlier` to this one, or zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

/// How many milliseconds a plugin's test has moved the clock by. The test keeps that number in the
/// file that `LANEGATE_TEST_CLOCK` names.
fn test_offset() -> i64 {
    static FILE: LazyLock<Option<OsString>> = LazyLock::new(|| env::var_os("LANEGATE_TEST_CLOCK"));
    let Some(file) = &*FILE else {
        return 0;
    };
    let text = fs::read_to_string(file).unwrap_or_default();
    text.trim().parse().unwrap_or(0)
}

fn whole_millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Millis {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(whole_millis(span))).min(Self::FOREVER)
    }
}

impl Sub<Duration> for Millis {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(whole_millis(span)))
    }
}

impl From<SystemTime> for Millis {
    fn from(time: SystemTime) -> Self {
        Self(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

impl From<Millis> for SystemTime {
    fn from(time: Millis) -> Self {
        UNIX_EPOCH + time.since(Millis(0))
    }
}
