//! Decides whether and when a send is tried again. No other layer retries sends.

use std::time::Duration;

use lanegate_core::{Receipt, SendError, SendKind};
use lanegate_store::{Attempt, OutboxRow, TryFirst};
use lanegate_util::{Millis, Secrets, excerpt};

use super::reach::Evidence;
use crate::backoff;

const LEAST_COOLDOWN: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(60);
/// Each attempt at an event that has been set aside holds up the others, so those become rare.
const MAX_DELAY_SET_ASIDE: Duration = Duration::from_secs(3600);
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);
/// Even an old row gets this many attempts, since it may have waited while the gateway was down.
const LEAST_ATTEMPTS: u32 = 10;
/// How many copies a message may make while other sends work, and how many otherwise.
const MAX_UNCONFIRMED_ALONE: u32 = 3;
const MAX_UNCONFIRMED: u32 = 12;
const MAX_UNCONFIRMED_DISCONNECTED: u32 = 40;
/// After this many failures, the row behind a chat's message or a webhook's event is tried.
const UNCONFIRMED_TO_LOOK_BEHIND: u32 = 4;
const FAILURES_TO_LOOK_BEHIND: u32 = 3;
/// After this many failures, the events right behind probably fail for the same reason.
const FAILURES_TO_TRY_NEWEST: u32 = 6;

/// How long a send may wait for someone in its chat to act.
const MAX_WAIT: Duration = Duration::from_hours(30 * 24);
/// Meanwhile it is tried again at growing intervals, in case its release has been missed.
const WAITING_GAPS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_hours(1));
/// How long an unconfirmed send waits for the platform's report, before it risks a copy.
const REPORT_WAIT: Duration = Duration::from_secs(30);

/// Adjusts a result for a platform that reports later on each send.
pub(super) fn expecting_report(row: &OutboxRow, attempt: Attempt, now: Millis) -> Attempt {
    match attempt {
        Attempt::Sent {
            receipt: Some(receipt),
        } if !row.is_draft && row.receipt.as_ref() != Some(&receipt) => {
            Attempt::Accepted { receipt }
        }
        Attempt::Retry {
            not_before,
            error,
            unconfirmed: true,
        } => Attempt::Retry {
            not_before: not_before.max(now + REPORT_WAIT),
            error,
            unconfirmed: true,
        },
        other => other,
    }
}

pub(super) fn classify(
    row: &OutboxRow,
    result: &Result<Receipt, SendError>,
    evidence: Evidence,
    now: Millis,
    secrets: &Secrets,
) -> Attempt {
    let failure = match result {
        Ok(receipt) => {
            return Attempt::Sent {
                receipt: receipt.message_id().map(str::to_owned),
            };
        }
        Err(failure) => failure,
    };
    let error = excerpt(&secrets.redact(&failure.to_string()), 300);
    let age = now.since(row.queued_at);
    if let SendError::MustWait(_) = failure {
        if age > MAX_WAIT {
            let error = format!("it has waited for 30 days: {error}");
            return Attempt::Failed { error };
        }
        let (least, most) = WAITING_GAPS;
        return Attempt::Wait {
            until: now + age.clamp(least, most),
            reason: error,
        };
    }
    let max_delay = if row.extras.is_set_aside {
        MAX_DELAY_SET_ASIDE
    } else {
        MAX_DELAY
    };
    let backoff = backoff::delay_after(row.attempts, max_delay);
    let wait = match failure {
        _ if age > GIVE_UP_AFTER && row.attempts >= LEAST_ATTEMPTS => None,
        SendError::RetryAfter(wait) => Some((*wait).max(LEAST_COOLDOWN)),
        SendError::ChatMoved(_) if row.attempts == 0 => Some(Duration::ZERO),
        SendError::NotSent(_) | SendError::ChatMoved(_) => Some(backoff),
        SendError::Unconfirmed(_) if may_risk_a_copy(row.unconfirmed + 1, evidence) => {
            Some(backoff)
        }
        _ => None,
    };
    match wait {
        Some(wait) => Attempt::Retry {
            not_before: now + wait,
            error,
            unconfirmed: matches!(failure, SendError::Unconfirmed(_)),
        },
        None => Attempt::Failed { error },
    }
}

fn may_risk_a_copy(unconfirmed: u32, evidence: Evidence) -> bool {
    match evidence {
        Evidence::Working => unconfirmed < MAX_UNCONFIRMED_ALONE,
        Evidence::OthersFail | Evidence::Unknown => unconfirmed < MAX_UNCONFIRMED,
        Evidence::Disconnected => unconfirmed < MAX_UNCONFIRMED_DISCONNECTED,
    }
}

