//! Renewing the lease, and taking over from nodes that have not.

use std::time::Duration;

use lanegate_core::Account;
use lanegate_store::{Beat, StoreError};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::Membership;
use crate::shared::Shared;

/// Each beat also looks for dead nodes, so this is what a takeover adds to the lease.
const BEAT_GAP: Duration = Duration::from_millis(500);
const BEATS_PER_LEASE: u32 = 6;

/// Ends when the lease is lost. A takeover can be long, so it runs beside the beats.
pub(super) async fn keep(shared: &Shared, membership: &Membership) {
    let is_needed = Notify::new();
    let has_taken = Notify::new();
    let take_over = async {
        loop {
            is_needed.notified().await;
            match take_and_release(shared, membership).await {
                Ok(()) => shared.schedule.notify_one(),
                Err(error) => tracing::debug!("cannot take over yet: {error}"),
            }
            has_taken.notify_one();
        }
    };
    tokio::select! {
        () = beat(shared, membership, &is_needed, &has_taken) => {}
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

/// Those that this node still holds, though a reload has taken them out of its config.
fn removed_accounts(shared: &Shared, membership: &Membership) -> Vec<Account> {
    let mut held = membership.held();
    held.retain(|account| shared.accounts.get(account).is_none());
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

async fn beat(shared: &Shared, membership: &Membership, is_needed: &Notify, has_taken: &Notify) {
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
                if std::mem::take(&mut was_failing) {
                    tracing::info!("the lease is renewed again");
                }
                // A chat's lanes must have their names before this node receives for it.
                if chat_moves == known_moves || shared.learn_chat_moves().await.is_ok() {
                    known_moves = chat_moves;
                    membership.renew(store.node(), holdings, began + lease);
                }
                // Not after a beat that a takeover has brought forward, or one that cannot succeed yet would spin.
                if is_on_time && (has_dead || has_accounts_to_move(shared, membership)) {
                    is_needed.notify_one();
                }
            }
            Err(StoreError::Fenced) => return,
            Err(error) if !std::mem::replace(&mut was_failing, true) => {
                tracing::error!("cannot renew the lease: {error}");
            }
            Err(_) => {}
        }
        is_on_time = timeout(BEAT_GAP.min(lease / BEATS_PER_LEASE), has_taken.notified())
            .await
            .is_err();
    }
}
