//! Rate and latency over the last half hour, so that a dashboard has plots from the moment that
//! interval opens.

use std::collections::VecDeque;
use std::time::Duration;

use lanegate_core::Outcome;
use lanegate_util::Millis;
use serde::Serialize;

/// The length of one [`Interval`].
pub const SLOT: Duration = Duration::from_secs(5);
const SLOTS: usize = 360;
const MAX_SAMPLES: usize = 50_000;

/// The messages that ended in one slot of time. A slot in which none ended has no interval.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Interval {
    pub from: Millis,
    pub messages: u32,
    pub failed: u32,
    /// The median time of the messages that the agent answered.
    pub p50_ms: Option<f32>,
    pub p95_ms: Option<f32>,
}

#[derive(Default)]
pub(crate) struct Timeline {
    intervals: VecDeque<Interval>,
    /// The times of the last interval's answered messages, in milliseconds.
    samples: Vec<f32>,
}

impl Timeline {
    pub(crate) fn add(&mut self, now: Millis, outcome: Outcome, took: Duration) {
        let from = Millis(now.0 - now.0.rem_euclid(SLOT.as_millis() as i64));
        if self.intervals.back().is_none_or(|last| last.from != from) {
            self.update_percentiles();
            self.samples.clear();
            // The clock may have been set back.
            self.intervals.retain(|interval| interval.from < from);
            self.intervals
                .drain(..self.intervals.len().saturating_sub(SLOTS - 1));
            self.intervals.push_back(Interval {
                from,
                ..Interval::default()
            });
        }
        if let Some(last) = self.intervals.back_mut() {
            last.messages += 1;
            last.failed += u32::from(outcome == Outcome::Failed);
        }
        if outcome == Outcome::Replied && self.samples.len() < MAX_SAMPLES {
            self.samples.push(took.as_micros() as f32 / 1000.0);
        }
    }

    pub(crate) fn until(&mut self, now: Millis) -> Vec<Interval> {
        self.update_percentiles();
        self.intervals
            .iter()
            .filter(|interval| now.since(interval.from) < SLOT * SLOTS as u32)
            .cloned()
            .collect()
    }

    fn update_percentiles(&mut self) {
        if let Some(last) = self.intervals.back_mut() {
            last.p50_ms = percentile(&mut self.samples, 50);
            last.p95_ms = percentile(&mut self.samples, 95);
        }
    }
}

/// Returns `None` if there are no samples. It reorders them.
fn percentile(samples: &mut [f32], percent: usize) -> Option<f32> {
    let rank = (samples.len() * percent).div_ceil(100).checked_sub(1)?;
    let (_, sample, _) = samples.select_nth_unstable_by(rank, f32::total_cmp);
    Some(*sample)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_slot_has_its_own_percentiles_and_old_ones_go() {
        let mut timeline = Timeline::default();
        for ms in 1..=100 {
            timeline.add(Millis(4999), Outcome::Replied, Duration::from_millis(ms));
        }
        timeline.add(Millis(5000), Outcome::Failed, Duration::from_secs(9));
        let busy = Interval {
            from: Millis(0),
            messages: 100,
            failed: 0,
            p50_ms: Some(50.0),
            p95_ms: Some(95.0),
        };
        let failing = Interval {
            from: Millis(5000),
            messages: 1,
            failed: 1,
            ..Interval::default()
        };
        assert_eq!(timeline.until(Millis(6000)), [busy, failing.clone()]);
        assert_eq!(timeline.until(Millis(1_800_000)), [failing]);

        for slot in 0..1000 {
            timeline.add(Millis(slot * 5000), Outcome::Command, Duration::ZERO);
        }
        assert_eq!(timeline.intervals.len(), SLOTS);
    }
}