/// Whether a row that has just failed again should let one later row of its chat go ahead, and
/// which. If that one arrives, the fault lies with this row and not with the receiver.
pub(super) fn look_behind(
    row: &OutboxRow,
    failure: &SendError,
    evidence: Evidence,
) -> Option<TryFirst> {
    let failures = row.attempts + 1;
    match failure {
        SendError::NotSent(_) if row.kind == SendKind::Webhook && !row.extras.is_set_aside => {
            match failures {
                ..FAILURES_TO_LOOK_BEHIND => None,
                FAILURES_TO_TRY_NEWEST.. => Some(TryFirst::Newest),
                _ => Some(TryFirst::Oldest),
            }
        }
        SendError::Unconfirmed(_)
            if evidence == Evidence::Unknown
                && row.unconfirmed + 1 >= UNCONFIRMED_TO_LOOK_BEHIND =>
        {
            Some(TryFirst::Oldest)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use lanegate_core::{Platform, Route};
    use lanegate_store::DeliveryState;

    use super::*;

    /// How long a row waits after `failure`, or `None` if it has failed for good.
    fn wait(
        failure: SendError,
        attempts: u32,
        unconfirmed: u32,
        age: Duration,
    ) -> Option<Duration> {
        wait_given(Evidence::Unknown, failure, attempts, unconfirmed, age)
    }

    fn wait_given(
        evidence: Evidence,
        failure: SendError,
        attempts: u32,
        unconfirmed: u32,
        age: Duration,
    ) -> Option<Duration> {
        let row = OutboxRow {
            id: 1,
            route: Route::new(Platform::TELEGRAM, "7"),
            kind: SendKind::Reply,
            state: DeliveryState::Pending,
            text: "hi".into(),
            attempts,
            unconfirmed,
            queued_at: Millis(0),
            first_queued_at: Millis(0),
            not_before: Millis(0),
            settled_at: None,
            receipt: None,
            error: None,
            inbox_id: None,
            cause: None,
            is_draft: false,
            revision: 0,
            extras: Default::default(),
            progress: None,
        };
        let now = Millis(0) + age;
        match classify(&row, &Err(failure), evidence, now, &Secrets::default()) {
            Attempt::Retry { not_before, .. } => Some(not_before.since(now)),
            Attempt::Wait { until, .. } => Some(until.since(now)),
            _ => None,
        }
    }

    #[test]
    fn what_was_never_sent_is_retried_for_a_day_with_a_capped_delay() {
        let down = || SendError::NotSent("down".into());
        assert!(wait(down(), 0, 0, Duration::ZERO).unwrap() < Duration::from_secs(1));
        let late = wait(down(), 1000, 0, GIVE_UP_AFTER).unwrap();
        assert!((45..=75).contains(&late.as_secs()), "{late:?}");
        assert_eq!(wait(down(), 1000, 0, GIVE_UP_AFTER * 2), None);
        assert!(wait(down(), 0, 0, GIVE_UP_AFTER * 2).is_some());
    }

    #[test]
    fn what_may_have_arrived_is_repeated_for_longer_the_more_it_looks_like_an_outage() {
        let is_last_attempt = |evidence, attempt: u32| {
            let silence = SendError::Unconfirmed("timed out".into());
            wait_given(evidence, silence, attempt - 1, attempt - 1, Duration::ZERO).is_none()
        };
        for (evidence, last) in [
            (Evidence::Working, Some(3)),
            (Evidence::Unknown, Some(12)),
            (Evidence::OthersFail, Some(12)),
            (Evidence::Disconnected, Some(40)),
        ] {
            let found = (1..100).find(|&attempt| is_last_attempt(evidence, attempt));
            assert_eq!(found, last, "{evidence:?}");
        }
    }

    #[test]
    fn what_waits_for_a_person_is_looked_at_less_and_less_often_for_thirty_days() {
        let at_age = |age| wait(SendError::MustWait("closed".into()), 0, 0, age);
        assert_eq!(at_age(Duration::ZERO), Some(Duration::from_secs(5)));
        assert_eq!(at_age(MAX_WAIT), Some(Duration::from_hours(1)));
        assert_eq!(at_age(MAX_WAIT + Duration::from_secs(1)), None);
    }

    #[test]
    fn a_rate_limit_is_waited_out_and_a_rejection_is_final() {
        let long = Duration::from_secs(1000);
        assert_eq!(
            wait(SendError::RetryAfter(long), 0, 0, Duration::ZERO),
            Some(long)
        );
        assert_eq!(
            wait(SendError::Rejected("blocked".into()), 0, 0, Duration::ZERO),
            None
        );
    }
}
