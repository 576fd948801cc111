//! Sends one chat's rows in order.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use lanegate_core::internal::{self, Millis};
use lanegate_core::{Pace, Receipt, SendError};
use lanegate_store::{Attempt, Chat, ChatMove, Intake, OutboxRow, StoreError, persistently};
use tokio::time::{sleep, timeout};

use super::retry::judge;
use crate::runtime::{POLL, Shared};

const SEND_TIMEOUT: Duration = Duration::from_secs(60);

/// Ends when nothing is due soon. A long cooldown costs no task: the poll starts another worker in time.
pub(super) async fn deliver(shared: &Shared, chat: &Chat) -> Result<(), StoreError> {
    let services = &shared.services;
    while let Some(row) = services.store.next_send(chat.clone()).await? {
        match row.not_before.since(Millis::now()) {
            Duration::ZERO => {}
            wait if wait <= POLL => {
                sleep(wait).await;
                continue;
            }
            _ => break,
        }

        let sent = AssertUnwindSafe(send(shared, &row)).catch_unwind().await;
        let (result, pace) = sent.unwrap_or_else(|panic| {
            let fault = format!("the adapter panicked: {}", internal::panic_text(&*panic));
            (Err(SendError::Rejected(fault)), Pace::default())
        });
        let attempt = judge(&row, &result, Millis::now(), &services.settings.secrets);
        match &attempt {
            Attempt::Sent { .. } => {}
            Attempt::Retry { not_before, error, .. } => {
                tracing::warn!(send = row.id, "{}: will try again: {error}", row.route);
                shared.outlets.cooldowns.insert(chat.clone(), *not_before);
            }
            Attempt::Failed { error } => {
                tracing::error!(
                    send = row.id,
                    "{}: not delivered, see `lanegate outbox`: {error}",
                    row.route
                );
            }
        }
        // The next row waits for this receipt, so that a crash can repeat one row at most.
        persistently(|| services.store.record_attempt(row.id, attempt.clone())).await?;
        if let Err(SendError::ChatMoved(new_id)) = result {
            follow_move(shared, &row, new_id).await?;
        }
        shared.progress.notify_waiters();
        if !pace.chat().is_zero() {
            sleep(pace.chat()).await;
        }
    }
    Ok(())
}

async fn send(shared: &Shared, row: &OutboxRow) -> (Result<Receipt, SendError>, Pace) {
    let account = row.route.account();
    let Some(outlet) = shared.outlets.get(account) else {
        return (Err(SendError::Rejected(format!("{account} is not in the config"))), Pace::default());
    };
    let is_paced = shared.services.settings.policy(account).pace;
    let pace = if is_paced { outlet.adapter.pace(&row.route) } else { Pace::default() };
    let _permit = outlet.sends.acquire().await;
    outlet.take_turn(pace.account()).await;

    let message =
        internal::outbound(row.id, row.route.clone(), row.kind, row.text.clone(), row.in_reply_to.clone());
    let result = timeout(SEND_TIMEOUT, outlet.adapter.send(&message)).await;
    (result.unwrap_or_else(|_| Err(SendError::Unconfirmed("the platform did not answer".to_owned()))), pace)
}

async fn follow_move(shared: &Shared, row: &OutboxRow, new_id: String) -> Result<(), StoreError> {
    let (services, account) = (&shared.services, row.route.account());
    let moved = ChatMove { account: account.clone(), old_id: row.route.chat_id().to_owned(), new_id };
    services.store.accept(Intake { moves: vec![moved.clone()], ..Intake::new(account.clone()) }).await?;
    services.note_move(&moved);
    services.post.wake(&lanegate_core::Route::new(moved.account, moved.new_id));
    Ok(())
}
