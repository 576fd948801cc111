//! Renewing the lease, and taking over from nodes that have not.

use std::time::Duration;

use lanegate_core::Account;
use lanegate_store::{Beat, StoreError};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::Membership;
use crate::shared::Shared;

/// The time between heartbeats. Each one also looks for dead nodes, so a takeover begins at most
/// this long after a lease has ended.
const BEAT_GAP: Duration = Duration::from_millis(500);
const BEATS_PER_LEASE: u32 = 6;

/// Renews the lease until it is lost. A takeover can take long, so it runs beside the heartbeats.
pub(super) async fn keep(shared: &Shared, membership: &Membership) {
    let takeover_needed = Notify::new();
    let takeover_ended = Notify::new();
    let take_over = async {
        loop {
            takeover_needed.notified().await;
            match take_and_release(shared, membership).await {
                Ok(()) => shared.schedule.notify_one(),
                Err(error) => tracing::debug!("cannot take over yet: {error}"),
            }
            takeover_ended.notify_one();
        }
    };
    tokio::select! {
        () = beat(shared, membership, &takeover_needed, &takeover_ended) => {}
        () = take_over => {}
    }
}

/// Takes over from dead nodes, and makes this node's accounts match its config.
async fn take_and_release(shared: &Shared, membership: &Membership) -> Result<(), StoreError> {
    let removed = removed_accounts(shared, membership);
    if !removed.is_empty() {
        shared.store.release_accounts(removed).await?;
    }
    shared.store.take_over(shared.accounts.configured()).await
}

/// The accounts that this node still holds, though a reload has removed them from its config.
/// One with a send under way is left out, because its next holder would repeat that send.
fn removed_accounts(shared: &Shared, membership: &Membership) -> Vec<Account> {
    let mut held = membership.held();
    held.retain(|account| {
        shared.accounts.get(account).is_none() && !shared.accounts.has_workers(account)
    });
    held
}

fn has_accounts_to_move(shared: &Shared, membership: &Membership) -> bool {
    shared
        .accounts
        .configured()
        .iter()
        .any(|account| membership.is_free(account))
        || !removed_accounts(shared, membership).is_empty()
}

async fn beat(
    shared: &Shared,
    membership: &Membership,
    takeover_needed: &Notify,
    takeover_ended: &Notify,
) {
    let store = &shared.store;
    let lease = store.lease().unwrap_or_default();
    let mut known_moves = 0;
    let mut was_failing = false;
    let mut is_on_time = true;
    loop {
        let began = Instant::now();
        match store.beat(shared.accounts.own_health()).await {
            Ok(Beat {
                holdings,
                has_dead,
                chat_moves,
            }) => {
                if was_failing {
                    was_failing = false;
                    tracing::info!("the lease is renewed again");
                }
                // This node must know a moved chat's first id, which names its lanes, before it
                // receives for that chat.
                if chat_moves == known_moves || shared.learn_chat_moves().await.is_ok() {
                    known_moves = chat_moves;
                    membership.renew(store.node(), holdings, began + lease);
                }
                // A heartbeat that directly follows a takeover starts no new one. Otherwise a
                // takeover that cannot succeed yet would run in a busy loop.
                if is_on_time && (has_dead || has_accounts_to_move(shared, membership)) {
                    takeover_needed.notify_one();
                }
            }
            Err(StoreError::Fenced) => return,
            Err(error) => {
                if !was_failing {
                    tracing::error!("cannot renew the lease: {error}");
                }
                was_failing = true;
            }
        }
        let gap = BEAT_GAP.min(lease / BEATS_PER_LEASE);
        is_on_time = timeout(gap, takeover_ended.notified()).await.is_err();
    }
}
