//! Sends one row whose turn has come, and stores what came of it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use lanegate_core::{InboxId, Receipt, Route, SendError, SendKind};
use lanegate_pipeline::Services;
use lanegate_store::{
    Attempt, Chat, ChatMove, Commit, Extras, Hint, Instead, Intake, OutboxRow, Part, PostKind,
    PromptPart, Send, StoreError, TryFirst, persistently,
};
use lanegate_util::{Millis, fail_point, panic_text};
use tokio::time::timeout;

use super::attempt::attempt;
use super::reach::{Evidence, Reach};
use super::retry::{classify, expecting_report, look_behind};
use crate::accounts::AccountEntry;
use crate::shared::Shared;

const SEND_TIMEOUT: Duration = Duration::from_secs(60);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(300);

/// The result of one attempt, and what was known about the platform before it.
pub(super) struct Tried {
    result: Result<Receipt, SendError>,
    evidence: Evidence,
}

/// What an attempt means for the rest of its chat.
pub(super) struct Settled {
    pub(super) is_sent: bool,
    /// It was only looked at again, which needs no request.
    pub(super) is_still_waiting: bool,
    /// Set if a later row is to be tried, before this one is tried again.
    pub(super) look_behind: Option<TryFirst>,
}

impl Tried {
    pub(super) fn rejected(reason: String) -> Self {
        Self {
            result: Err(SendError::Rejected(reason)),
            evidence: Evidence::Unknown,
        }
    }

    pub(super) fn panicked(panic: &(dyn std::any::Any + std::marker::Send)) -> Self {
        Self::rejected(format!("the adapter panicked: {}", panic_text(panic)))
    }
}

/// Makes one attempt.
pub(super) async fn send(shared: &Shared, entry: &AccountEntry, row: &OutboxRow) -> Tried {
    let from_sends = entry.state.reach.lock().evidence_for(row.route.chat_id());
    let evidence = match from_sends {
        Evidence::Working => Evidence::Working,
        _ if shared.accounts.is_degraded(row.route.account()) => Evidence::Disconnected,
        other => other,
    };
    let deadline = if is_file(row) {
        UPLOAD_TIMEOUT
    } else {
        SEND_TIMEOUT
    };
    fail_point("before_send");
    let attempt = AssertUnwindSafe(attempt(&*entry.adapter, &shared.store, row)).catch_unwind();
    let result = match timeout(deadline, attempt).await {
        Ok(Ok(result)) => result,
        Ok(Err(panic)) => Tried::panicked(&*panic).result,
        Err(_) => Err(SendError::Unconfirmed(
            "the platform did not answer".to_owned(),
        )),
    };
    fail_point("after_send");
    note_result(&mut entry.state.reach.lock(), row, &result);
    Tried { result, evidence }
}

fn note_result(reach: &mut Reach, row: &OutboxRow, result: &Result<Receipt, SendError>) {
    // These use other methods than a new message does, or need no request at all.
    let opens_thread = matches!(&row.extras.handoff, Some(part) if part.kind == PostKind::Thread);
    let proves_nothing = row.extras.is_growing
        || opens_thread
        || matches!(row.extras.instead, Some(Instead::Delete | Instead::Amend));
    match result {
        Ok(_) if proves_nothing => {}
        Err(SendError::MustWait(_)) => {}
        Ok(_) => reach.note_confirmed(),
        Err(error) => reach.note_failure(row.route.chat_id(), error),
    }
    if row.unconfirmed > 0 {
        reach.note_repeat_ended(matches!(result, Err(SendError::Unconfirmed(_))));
    }
}

