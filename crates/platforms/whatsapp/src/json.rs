//! Reading Meta's JSON, in which any field may be missing.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;

/// The last second of the year 9999.
const MAX_SECONDS: u64 = 253_402_300_799;

/// A string that is not empty.
pub(crate) fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// An event's `timestamp`, or else the time now.
pub(crate) fn time_of(event: &Value) -> SystemTime {
    let seconds = event["timestamp"]
        .as_str()
        .and_then(|text| text.parse::<u64>().ok());
    match seconds {
        Some(seconds) => UNIX_EPOCH + Duration::from_secs(seconds.min(MAX_SECONDS)),
        None => SystemTime::now(),
    }
}
