//! What an account's recent sends show: whether its platform is down, or only one message fails.
//!
//! Repeating an unconfirmed send may deliver a copy. So while nothing is confirmed, the account
//! makes one such repeat at a time, as a *probe*, and the gaps between probes grow.

use std::time::Duration;

use lanegate_core::SendError;
use tokio::time::Instant;

const FIRST_PROBE_GAP: Duration = Duration::from_secs(1);
const MAX_PROBE_GAP: Duration = Duration::from_secs(300);
const AWAITED_PROBE_GAP: Duration = Duration::from_secs(15);
const PROBE_GAP_FACTOR: u32 = 4;
/// For this long after another chat's send has failed, no message is blamed for its own failure.
const DOUBT: Duration = Duration::from_secs(60);
/// After this long without an attempt, failures say nothing about the present.
const STALE_AFTER: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Reach {
    /// Whether the latest attempt that showed anything was confirmed.
    is_working: bool,
    /// Set from a failure until the next confirmed send.
    silence: Option<Silence>,
    /// The latest failure, and the latest one in a different chat.
    failures: [Option<Failure>; 2],
}

struct Silence {
    since: Instant,
    next_probe: Instant,
    /// The gap after the next probe.
    gap: Duration,
}

struct Failure {
    chat_id: String,
    at: Instant,
}

/// What was known about the platform when a send was tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    /// Another send has been confirmed since the last failure, and no other chat's sends fail.
    Working,
    /// Sends to other chats fail too.
    OthersFail,
    /// The account is not receiving either.
    Disconnected,
    /// No other send has been tried.
    Unknown,
}

impl Reach {
    /// Whether an unconfirmed send may be repeated now.
    pub(super) fn may_repeat(&self) -> bool {
        self.silence
            .as_ref()
            .is_none_or(|silence| silence.next_probe <= Instant::now())
    }

    /// Like [`may_repeat`](Self::may_repeat), but during a silence it keeps other repeats back.
    pub(super) fn claim_repeat(&mut self) -> bool {
        let may_repeat = self.may_repeat();
        if may_repeat && let Some(silence) = &mut self.silence {
            // The probe's result brings this forward.
            silence.next_probe = Instant::now() + MAX_PROBE_GAP;
        }
        may_repeat
    }

    pub(super) fn evidence_for(&self, chat_id: &str) -> Evidence {
        let mut failures = self.failures.iter().flatten();
        if failures.any(|failure| failure.chat_id != chat_id && failure.at.elapsed() < DOUBT) {
            Evidence::OthersFail
        } else if self.is_working {
            Evidence::Working
        } else {
            Evidence::Unknown
        }
    }

    /// The time of the latest failure, if sends to several chats have failed and none has been
    /// confirmed since.
    pub(crate) fn last_down(&self) -> Option<Instant> {
        let (Some(silence), [Some(latest), Some(other)]) = (&self.silence, &self.failures) else {
            return None;
        };
        (other.at >= silence.since && latest.at.elapsed() < STALE_AFTER).then_some(latest.at)
    }

    pub(super) fn note_confirmed(&mut self) {
        self.is_working = true;
        self.silence = None;
    }

    /// A rejection or a rate limit is the platform's own answer, so it is no sign of an outage.
    pub(super) fn note_failure(&mut self, chat_id: &str, error: &SendError) {
        if !matches!(error, SendError::NotSent(_) | SendError::Unconfirmed(_)) {
            return;
        }
        let now = Instant::now();
        self.is_working = false;
        self.silence.get_or_insert(Silence {
            since: now,
            next_probe: now,
            gap: FIRST_PROBE_GAP,
        });
        let [latest, other] = &mut self.failures;
        let failure = Failure {
            chat_id: chat_id.to_owned(),
            at: now,
        };
        if let Some(earlier) = latest.replace(failure)
            && earlier.chat_id != chat_id
        {
            *other = Some(earlier);
        }
    }

    /// Sets the time of the next probe. The gap grows only if this one may have made a copy.
    pub(super) fn note_repeat_ended(&mut self, is_unconfirmed: bool) {
        let Some(silence) = &mut self.silence else {
            return;
        };
        if is_unconfirmed {
            silence.next_probe = Instant::now() + silence.gap;
            silence.gap = MAX_PROBE_GAP.min(silence.gap * PROBE_GAP_FACTOR);
        } else {
            silence.next_probe = Instant::now() + FIRST_PROBE_GAP;
        }
    }

    /// Brings the next probe forward if a new row waits behind the last failure, because someone is
    /// probably waiting for it. Any other chat's new row is a probe by itself.
    pub(super) fn note_new_row(&mut self, chat_id: &str) {
        if let (Some(silence), [Some(latest), _]) = (&mut self.silence, &self.failures)
            && latest.chat_id == chat_id
        {
            silence.next_probe = silence.next_probe.min(latest.at + AWAITED_PROBE_GAP);
        }
    }

    /// The account receives again, so a probe is worth making now.
    pub(crate) fn note_reconnection(&mut self) {
        if let Some(silence) = &mut self.silence {
            silence.next_probe = Instant::now();
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn time_out(reach: &mut Reach, chat_id: &str) {
        reach.note_failure(chat_id, &SendError::Unconfirmed("timed out".into()));
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_has_one_probe_at_a_time_with_growing_gaps() {
        let mut reach = Reach::default();
        time_out(&mut reach, "a");
        let mut probes = Vec::new();
        for second in 0..1000 {
            if reach.claim_repeat() {
                assert!(!reach.claim_repeat());
                time_out(&mut reach, "a");
                reach.note_repeat_ended(true);
                probes.push(second);
            }
            sleep(Duration::from_secs(1)).await;
        }
        assert_eq!(probes, [0, 1, 5, 21, 85, 341, 641, 941]);

        reach.note_new_row("b");
        assert!(!reach.may_repeat());
        reach.note_new_row("a");
        assert!(reach.claim_repeat() && !reach.may_repeat());
        reach.note_reconnection();
        assert!(reach.claim_repeat() && !reach.claim_repeat());
        reach.note_confirmed();
        assert!(reach.claim_repeat() && reach.claim_repeat());
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_is_blamed_only_while_other_sends_work() {
        let mut reach = Reach::default();
        time_out(&mut reach, "a");
        time_out(&mut reach, "a");
        assert_eq!(reach.evidence_for("a"), Evidence::Unknown);
        assert!(reach.last_down().is_none());
        reach.note_confirmed();
        assert_eq!(reach.evidence_for("a"), Evidence::Working);

        time_out(&mut reach, "b");
        time_out(&mut reach, "a");
        time_out(&mut reach, "a");
        assert!(reach.last_down().is_some());
        reach.note_confirmed();
        assert!(reach.last_down().is_none());
        assert_eq!(reach.evidence_for("a"), Evidence::OthersFail);
        sleep(DOUBT).await;
        assert_eq!(reach.evidence_for("a"), Evidence::Working);
    }
}
