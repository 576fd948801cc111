//! Sends one chat's rows in order.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use lanegate_core::{InboxId, Pace, Receipt, SendError, SendKind};
use lanegate_store::{
    Attempt, Chat, ChatMove, Commit, Extras, Hint, Instead, Intake, NextSend, OutboxRow, Part,
    Send, StoreError, persistently,
};
use lanegate_util::{Millis, fail_point, panic_text};
use tokio::time::{sleep, timeout};

use super::attempt::attempt;
use super::retry::judge;
use crate::runtime::POLL;
use crate::shared::Shared;

const SEND_TIMEOUT: Duration = Duration::from_secs(60);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(300);
/// How soon a worker whose draft has to wait looks for other rows.
const DRAFT_RECHECK: Duration = Duration::from_millis(250);

/// Ends when nothing is due soon. A long cooldown costs no task: the poll starts another worker in time.
pub(super) async fn deliver(shared: &Shared, chat: &Chat) -> Result<(), StoreError> {
    while shared.accounts.holds(&chat.account)
        && let Some(NextSend { row, has_more }) =
            shared.patient_store.next_send(chat.clone()).await?
    {
        let services = shared.services();
        match row.not_before.since(Millis::now()) {
            Duration::ZERO => {}
            wait if wait <= POLL => {
                sleep(wait).await;
                continue;
            }
            _ => break,
        }

        // On a node, the prompt may be another's, which learns of its delivery from the store.
        let is_node = shared.accounts.membership().is_some();
        let prompt = row.extras.prompt.as_ref().filter(|_| !is_node);
        if prompt.is_some_and(|part| !services.prompts.is_open(&part.request_id)) {
            services.store.drop_sends(Some(row.id)).await?;
            shared.note_progress(row.inbox_id);
            continue;
        }
        if let Some(wait) = draft_must_wait(shared, &row) {
            sleep(wait.min(DRAFT_RECHECK)).await;
            continue;
        }

        fail_point("before_send");
        let sent = AssertUnwindSafe(send(shared, &row)).catch_unwind().await;
        let sent = sent.unwrap_or_else(|panic| {
            let fault = format!("the adapter panicked: {}", panic_text(&*panic));
            Some((Err(SendError::Rejected(fault)), Pace::default()))
        });
        let Some((result, pace)) = sent else { break };
        fail_point("after_send");
        let attempt = judge(&row, &result, Millis::now(), &services.settings.secrets);
        let inbox_id = row.inbox_id.map(InboxId::get);
        let result_name = match &attempt {
            Attempt::Sent { .. } => {
                prompt
                    .into_iter()
                    .for_each(|part| services.prompts.note_sent(part));
                "sent"
            }
            Attempt::Retry {
                not_before, error, ..
            } => {
                tracing::warn!(
                    inbox_id,
                    send = row.id,
                    "{}: will try again: {error}",
                    row.route
                );
                shared.accounts.cooldowns.insert(chat.clone(), *not_before);
                "retry"
            }
            Attempt::Failed { error } => {
                prompt
                    .into_iter()
                    .for_each(|part| services.prompts.note_undelivered(part));
                tracing::error!(
                    inbox_id,
                    send = row.id,
                    "{}: not delivered, see `lanegate outbox`: {error}",
                    row.route
                );
                "failed"
            }
        };
        services
            .metrics()
            .send_tried(row.route.account().platform(), result_name);
        // The next row waits for this receipt, so that a crash can repeat one row at most.
        let record = persistently(|| services.store.record_attempt(&row, attempt.clone()));
        if is_node && row.extras.prompt.is_some() {
            let _before_any_answer = shared.prompt_receipts.read().await;
            record.await?;
            shared.store.hint(Hint::Inbox);
        } else {
            record.await?;
        }
        fail_point("after_receipt");
        if let (Attempt::Failed { .. }, Some(Instead::File(_))) = (&attempt, &row.extras.instead) {
            tell_of_lost_file(shared, &row).await?;
        }
        if let Err(SendError::ChatMoved(new_id)) = result {
            follow_move(shared, &row, new_id).await?;
        }
        shared.note_progress(row.inbox_id);
        if !pace.chat().is_zero() {
            sleep(pace.chat()).await;
        }
        // Whatever has come since brings a wake-up of its own.
        if !has_more && !row.is_draft && matches!(attempt, Attempt::Sent { .. }) {
            break;
        }
    }
    Ok(())
}

/// `None` if the account has left this node before the row's turn came.
async fn send(shared: &Shared, row: &OutboxRow) -> Option<(Result<Receipt, SendError>, Pace)> {
    let account = row.route.account();
    let Some(entry) = shared.accounts.get(account) else {
        return Some((
            Err(SendError::Rejected(format!(
                "{account} is not in the config"
            ))),
            Pace::default(),
        ));
    };
    let is_paced = shared.services().settings.policy(account).pace;
    let pace = if is_paced {
        entry.adapter.pace(&row.route)
    } else {
        Pace::default()
    };
    if row.receipt.is_some() {
        entry.state.edit_pacer.take(pace.edits()).await;
    }
    let _permit = entry.state.sends.acquire().await;
    entry.state.send_pacer.take(pace.account()).await;
    if !shared.accounts.holds(account) {
        return None;
    }
    // A reload may have replaced the adapter during the wait.
    let adapter = &shared.accounts.get(account)?.adapter;

    let deadline = if matches!(row.extras.instead, Some(Instead::File(_))) {
        UPLOAD_TIMEOUT
    } else {
        SEND_TIMEOUT
    };
    let result = timeout(deadline, attempt(&**adapter, &shared.store, row)).await;
    Some((
        result.unwrap_or_else(|_| {
            Err(SendError::Unconfirmed(
                "the platform did not answer".to_owned(),
            ))
        }),
        pace,
    ))
}

/// The edit of a draft takes only a moment that is free, so that no final answer queues behind drafts.
fn draft_must_wait(shared: &Shared, row: &OutboxRow) -> Option<Duration> {
    let entry = shared
        .accounts
        .get(row.route.account())
        .filter(|_| row.is_draft && row.receipt.is_some())?;
    Some(
        entry
            .state
            .edit_pacer
            .wait()
            .max(entry.state.send_pacer.wait()),
    )
    .filter(|wait| !wait.is_zero())
}

/// The file's row stays in the outbox, and its text says that it was not sent.
async fn tell_of_lost_file(shared: &Shared, row: &OutboxRow) -> Result<(), StoreError> {
    let excuse = Part {
        text: row.text.clone(),
        extras: Extras {
            instead: None,
            ..row.extras.clone()
        },
        content: None,
    };
    let parts = Vec::from_iter(Some(excuse).filter(|it| !it.text.trim().is_empty()));
    let sends = vec![Send {
        inbox_id: row.inbox_id,
        ..Send::new(row.route.clone(), SendKind::Error, parts)
    }];
    shared
        .store
        .commit_persistently(Arc::new(Commit {
            sends,
            ..Commit::default()
        }))
        .await
        .map(drop)
}

async fn follow_move(shared: &Shared, row: &OutboxRow, new_id: String) -> Result<(), StoreError> {
    let (services, account) = (&shared.services(), row.route.account());
    let moved = ChatMove {
        account: account.clone(),
        old_id: row.route.chat_id().to_owned(),
        new_id,
    };
    services
        .store
        .accept(Intake {
            moves: vec![moved.clone()],
            ..Intake::new(account.clone())
        })
        .await?;
    services.moves.note(&moved);
    services
        .post
        .wake(&lanegate_core::Route::new(moved.account, moved.new_id));
    Ok(())
}
