//! The rate and the latency of messages over time, for the overview's plots.

use std::time::Duration;

use lanegate_core::Outcome;
use lanegate_store::Ended;
use lanegate_util::Millis;
use serde::Serialize;

/// The length of one [`Interval`].
pub(super) const SLOT: Duration = Duration::from_secs(10);

/// The messages that ended in one slot of time. A slot in which none ended has no interval.
#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Interval {
    from: Millis,
    messages: usize,
    failed: usize,
    /// The median time of the messages that the agent answered.
    p50_ms: Option<i64>,
    p95_ms: Option<i64>,
}

/// `messages` must be in the order in which they ended.
pub(super) fn intervals(messages: &[Ended]) -> Vec<Interval> {
    let slots = messages.chunk_by(|a, b| slot_of(a) == slot_of(b));
    slots.filter_map(interval).collect()
}

pub(super) fn median_ms(messages: &[Ended]) -> Option<i64> {
    percentile(&answer_times(messages), 50)
}

fn slot_of(message: &Ended) -> Millis {
    let Millis(at) = message.finished_at;
    Millis(at - at.rem_euclid(SLOT.as_millis() as i64))
}

fn interval(messages: &[Ended]) -> Option<Interval> {
    let times = answer_times(messages);
    let failed = messages
        .iter()
        .filter(|message| message.outcome == Outcome::Failed);
    Some(Interval {
        from: slot_of(messages.first()?),
        messages: messages.len(),
        failed: failed.count(),
        p50_ms: percentile(&times, 50),
        p95_ms: percentile(&times, 95),
    })
}

/// In milliseconds, shortest first.
fn answer_times(messages: &[Ended]) -> Vec<i64> {
    let mut times: Vec<_> = messages
        .iter()
        .filter(|message| message.outcome == Outcome::Replied)
        .map(|message| (message.finished_at.0 - message.accepted_at.0).max(0))
        .collect();
    times.sort_unstable();
    times
}

fn percentile(sorted: &[i64], percent: usize) -> Option<i64> {
    let rank = (sorted.len() * percent).div_ceil(100).checked_sub(1)?;
    sorted.get(rank).copied()
}

#[cfg(test)]
mod tests {
    use lanegate_core::InboxId;

    use super::*;

    fn ended(outcome: Outcome, at: i64, took: i64) -> Ended {
        Ended {
            id: InboxId::new(1),
            profile: "default".to_owned(),
            outcome,
            accepted_at: Millis(at - took),
            finished_at: Millis(at),
        }
    }

    #[test]
    fn each_slot_has_its_own_percentiles_of_answered_messages() {
        let mut messages: Vec<_> = (1..=100)
            .rev()
            .map(|took| ended(Outcome::Replied, 9999, took))
            .collect();
        messages.push(ended(Outcome::Failed, 10_000, 9000));
        let busy = Interval {
            from: Millis(0),
            messages: 100,
            failed: 0,
            p50_ms: Some(50),
            p95_ms: Some(95),
        };
        let failing = Interval {
            from: Millis(10_000),
            messages: 1,
            failed: 1,
            p50_ms: None,
            p95_ms: None,
        };
        assert_eq!(intervals(&messages), [busy, failing]);
    }
}
