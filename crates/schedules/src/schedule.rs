//! What runs when, and what to do when its time has come.

use std::time::Duration;

use jiff::tz::TimeZone;
use lanegate_core::{RunKind, SessionSource, StoredSource};
use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::Rule;
use crate::cron::Cron;

/// A run that would begin later than this has been missed.
const GRACE: Duration = Duration::from_secs(60);
/// After a downtime, a run is on time only within this fraction of the gap to the next one.
const GRACE_DIVISOR: u32 = 10;
/// A cron line's missed runs are counted one by one, so only this many.
const MAX_COUNTED: usize = 10_000;

/// A schedule from the config, or a person's reminder. The store keeps it whole, so any node can
/// run it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    pub rule: Rule,
    /// A name such as `Europe/Lisbon`. It is `None` for a system's zone that has no name.
    pub timezone: Option<String>,
    /// Its chat or thread, and for a reminder its owner.
    pub source: StoredSource,
    pub kind: RunKind,
    /// The prompt, or the text to send.
    pub text: String,
    pub skips_missed: bool,
}

/// What follows when a schedule's time has come.
#[derive(Debug, PartialEq, Eq)]
pub struct Advance {
    /// The time that the run stands for, unless there is to be none.
    pub run: Option<Millis>,
    /// How many runs have fallen due.
    pub due: u32,
    /// How many of them did not begin on time. That includes one which `run` makes up for.
    pub missed: u32,
    pub next_at: Option<Millis>,
}

/// The times from the one that is due until now.
struct Passed {
    count: u32,
    latest: Millis,
    next_at: Option<Millis>,
}

impl Schedule {
    pub fn source(&self) -> &SessionSource {
        &self.source.0
    }

    pub fn zone(&self) -> TimeZone {
        let zone = match &self.timezone {
            Some(name) => TimeZone::get(name),
            None => TimeZone::try_system(),
        };
        zone.unwrap_or(TimeZone::UTC)
    }

    /// When it first runs, if it starts at `now`.
    pub fn first_run(&self, now: Millis) -> Option<Millis> {
        self.rule.first_run(now, &self.zone())
    }

    pub fn has_same_times(&self, other: &Self) -> bool {
        // An interval does not depend on the zone.
        let follows_zone = matches!(self.rule, Rule::Cron(_));
        self.rule == other.rule && (!follows_zone || self.timezone == other.timezone)
    }

    /// Decides on the run that was due at `due_at`. The gateway has been running since `up_since`.
    pub fn advance(&self, due_at: Millis, now: Millis, up_since: Millis) -> Advance {
        let Passed {
            count,
            latest,
            next_at,
        } = self.passed(due_at, now);
        let grace = match next_at {
            Some(next_at) if latest < up_since => GRACE.min(next_at.since(latest) / GRACE_DIVISOR),
            _ => GRACE,
        };
        if now.since(latest) <= grace {
            return Advance {
                run: Some(latest),
                due: count,
                missed: count - 1,
                next_at,
            };
        }
        Advance {
            run: (!self.skips_missed).then_some(due_at),
            due: count,
            missed: count,
            next_at,
        }
    }

    fn passed(&self, due_at: Millis, now: Millis) -> Passed {
        let mut passed = Passed {
            count: 1,
            latest: due_at,
            next_at: None,
        };
        match &self.rule {
            Rule::Once(_) => {}
            Rule::Every(interval) => {
                let more = now.since(due_at).div_duration_f64(*interval) as u32;
                passed.count = more.saturating_add(1);
                passed.latest = due_at + interval.saturating_mul(more);
                passed.next_at = Some(passed.latest + *interval);
            }
            Rule::Cron(line) => {
                let Ok(cron) = Cron::parse(line) else {
                    return passed;
                };
                let zone = self.zone();
                let later = cron.times_after(due_at, &zone).take(MAX_COUNTED);
                passed.count += later.take_while(|time| *time <= now).count() as u32;
                if passed.count > 1 {
                    passed.latest = cron.latest(now, &zone).unwrap_or(due_at);
                }
                passed.next_at = cron.times_after(now, &zone).next();
            }
        }
        passed
    }
}
