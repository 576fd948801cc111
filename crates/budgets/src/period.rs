//! The periods after which a budget begins again.

use jiff::tz::TimeZone;
use jiff::{RoundMode, Timestamp, ToSpan, Unit, ZonedDateTime, ZonedDateTimeRound};
use lanegate_util::Millis;
use strum::{Display, EnumString, VariantNames};

/// A minute, hour, day or month of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Period {
    Minute,
    Hour,
    Day,
    Month,
}

impl Period {
    /// The end of the period that `now` is in.
    pub fn end(self, now: Millis, zone: &TimeZone) -> Millis {
        // This fails only in the year 9999.
        self.next_start(&zoned(now, zone))
            .map_or(Millis::FOREVER, |end| {
                Millis(end.timestamp().as_millisecond())
            })
    }

    fn next_start(self, now: &ZonedDateTime) -> Result<ZonedDateTime, jiff::Error> {
        let start_of = |unit| {
            now.round(
                ZonedDateTimeRound::new()
                    .smallest(unit)
                    .mode(RoundMode::Trunc),
            )
        };
        match self {
            Self::Minute => start_of(Unit::Minute)?.checked_add(1.minute()),
            Self::Hour => start_of(Unit::Hour)?.checked_add(1.hour()),
            Self::Day => now.tomorrow()?.start_of_day(),
            Self::Month => now.last_of_month()?.tomorrow()?.start_of_day(),
        }
    }
}

/// Writes the end of a period for people, as in `2027-01-04 00:00 WET`.
pub fn reset_time(at: Millis, zone: &TimeZone) -> String {
    zoned(at, zone).strftime("%Y-%m-%d %H:%M %Z").to_string()
}

fn zoned(at: Millis, zone: &TimeZone) -> ZonedDateTime {
    let time = Timestamp::from_millisecond(at.0).unwrap_or(Timestamp::MAX);
    time.to_zoned_datetime(zone.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end(period: Period, now: &str, zone: &str) -> String {
        let zone = TimeZone::get(zone).unwrap();
        let now = Millis(now.parse::<Timestamp>().unwrap().as_millisecond());
        reset_time(period.end(now, &zone), &zone)
    }

    #[test]
    fn periods_follow_the_calendar_of_the_zone() {
        let now = "2027-01-31T20:10:30Z";
        assert_eq!(end(Period::Minute, now, "UTC"), "2027-01-31 20:11 UTC");
        assert_eq!(
            end(Period::Hour, now, "Asia/Kolkata"),
            "2027-02-01 02:00 IST"
        );
        assert_eq!(end(Period::Day, now, "Asia/Tokyo"), "2027-02-02 00:00 JST");
        assert_eq!(end(Period::Month, now, "UTC"), "2027-02-01 00:00 UTC");
        assert_eq!(
            end(Period::Month, now, "Asia/Tokyo"),
            "2027-03-01 00:00 JST"
        );
    }

    #[test]
    fn the_hour_that_a_change_of_clocks_repeats_is_a_period_of_its_own() {
        let zone = "Europe/Berlin";
        assert_eq!(
            end(Period::Hour, "2027-10-31T00:30:00Z", zone),
            "2027-10-31 02:00 CET"
        );
        assert_eq!(
            end(Period::Hour, "2027-10-31T01:30:00Z", zone),
            "2027-10-31 03:00 CET"
        );
    }
}
