//! Who may answer a prompt, and how the audit log records an approval.

use lanegate_core::{ChatType, HTTP_PLATFORM, InputKind, SessionSource};
use lanegate_settings::Grant;
use lanegate_store::{Actor, AuditEntry, Person};
use lanegate_util::excerpt;

use crate::prompts::Prompt;
use crate::{Approvers, Services};

const MAX_DETAIL_CHARS: usize = 1000;

/// The rule for the approvals of a prompt's turn.
pub(crate) fn approvers_of(services: &Services, prompt: &Prompt) -> Approvers {
    services
        .settings
        .profile(prompt.asker.source().profile())
        .approvers
}

/// An admin may answer any approval. A question is only for the person whose message began the
/// turn, unless there is no such person, as with an alert.
pub(crate) fn is_open_to_admins(prompt: &Prompt) -> bool {
    prompt.kind == InputKind::Approval
        || prompt.asker.source().user_id().is_none()
        || prompt.asker.alert().is_some()
}

/// Whether a sender may deny an approval, or answer a question.
pub(crate) fn may_answer(prompt: &Prompt, sender: &SessionSource, grant: Option<Grant>) -> bool {
    prompt.is_requester(sender) || (grant == Some(Grant::Admins) && is_open_to_admins(prompt))
}

pub(crate) fn may_approve(
    services: &Services,
    prompt: &Prompt,
    sender: &SessionSource,
    grant: Option<Grant>,
) -> bool {
    let is_other_asker = sender.user_id().is_some_and(|id| {
        prompt
            .state
            .lock()
            .other_askers
            .iter()
            .any(|asker| asker == id)
    });
    if prompt.is_requester(sender) {
        services
            .access()
            .may_approve(sender, grant, approvers_of(services, prompt))
    } else {
        grant == Some(Grant::Admins) && !is_other_asker
    }
}

/// Whether `requester` is alone in a DM, and may not approve their own call. Over HTTP, several
/// users can share a chat.
pub(crate) fn is_alone_in_vain(
    services: &Services,
    requester: &SessionSource,
    approvers: Approvers,
) -> bool {
    let is_alone =
        requester.chat_type() == ChatType::Dm && requester.platform().as_str() != HTTP_PLATFORM;
    is_alone
        && match approvers {
            Approvers::Requester => false,
            Approvers::Admins => !services.access().is_admin(requester),
            Approvers::Others => true,
        }
}

pub(crate) fn audit_entry(
    is_approved: bool,
    by: &Actor,
    requester: &SessionSource,
    detail: String,
) -> AuditEntry {
    let action = if is_approved {
        "approval_granted"
    } else {
        "approval_denied"
    };
    AuditEntry::new(
        action,
        by,
        Person::of(requester),
        excerpt(&detail, MAX_DETAIL_CHARS),
    )
}
