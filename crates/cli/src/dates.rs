//! `--since` and `--until`.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use lanegate_assembly::error::{Result, refuse};
use lanegate_util::Millis;

#[derive(clap::Args)]
pub(crate) struct Range {
    /// From this day, such as 2027-01-31, or from this long ago, such as 7d
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Up to and including this day, or up to this long ago
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
}

impl Range {
    pub(crate) fn is_set(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// Its start, and the first moment after it. Days are those of `zone`.
    pub(crate) fn in_zone(&self, zone: &TimeZone) -> Result<(Millis, Millis)> {
        let since = match &self.since {
            Some(text) => parse(text, zone, Some)?,
            None => Millis(0),
        };
        let until = match &self.until {
            Some(text) => parse(text, zone, |day| day.tomorrow().ok())?,
            None => Millis::FOREVER,
        };
        if since >= until {
            return refuse("--since is not before --until");
        }
        Ok((since, until))
    }
}

/// If the text is a day, the result is the start of the day that `boundary` gives for it.
fn parse(text: &str, zone: &TimeZone, boundary: fn(Date) -> Option<Date>) -> Result<Millis> {
    let text = text.trim();
    if let Ok(ago) = humantime::parse_duration(&text.to_lowercase()) {
        return Ok(Millis::now() - ago);
    }
    if let Ok(time) = text.parse::<Timestamp>() {
        return Ok(Millis(time.as_millisecond()));
    }
    let day = Date::strptime("%Y-%m-%d", text).ok().and_then(boundary);
    match day.and_then(|day| day.to_zoned_datetime(zone.clone()).ok()) {
        Some(start) => Ok(Millis(start.timestamp().as_millisecond())),
        None => refuse(format!(
            "`{text}` is not a day such as 2027-01-31, a time such as 2027-01-31T09:00:00Z, or a \
             length of time such as 7d"
        )),
    }
}

/// The day that it is in `zone` at a time.
pub(crate) fn day(at: Millis, zone: &TimeZone) -> Date {
    let time = Timestamp::from_millisecond(at.0).unwrap_or_default();
    time.to_zoned_datetime(zone.clone()).date()
}
