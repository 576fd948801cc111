//! Converts between stored times and the clocks on people's walls.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use lanegate_util::Millis;

/// The time in a zone, without fractions of a second.
pub(crate) fn zoned(at: Millis, zone: &TimeZone) -> ZonedDateTime {
    let timestamp = Timestamp::from_second(at.0 / 1000).unwrap_or(Timestamp::MAX);
    timestamp.to_zoned_datetime(zone.clone())
}

pub(crate) fn millis(time: &ZonedDateTime) -> Millis {
    Millis(time.timestamp().as_millisecond())
}

/// Writes a time for people, as in `Mon 2027-01-04 09:00:00 +00:00`.
pub fn local_time(at: Millis, zone: &TimeZone) -> String {
    let time = zoned(at, zone);
    time.strftime("%a %Y-%m-%d %H:%M:%S %:z").to_string()
}

/// Reads a time of day, such as `04:00` or `4:00`.
pub fn time_of_day(text: &str) -> Option<Time> {
    let formats = ["%H:%M", "%H:%M:%S"];
    formats
        .into_iter()
        .find_map(|format| Time::strptime(format, text).ok())
}

/// When the clocks last showed `time`, up to and including `now`.
pub fn latest_at(time: Time, now: Millis, zone: &TimeZone) -> Option<Millis> {
    let today = zoned(now, zone).date();
    match on_day(today, time, zone) {
        Some(at) if at <= now => Some(at),
        _ => on_day(today.yesterday().ok()?, time, zone),
    }
}

/// When the clocks will next show `time`.
pub(crate) fn next_at(time: Time, now: Millis, zone: &TimeZone) -> Option<Millis> {
    let today = zoned(now, zone).date();
    match on_day(today, time, zone) {
        Some(at) if at > now => Some(at),
        _ => on_day(today.tomorrow().ok()?, time, zone),
    }
}

/// A time that daylight saving skips is moved behind the gap. Of a repeated one, the first counts.
pub(crate) fn on_day(day: Date, time: Time, zone: &TimeZone) -> Option<Millis> {
    let local = day.at(time.hour(), time.minute(), time.second(), 0);
    Some(millis(&local.to_zoned_datetime(zone.clone()).ok()?))
}
