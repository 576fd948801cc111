//! When schedules and reminders fall due. This crate does no I/O, and is not a stable API.
//!
//! A [`Rule`] is a cron line, an interval or one time. A [`Schedule`] adds what to run, and where.

mod calendar;
mod cron;
mod rule;
mod schedule;
#[cfg(test)]
mod tests;

pub use calendar::{latest_at, local_time, time_of_day};
pub use rule::{Rule, RuleError};
pub use schedule::{Advance, Schedule};
