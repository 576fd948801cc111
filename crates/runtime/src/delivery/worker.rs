//! Sends one chat's rows in order.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use lanegate_core::{InboxId, Pace, Receipt, Route, SendError, SendKind};
use lanegate_pipeline::Services;
use lanegate_store::{
    Attempt, Chat, ChatMove, Commit, Extras, Hint, Instead, Intake, NextSend, OutboxRow, Part,
    Send, StoreError, persistently,
};
use lanegate_util::{Millis, fail_point, panic_text};
use tokio::time::{sleep, timeout};

use super::attempt::attempt;
use super::retry::classify;
use crate::runtime::POLL;
use crate::shared::Shared;

const SEND_TIMEOUT: Duration = Duration::from_secs(60);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(300);
/// How soon a worker whose draft has to wait looks for other rows.
const DRAFT_RECHECK: Duration = Duration::from_millis(250);

/// Sends the chat's rows until none is due soon. A long cooldown needs no task, because the poll
/// starts another worker in time.
pub(super) async fn deliver(shared: &Shared, chat: &Chat) -> Result<(), StoreError> {
    // This comes before the check below, so that the account cannot be released in between.
    let _worker = shared.accounts.count_worker(&chat.account);
    while shared.accounts.holds(&chat.account)
        && let Some(NextSend { row, has_more }) =
            shared.patient_store.next_send(chat.clone()).await?
    {
        let services = shared.services();
        let wait = row.not_before.since(Millis::now());
        if wait > POLL {
            break;
        }
        if !wait.is_zero() {
            sleep(wait).await;
            continue;
        }

        // On a node, the prompt may belong to another node, which learns of its delivery from the
        // store.
        let is_node = shared.accounts.membership().is_some();
        let own_prompt = if is_node {
            None
        } else {
            row.extras.prompt.as_ref()
        };
        if own_prompt
            .is_some_and(|part| !part.is_stored && !services.prompts.is_open(&part.request_id))
        {
            services.store.drop_sends(Some(row.id)).await?;
            shared.note_progress(row.inbox_id);
            continue;
        }
        if let Some(wait) = draft_must_wait(shared, &row) {
            sleep(wait.min(DRAFT_RECHECK)).await;
            continue;
        }

        fail_point("before_send");
        let Some(Tried { result, pace }) = send_catching_panics(shared, &row).await else {
            break;
        };
        fail_point("after_send");
        let attempt = classify(&row, &result, Millis::now(), &services.settings.secrets);
        if let Some(part) = own_prompt {
            match attempt {
                Attempt::Sent { .. } => services.prompts.note_sent(part),
                Attempt::Failed { .. } => services.prompts.note_undelivered(part),
                Attempt::Retry { .. } => {}
            }
        }
        report(&services, &row, &attempt);
        if let Attempt::Retry { not_before, .. } = attempt {
            shared.accounts.cooldowns.insert(chat.clone(), not_before);
        }
        // The next row waits for this receipt, so that a crash can repeat one row at most.
        record(shared, &row, &attempt).await?;
        fail_point("after_receipt");

        if matches!(attempt, Attempt::Failed { .. }) && is_file(&row) {
            notify_of_unsent_file(shared, &row).await?;
        }
        if let Err(SendError::ChatMoved(new_id)) = result {
            follow_move(shared, &row, new_id).await?;
        }
        shared.note_progress(row.inbox_id);
        if !pace.chat().is_zero() {
            sleep(pace.chat()).await;
        }
        // A row that was added meanwhile brings its own wake-up.
        if !has_more && !row.is_draft && matches!(attempt, Attempt::Sent { .. }) {
            break;
        }
    }
    Ok(())
}

/// The result of one attempt, and the pace that the chat must keep after it.
struct Tried {
    result: Result<Receipt, SendError>,
    pace: Pace,
}

impl Tried {
    fn rejected(reason: String) -> Self {
        Self {
            result: Err(SendError::Rejected(reason)),
            pace: Pace::default(),
        }
    }
}

async fn send_catching_panics(shared: &Shared, row: &OutboxRow) -> Option<Tried> {
    match AssertUnwindSafe(send(shared, row)).catch_unwind().await {
        Ok(tried) => tried,
        Err(panic) => {
            let reason = format!("the adapter panicked: {}", panic_text(&*panic));
            Some(Tried::rejected(reason))
        }
    }
}

/// Waits until the account's pace allows a send, and makes one attempt. Returns `None` if the
/// account has left this node meanwhile.
async fn send(shared: &Shared, row: &OutboxRow) -> Option<Tried> {
    let account = row.route.account();
    let Some(entry) = shared.accounts.get(account) else {
        // A reload may have removed it just now, and another node may still serve it.
        if !shared.accounts.holds(account) {
            return None;
        }
        return Some(Tried::rejected(format!("{account} is not in the config")));
    };
    let is_paced = shared.services().settings.policy(account).pace;
    let pace = if is_paced {
        entry.adapter.pace(&row.route)
    } else {
        Pace::default()
    };
    if row.receipt.is_some() {
        let pacer = &entry.state.edit_pacer;
        pacer.take(pace.edits(), pace.edit_burst()).await;
    }
    let _permit = entry.state.sends.acquire().await;
    entry.state.send_pacer.take(pace.account(), 0).await;
    if !shared.accounts.holds(account) {
        return None;
    }
    // A reload may have replaced the adapter during the wait.
    let adapter = shared.accounts.get(account)?.adapter;

    let deadline = if is_file(row) {
        UPLOAD_TIMEOUT
    } else {
        SEND_TIMEOUT
    };
    let result = match timeout(deadline, attempt(&*adapter, &shared.store, row)).await {
        Ok(result) => result,
        Err(_) => Err(SendError::Unconfirmed(
            "the platform did not answer".to_owned(),
        )),
    };
    Some(Tried { result, pace })
}

fn is_file(row: &OutboxRow) -> bool {
    matches!(row.extras.instead, Some(Instead::File(_)))
}

/// Counts an attempt in the metrics, and logs it if it has failed.
fn report(services: &Services, row: &OutboxRow, attempt: &Attempt) {
    let inbox_id = row.inbox_id.map(InboxId::get);
    let route = &row.route;
    let result = match attempt {
        Attempt::Sent { .. } => "sent",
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

/// How long the edit of a draft must wait. It only uses a moment that is free, so that no final
/// answer queues behind drafts.
fn draft_must_wait(shared: &Shared, row: &OutboxRow) -> Option<Duration> {
    if !row.is_draft || row.receipt.is_none() {
        return None;
    }
    let state = shared.accounts.get(row.route.account())?.state;
    let wait = state.edit_pacer.wait().max(state.send_pacer.wait());
    (!wait.is_zero()).then_some(wait)
}

/// Sends the text of a file's row, which says that the file could not be sent. The row itself stays
/// in the outbox.
async fn notify_of_unsent_file(shared: &Shared, row: &OutboxRow) -> Result<(), StoreError> {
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
