//! What the operator decides outside the chats: approvals, and the end of hand-offs.

use lanegate_core::{HumanInput, InboxId, InputKind, SessionSource};
use lanegate_hooks::HookContext;
use lanegate_store::{Actor, Handoff, StoreError};
use lanegate_util::Millis;

use crate::approvers::audit_entry;
use crate::prompts::{ApprovalScope, Decision, Prompt, Resolution};
use crate::{Approvers, Services, journal};

/// What the chat is told of who has decided.
const DECIDER: &str = "the operator";

/// A tool call that waits for a person.
pub struct WaitingApproval {
    pub inbox_id: InboxId,
    /// Who has asked, and where.
    pub source: SessionSource,
    pub input: HumanInput,
    /// The call exactly as its chat is shown it. `input` has a copy in which parts may be masked.
    pub action: String,
    pub asked_at: Millis,
    /// `None` for one that is only in this process's memory.
    pub deadline: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decided {
    Now,
    /// It has been answered, or has ended in another way.
    TooLate,
    /// Its profile wants a second person, and the operator may be the one who has asked.
    NeedsSecondPerson,
}

impl WaitingApproval {
    /// `None` unless it is an open approval that has been shown, and that no journal has.
    fn in_memory(prompt: &Prompt) -> Option<Self> {
        let is_open = !prompt.resolution.initialized();
        if prompt.is_stored || prompt.kind != InputKind::Approval || !is_open {
            return None;
        }
        Some(Self {
            inbox_id: prompt.asker.inbox_id(),
            source: prompt.asker.source().clone(),
            input: prompt.input.clone(),
            asked_at: prompt.sent_at()?,
            action: prompt.state.lock().action.clone(),
            deadline: None,
        })
    }

    pub fn needs_second_person(&self, services: &Services) -> bool {
        services.settings.profile(self.source.profile()).approvers == Approvers::Others
    }
}

impl Services {
    /// Returns a conversation to the agent. Gives false if it was back already.
    pub async fn hand_back(&self, handoff: Handoff, by: Actor) -> Result<bool, StoreError> {
        // Without [handoff], the agent has been answering anyway, so nobody is told.
        let Some(desk) = self.desk() else {
            return self.store.close_handoff(handoff, by, Vec::new()).await;
        };
        let hook_context = HookContext::without_message(handoff.source.profile());
        desk.close(&hook_context, &handoff, by).await
    }

    /// The approvals that wait, oldest first. Of those in journals, it gives up to `limit`.
    pub async fn waiting_approvals(&self, limit: u32) -> Result<Vec<WaitingApproval>, StoreError> {
        let stored = self
            .store
            .waiting_approvals(self.scope.clone(), None, limit)
            .await?;
        let mut waiting = self.approvals_in_memory();
        waiting.extend(stored.iter().filter_map(journal::waiting_approval));
        waiting.sort_by_key(|approval| approval.asked_at);
        Ok(waiting)
    }

    pub async fn count_waiting_approvals(&self) -> Result<usize, StoreError> {
        let stored = self
            .store
            .count_waiting_approvals(self.scope.clone())
            .await?;
        Ok(stored as usize + self.approvals_in_memory().len())
    }

    /// Approves a call for this one time, or denies it.
    pub async fn decide_approval(
        &self,
        request_id: &str,
        is_approved: bool,
        by: Actor,
    ) -> Result<Decided, StoreError> {
        let Some(approval) = self.waiting_approval(request_id).await? else {
            return Ok(Decided::TooLate);
        };
        if is_approved && approval.needs_second_person(self) {
            return Ok(Decided::NeedsSecondPerson);
        }
        let call = &approval.input.prompt;
        let (resolution, detail) = if is_approved {
            let once = Resolution::Approved(ApprovalScope::Once, by.to_string());
            (once, format!("once: {call}"))
        } else {
            (Resolution::Denied(String::new()), call.clone())
        };
        let entry = audit_entry(is_approved, &by, &approval.source, detail);
        let decision = Decision {
            resolution,
            decider: Some(DECIDER.to_owned()),
        };

        let in_memory = self.prompts.find(request_id);
        let is_first = match in_memory.filter(|prompt| !prompt.is_stored) {
            Some(prompt) => {
                // A call must not run unless the log has its approval.
                self.store.audit(entry).await?;
                prompt.decide(decision)
            }
            None => {
                let json = serde_json::to_string(&decision).unwrap_or_default();
                let id = approval.inbox_id;
                self.store
                    .decide_and_wake(id, request_id.to_owned(), json, entry)
                    .await?
            }
        };
        Ok(if is_first {
            Decided::Now
        } else {
            Decided::TooLate
        })
    }

    async fn waiting_approval(
        &self,
        request_id: &str,
    ) -> Result<Option<WaitingApproval>, StoreError> {
        let in_memory = self.prompts.find(request_id);
        if let Some(approval) = in_memory.and_then(|prompt| WaitingApproval::in_memory(&prompt)) {
            return Ok(Some(approval));
        }
        let wanted = Some(request_id.to_owned());
        let stored = self
            .store
            .waiting_approvals(self.scope.clone(), wanted, 1)
            .await?;
        Ok(stored.first().and_then(journal::waiting_approval))
    }

    fn approvals_in_memory(&self) -> Vec<WaitingApproval> {
        let open = self.prompts.open();
        open.iter()
            .filter_map(|prompt| WaitingApproval::in_memory(prompt))
            .collect()
    }
}
