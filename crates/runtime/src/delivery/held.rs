//! Tries the sends that wait for a failing send hook again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lanegate_store::{Attempt, Chat, OutboxRow, StoreError};
use lanegate_util::Millis;
use tokio::time::sleep;

use crate::runtime::POLL;
use crate::shared::Shared;

const AT_ONCE: u32 = 200;
const MAX_DELAY: Duration = Duration::from_secs(60);
/// After this a row waits for `lanegate outbox retry`, since its text may be what makes the hook fail.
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
    for row in shared
        .store
        .held_sends(shared.scope.clone(), AT_ONCE)
        .await?
    {
        if shared.accounts.holds(row.route.account()) {
            by_chat.entry(Chat::from(&row.route)).or_default().push(row);
        }
    }
    let round = Millis::now();
    join_all(
        by_chat
            .into_values()
            .map(|rows| release_in_order(shared, rows, round)),
    )
    .await
    .into_iter()
    .collect()
}

async fn release_in_order(
    shared: &Shared,
    rows: Vec<OutboxRow>,
    round: Millis,
) -> Result<(), StoreError> {
    let mut next_try = None;
    for row in rows {
        let Some(plugin) = shared.services().outbox().release(&row).await? else {
            shared.note_progress(row.inbox_id);
            continue;
        };
        // The wait grows with the row's age, and a chat's rows share the first one's, so that they keep their order.
        let age = round.since(row.queued_at);
        let not_before = match age > GIVE_UP_AFTER {
            true => Millis::FOREVER,
            false => *next_try.get_or_insert(round + (age / 10).min(MAX_DELAY)),
        };
        let error = format!("the send hook of {plugin} has failed");
        shared
            .store
            .record_attempt(
                &row,
                Attempt::Retry {
                    not_before,
                    error,
                    unconfirmed: false,
                },
            )
            .await?;
    }
    Ok(())
}
