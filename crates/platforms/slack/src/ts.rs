//! A message's `ts`, which is both its id in its channel and the time at which it was written.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;

const MICROS_PER_SECOND: u64 = 1_000_000;

/// The microseconds since 1970. Slack writes them as seconds with six decimals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ts(u64);

impl Ts {
    pub(crate) fn now() -> Self {
        let since_epoch = UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(since_epoch.as_micros() as u64)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (seconds, decimals) = text.split_once('.')?;
        let seconds: u32 = seconds.parse().ok()?;
        if decimals.len() > 6 {
            return None;
        }
        let micros: u64 = format!("{decimals:0<6}").parse().ok()?;
        Some(Self(u64::from(seconds) * MICROS_PER_SECOND + micros))
    }

    /// Reads a field of a payload.
    pub(crate) fn of(field: &Value) -> Option<Self> {
        Self::parse(field.as_str()?)
    }

    pub(crate) fn earlier_by(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(time.as_micros() as u64))
    }

    /// Its time, in whole seconds.
    pub(crate) fn time(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.0 / MICROS_PER_SECOND)
    }
}

impl fmt::Display for Ts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0 / MICROS_PER_SECOND;
        write!(f, "{seconds}.{:06}", self.0 % MICROS_PER_SECOND)
    }
}
