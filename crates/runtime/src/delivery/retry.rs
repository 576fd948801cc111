//! Decides whether and when a send is tried again. No other layer retries sends.

use std::time::Duration;

use lanegate_core::{Receipt, SendError};
use lanegate_store::{Attempt, OutboxRow};
use lanegate_util::{Millis, Secrets, excerpt};

use crate::backoff;

const LEAST_COOLDOWN: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);
/// Even an old row gets this many attempts, since it may have waited while the gateway was down.
const LEAST_ATTEMPTS: u32 = 10;

pub(super) fn classify(
    row: &OutboxRow,
    result: &Result<Receipt, SendError>,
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
    let backoff = backoff::delay_after(row.attempts, MAX_DELAY);
    let wait = match failure {
        _ if now.since(row.queued_at) > GIVE_UP_AFTER && row.attempts >= LEAST_ATTEMPTS => None,
        SendError::RetryAfter(wait) => Some((*wait).max(LEAST_COOLDOWN)),
        SendError::ChatMoved(_) if row.attempts == 0 => Some(Duration::ZERO),
        SendError::NotSent(_) | SendError::ChatMoved(_) => Some(backoff),
        // It is tried only once more, because each attempt could deliver another copy.
        SendError::Unconfirmed(_) if row.unconfirmed == 0 => Some(backoff),
        _ => None,
    };
    let error = excerpt(&secrets.redact(&failure.to_string()), 300);
    match wait {
        Some(wait) => Attempt::Retry {
            not_before: now + wait,
            error,
            unconfirmed: matches!(failure, SendError::Unconfirmed(_)),
        },
        None => Attempt::Failed { error },
    }
}

#[cfg(test)]
mod tests {
    use lanegate_core::{Platform, Route, SendKind};
    use lanegate_store::DeliveryState;

    use super::*;

    /// How long a row waits after `failure`, or `None` if it has failed for good.
    fn wait(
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
            not_before: Millis(0),
            settled_at: None,
            receipt: None,
            error: None,
            inbox_id: None,
            cause: None,
            is_draft: false,
            revision: 0,
            extras: Default::default(),
        };
        let now = Millis(0) + age;
        match classify(&row, &Err(failure), now, &Secrets::default()) {
            Attempt::Retry { not_before, .. } => Some(not_before.since(now)),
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
    fn what_may_have_arrived_is_sent_once_more() {
        let silence = || SendError::Unconfirmed("timed out".into());
        assert!(wait(silence(), 5, 0, Duration::ZERO).is_some());
        assert_eq!(wait(silence(), 1, 1, Duration::ZERO), None);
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
