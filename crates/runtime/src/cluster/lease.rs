//! Renewing the lease, and taking over from nodes that have not.

use std::time::Duration;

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
    let (is_needed, has_taken) = (Notify::new(), Notify::new());
    let take_over = async {
        loop {
            is_needed.notified().await;
            match shared.store.take_over(shared.outlets.to_serve()).await {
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

async fn beat(shared: &Shared, membership: &Membership, is_needed: &Notify, has_taken: &Notify) {
    let (store, accounts) = (&shared.store, shared.outlets.to_serve());
    let lease = store.lease().unwrap_or_default();
    let (mut known_moves, mut was_failing, mut is_on_time) = (0, false, true);
    loop {
        let began = Instant::now();
        match store.beat(shared.outlets.own_health()).await {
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
                if is_on_time
                    && (has_dead || accounts.iter().any(|account| membership.is_free(account)))
                {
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
