//! The three ways to say when something runs.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use lanegate_util::{Millis, excerpt};
use serde::{Deserialize, Serialize};

use crate::calendar::{next_at, on_day};
use crate::cron::Cron;
use crate::{local_time, time_of_day};

const MAX_CHARS: usize = 500;
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// How many of a cron line's runs are compared to find its shortest gap.
const COMPARED_RUNS: usize = 200;

/// When something runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Cron(String),
    Every(Duration),
    Once(Millis),
}

/// What is wrong with a rule. The text is meant for whoever wrote it, be that a person or a model.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error(
        "a cron line has five fields: minute, hour, day of the month, month and day of the week, \
         as in \"0 9 * * MON-FRI\""
    )]
    FieldCount,
    #[error("this cron line is not valid. {0}")]
    BadCron(String),
    #[error("no date matches this cron line")]
    Never,
    #[error("an interval must be at least 1s, and at most 10 years")]
    BadInterval,
    #[error("that time is in the past. It is now {0}")]
    Past(String),
    #[error("that is over 10 years from now")]
    TooFar,
    #[error(
        "`{0}` is not a schedule. Write a delay such as \"2h\", an interval such as \"every 2h\", a \
         cron line such as \"0 9 * * MON\", or a time such as \"2030-01-31T09:00\""
    )]
    Unknown(String),
}

impl Rule {
    /// Checks a cron line.
    pub fn cron(line: &str) -> Result<Self, RuleError> {
        let fields: Vec<_> = line.split_whitespace().collect();
        let is_nickname = fields.len() == 1 && line.contains('@');
        if (fields.len() != 5 && !is_nickname) || line.len() > MAX_CHARS {
            return Err(RuleError::FieldCount);
        }
        let line = fields.join(" ");
        let cron = Cron::parse(&line).map_err(|error| RuleError::BadCron(error.to_string()))?;
        match cron.times_after(Millis::now(), &TimeZone::UTC).next() {
            Some(_) => Ok(Self::Cron(line)),
            None => Err(RuleError::Never),
        }
    }

    /// Checks an interval.
    pub fn every(interval: Duration) -> Result<Self, RuleError> {
        if !(MIN_INTERVAL..=MAX_WAIT).contains(&interval) {
            return Err(RuleError::BadInterval);
        }
        Ok(Self::Every(interval))
    }

    /// Reads a delay, `every` and an interval, a cron line, or a time.
    pub fn parse(text: &str, now: Millis, zone: &TimeZone) -> Result<Self, RuleError> {
        let unknown = || RuleError::Unknown(excerpt(text, 60));
        // humantime would read "30M" as months.
        let text = text.trim().to_lowercase();
        if let Some(rest) = text.strip_prefix("every ") {
            let interval = duration(rest).or_else(|| duration(&format!("1 {rest}")));
            return Self::every(interval.ok_or_else(unknown)?);
        }
        let delay = duration(text.strip_prefix("in ").unwrap_or(&text));
        let at = delay.map(|delay| now + delay);
        match at.or_else(|| time(&text, now, zone)) {
            Some(at) if at <= now => Err(RuleError::Past(local_time(now, zone))),
            Some(at) if at > now + MAX_WAIT => Err(RuleError::TooFar),
            Some(at) => Ok(Self::Once(at)),
            None if text.contains(['*', '@']) || text.split_whitespace().count() == 5 => {
                Self::cron(&text.to_uppercase())
            }
            None => Err(unknown()),
        }
    }

    pub fn repeats(&self) -> bool {
        !matches!(self, Self::Once(_))
    }

    /// When it first runs, if it starts at `now`. A single time is returned even if it has passed.
    pub fn first_run(&self, now: Millis, zone: &TimeZone) -> Option<Millis> {
        match self {
            Self::Cron(line) => Cron::parse(line).ok()?.times_after(now, zone).next(),
            Self::Every(interval) => Some(now + *interval),
            Self::Once(at) => Some(*at),
        }
    }

    /// The shortest time between two runs, if it repeats.
    pub fn shortest_gap(&self, now: Millis) -> Option<Duration> {
        match self {
            Self::Cron(line) => {
                let cron = Cron::parse(line).ok()?;
                let times: Vec<_> = cron
                    .times_after(now, &TimeZone::UTC)
                    .take(COMPARED_RUNS)
                    .collect();
                times.windows(2).map(|pair| pair[1].since(pair[0])).min()
            }
            Self::Every(interval) => Some(*interval),
            Self::Once(_) => None,
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron(line) => f.write_str(line),
            Self::Every(interval) => write!(f, "every {}", humantime::format_duration(*interval)),
            Self::Once(_) => f.write_str("once"),
        }
    }
}

fn duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(text.trim()).ok()
}

/// Reads a time of day, or a date and a time with or without an offset.
fn time(text: &str, now: Millis, zone: &TimeZone) -> Option<Millis> {
    if let Some(time) = time_of_day(text) {
        return next_at(time, now, zone);
    }
    if let Ok(timestamp) = text.parse::<Timestamp>() {
        return Some(Millis(timestamp.as_millisecond()));
    }
    // A date alone would mean midnight, which nobody intends.
    let local: DateTime = text.parse().ok().filter(|_| text.contains(':'))?;
    on_day(local.date(), local.time(), zone)
}
