//! Tells staff of people who wait, and of answers that have not arrived.

use std::time::Duration;

use lanegate_hooks::HookContext;
use lanegate_settings::Notice;
use lanegate_store::{Handoff, LateReply, PostKind, StoreError};
use lanegate_util::{Millis, excerpt};

use crate::{Desk, name_of};

const BATCH: u32 = 50;
const LONGEST_GAP: Duration = Duration::from_hours(24);
const MAX_REASON_CHARS: usize = 200;

impl Desk<'_> {
    /// Sends the reminders and notices that are due. Any node may call it at any time.
    pub async fn follow_up(&self) -> Result<(), StoreError> {
        for (handoff, due_at) in self.store().due_handoffs(BATCH).await? {
            self.remind(&handoff, due_at).await?;
        }
        for late in self.store().late_replies(BATCH).await? {
            self.report(late).await?;
        }
        Ok(())
    }

    async fn remind(&self, handoff: &Handoff, due_at: Millis) -> Result<(), StoreError> {
        let now = Millis::now();
        let waited = now.since(handoff.waits_from.unwrap_or(now));
        let mut next_at = Millis::FOREVER;
        let mut outgoing = Vec::new();
        if let Some(first_gap) = self.settings.remind_after {
            // The gaps double, so that a night does not fill the chat.
            next_at = now + waited.min(LONGEST_GAP).max(first_gap);
            let time = humantime::format_duration(rounded(waited));
            let words = self.notices().say(
                Notice::StaffReminder,
                &[
                    ("id", &handoff.id),
                    ("name", &name_of(&handoff.source)),
                    ("time", &time),
                ],
            );
            outgoing.push(self.to_staff(handoff, PostKind::Note, self.with_ping(words)));
        }
        let cx = HookContext::without_message(handoff.source.profile());
        let sends = self.prepare(&cx, handoff, outgoing).await;
        self.store()
            .remind_staff(handoff.id.clone(), due_at, next_at, sends)
            .await?;
        self.wake(handoff);
        Ok(())
    }

    async fn report(&self, late: LateReply) -> Result<(), StoreError> {
        let handoff = &late.handoff;
        let notice = if late.is_given_up {
            Notice::StaffUndelivered
        } else {
            Notice::StaffLate
        };
        let reason = excerpt(&late.error, MAX_REASON_CHARS);
        let words = self
            .notices()
            .say(notice, &[("id", &handoff.id), ("reason", &reason)]);
        let outgoing = vec![self.to_staff(handoff, PostKind::Note, words)];
        let cx = HookContext::without_message(handoff.source.profile());
        let sends = self.prepare(&cx, handoff, outgoing).await;
        self.store().tell_late_reply(late.key, sends).await?;
        self.wake(handoff);
        Ok(())
    }
}

fn rounded(wait: Duration) -> Duration {
    match wait.as_secs() {
        seconds @ ..60 => Duration::from_secs(seconds),
        seconds => Duration::from_mins(seconds / 60),
    }
}
