//! Cron lines, read as crontab reads them.

use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use lanegate_util::Millis;

use crate::calendar::{millis, zoned};

pub(crate) struct Cron(croner::Cron);

impl Cron {
    pub(crate) fn parse(line: &str) -> Result<Self, CronError> {
        // A line for every hour follows real time, so it does not stop for an hour in the autumn.
        // Any other gets one run for a time that daylight saving skips or repeats.
        let is_hourly =
            line.split_whitespace().nth(1) == Some("*") || line.eq_ignore_ascii_case("@hourly");
        let daylight_saving = if is_hourly {
            FixedTimeRule::SingleValue
        } else {
            FixedTimeRule::All
        };
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(daylight_saving)
            .build();
        parser.parse(line).map(Self)
    }

    /// The times that match, beginning with the first one that is later than `after`.
    pub(crate) fn times_after(
        &self,
        after: Millis,
        zone: &TimeZone,
    ) -> impl Iterator<Item = Millis> {
        let times = self.0.iter_after(zoned(after, zone));
        times.map(|time| millis(&time))
    }

    /// The last time that matches, up to and including `now`.
    pub(crate) fn latest(&self, now: Millis, zone: &TimeZone) -> Option<Millis> {
        let time = self.0.find_previous_occurrence(&zoned(now, zone), true);
        Some(millis(&time.ok()?))
    }
}
