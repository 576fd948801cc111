//! Returns a conversation to the agent.

use lanegate_core::SendKind;
use lanegate_hooks::HookContext;
use lanegate_outbox::Outgoing;
use lanegate_settings::Notice;
use lanegate_store::{Actor, Handoff, PostKind, StoreError};

use crate::Desk;

impl Desk<'_> {
    /// Closes a hand-off, and tells both sides. Returns false if it was closed already.
    pub async fn close(
        &self,
        cx: &HookContext,
        handoff: &Handoff,
        by: Actor,
    ) -> Result<bool, StoreError> {
        let returned = self
            .notices()
            .say(Notice::StaffReturned, &[("id", &handoff.id)]);
        let outgoing = vec![
            Outgoing::new(
                SendKind::Notice,
                self.notices().say(Notice::HandoffEnded, &[]),
            ),
            self.to_staff(handoff, PostKind::Note, returned),
        ];
        let sends = self.prepare(cx, handoff, outgoing).await;
        let was_open = self
            .store()
            .close_handoff(handoff.clone(), by, sends)
            .await?;
        self.wake(handoff);
        Ok(was_open)
    }
}