/// Stores the result of an attempt, and does what follows from it.
pub(super) async fn settle(
    shared: &Shared,
    row: &OutboxRow,
    tried: Tried,
) -> Result<Settled, StoreError> {
    let Tried { result, evidence } = tried;
    let services = shared.services();
    let secrets = &services.settings.secrets;
    let now = Millis::now();
    let mut attempt = classify(row, &result, evidence, now, secrets);
    let entry = shared.accounts.get(row.route.account());
    if entry.is_some_and(|entry| entry.adapter.reports_delivery()) {
        attempt = expecting_report(row, attempt, now);
    }
    if let Some(part) = own_prompt(shared, row) {
        match attempt {
            Attempt::Sent { .. } | Attempt::Accepted { .. } => services.prompts.note_sent(part),
            Attempt::Failed { .. } => services.prompts.note_undelivered(part),
            Attempt::Retry { .. } | Attempt::Wait { .. } => {}
        }
    }
    report(&services, row, &attempt);
    if let Attempt::Retry { not_before, .. } = attempt {
        let chat = Chat::from(&row.route);
        shared.accounts.cooldowns.insert(chat, not_before);
    }
    // The next row waits for this receipt, so that a crash can repeat one row at most.
    record(shared, row, &attempt).await?;
    fail_point("after_receipt");

    if matches!(attempt, Attempt::Failed { .. }) && is_file(row) {
        notify_of_unsent_file(shared, row).await?;
    }
    if let Err(SendError::ChatMoved(new_id)) = &result {
        follow_move(shared, row, new_id.clone()).await?;
    }
    shared.note_progress(row.inbox_id);
    Ok(Settled {
        is_sent: result.is_ok(),
        is_still_waiting: matches!(attempt, Attempt::Wait { .. }) && row.error.is_some(),
        look_behind: match (&result, &attempt) {
            (Err(failure), Attempt::Retry { .. }) => look_behind(row, failure, evidence),
            _ => None,
        },
    })
}

/// The row's prompt, unless this process is a node. There the prompt may belong to another node,
/// which learns of its delivery from the store.
pub(super) fn own_prompt<'a>(shared: &Shared, row: &'a OutboxRow) -> Option<&'a PromptPart> {
    match shared.accounts.membership() {
        Some(_) => None,
        None => row.extras.prompt.as_ref(),
    }
}

pub(super) fn is_file(row: &OutboxRow) -> bool {
    matches!(row.extras.instead, Some(Instead::File(_)))
}

/// Counts an attempt in the metrics, and logs it if it has failed.
fn report(services: &Services, row: &OutboxRow, attempt: &Attempt) {
    let inbox_id = row.inbox_id.map(InboxId::get);
    let route = &row.route;
    let result = match attempt {
        Attempt::Sent { .. } | Attempt::Accepted { .. } => "sent",
        Attempt::Wait { reason, .. } => {
            if row.error.is_none() {
                tracing::info!(inbox_id, send = row.id, "{route}: {reason}");
            }
            return;
        }
        Attempt::Retry { error, .. } => {
            tracing::warn!(inbox_id, send = row.id, "{route}: will try again: {error}");
            "retry"
        }
        Attempt::Failed { error } => {
            tracing::error!(
                inbox_id,
                send = row.id,
                "{route}: not delivered, see `lanegate outbox`: {error}"
            );
            "failed"
        }
    };
    services
        .metrics()
        .send_tried(route.account().platform(), result);
}

/// Stores the result of an attempt.
async fn record(shared: &Shared, row: &OutboxRow, attempt: &Attempt) -> Result<(), StoreError> {
    let write = persistently(|| shared.patient_store.record_attempt(row, attempt.clone()));
    if shared.accounts.membership().is_some() && row.extras.prompt.is_some() {
        let _before_any_answer = shared.prompt_receipts.read().await;
        write.await?;
        shared.store.hint(Hint::Inbox);
    } else {
        write.await?;
    }
    Ok(())
}

/// Sends the text of a file's row, which says that the file could not be sent. The row itself stays
/// in the outbox.
pub(super) async fn notify_of_unsent_file(
    shared: &Shared,
    row: &OutboxRow,
) -> Result<(), StoreError> {
    let mut parts = Vec::new();
    if !row.text.trim().is_empty() {
        parts.push(Part {
            text: row.text.clone(),
            extras: Extras {
                instead: None,
                ..row.extras.clone()
            },
            content: None,
        });
    }
    let notice = Send {
        inbox_id: row.inbox_id,
        ..Send::new(row.route.clone(), SendKind::Error, parts)
    };
    let commit = Commit {
        sends: vec![notice],
        ..Commit::default()
    };
    shared.store.commit_persistently(Arc::new(commit)).await?;
    Ok(())
}

/// Records that the row's chat has a new id, and wakes the worker for that id.
async fn follow_move(shared: &Shared, row: &OutboxRow, new_id: String) -> Result<(), StoreError> {
    let services = shared.services();
    let account = row.route.account();
    let moved = ChatMove {
        account: account.clone(),
        old_id: row.route.chat_id().to_owned(),
        new_id,
    };
    let intake = Intake {
        moves: vec![moved.clone()],
        ..Intake::new(account.clone())
    };
    services.store.accept(intake).await?;
    services.moves.note(&moved);
    services.post.wake(&Route::new(moved.account, moved.new_id));
    Ok(())
}
