//! Retries the rows that are held: sends whose hook has failed, sends that wait for someone in their
//! chat, and webhooks' events that have been set aside.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lanegate_store::{Attempt, Chat, OutboxRow, SendProgress, StoreError};
use lanegate_util::Millis;
use tokio::time::sleep;

use crate::runtime::POLL;
use crate::shared::Shared;

const AT_ONCE: u32 = 200;
const MAX_DELAY: Duration = Duration::from_secs(60);
/// After this time a row waits for `lanegate outbox retry`, since its text may be what makes the
/// hook fail.
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);

pub(crate) async fn release_held(shared: Arc<Shared>) {
    loop {
        sleep(POLL).await;
        if let Err(error) = release_due(&shared).await {
            tracing::debug!("held sends were not tried: {error}");
        }
    }
}

async fn release_due(shared: &Shared) -> Result<(), StoreError> {
    let mut by_chat: HashMap<Chat, Vec<OutboxRow>> = HashMap::new();
    let held = shared
        .store
        .held_sends(shared.scope.clone(), AT_ONCE)
        .await?;
    for row in held {
        if shared.accounts.holds(row.route.account()) {
            by_chat.entry(Chat::from(&row.route)).or_default().push(row);
        }
    }
    let now = Millis::now();
    let chats = by_chat
        .into_values()
        .map(|rows| release_in_order(shared, rows, now));
    join_all(chats).await.into_iter().collect()
}

async fn release_in_order(
    shared: &Shared,
    rows: Vec<OutboxRow>,
    now: Millis,
) -> Result<(), StoreError> {
    let mut next_try = None;
    for row in rows {
        if row.progress == Some(SendProgress::Waiting) {
            shared.store.release_waiting(Chat::from(&row.route)).await?;
            shared.accounts.wake_here(&row.route);
            continue;
        }
        if row.extras.is_set_aside {
            shared.store.release_event(row.id).await?;
            shared.accounts.wake_here(&row.route);
            continue;
        }
        let Some(plugin) = shared.services().outbox().release(&row).await? else {
            shared.note_progress(row.inbox_id);
            continue;
        };
        // The delay grows with the row's age. A chat's rows all use the first row's delay, so that
        // they keep their order.
        let age = now.since(row.queued_at);
        let not_before = if age > GIVE_UP_AFTER {
            Millis::FOREVER
        } else {
            *next_try.get_or_insert(now + (age / 10).min(MAX_DELAY))
        };
        let retry = Attempt::Retry {
            not_before,
            error: format!("the send hook of {plugin} has failed"),
            unconfirmed: false,
        };
        shared.store.record_attempt(&row, retry).await?;
    }
    Ok(())
}
