//! Renewing the lease, and taking over from nodes that have not.

use std::collections::HashMap;
use std::time::Duration;

use lanegate_core::Account;
use lanegate_store::{Beat, StoreError};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::Membership;
use super::handover::Handovers;
use crate::shared::Shared;

/// The time between heartbeats. Each one also looks for dead nodes, so a takeover begins at most
/// this long after a lease has ended.
const BEAT_GAP: Duration = Duration::from_millis(500);
const BEATS_PER_LEASE: u32 = 6;

/// Renews the lease until it is lost. A takeover can take long, so it runs beside the heartbeats.
pub(super) async fn keep(shared: &Shared, membership: &Membership) {
    let handovers = Mutex::new(Handovers::new(shared.store.lease().unwrap_or_default()));
    let takeover_needed = Notify::new();
    let takeover_ended = Notify::new();
    let take_over = async {
        loop {
            takeover_needed.notified().await;
            match take_and_release(shared, membership, &handovers).await {
                Ok(()) => shared.schedule.notify_one(),
                Err(error) => tracing::debug!("cannot take over yet: {error}"),
            }
            takeover_ended.notify_one();
        }
    };
    tokio::select! {
        () = beat(shared, membership, &handovers, &takeover_needed, &takeover_ended) => {}
        () = take_over => {}
    }
}

/// Takes over from dead nodes, releases the accounts that this node does not serve, and takes the
/// free ones.
async fn take_and_release(
    shared: &Shared,
    membership: &Membership,
    handovers: &Mutex<Handovers>,
) -> Result<(), StoreError> {
    let unserved = accounts_to_release(shared, membership);
    if !unserved.is_empty() {
        shared.store.release_accounts(unserved).await?;
    }
    let free = accounts_to_take(shared, membership, handovers);
    shared.store.take_over(free).await?;
    shared.services().note_takeover();
    Ok(())
}

/// The accounts that this node still holds, though it has given them up, or a reload has removed
/// them from its config. One with a send under way is left out, because its next holder would
/// repeat that send.
fn accounts_to_release(shared: &Shared, membership: &Membership) -> Vec<Account> {
    let mut held = membership.held();
    held.retain(|account| {
        let is_unserved =
            shared.accounts.get(account).is_none() || membership.is_giving_up(account);
        is_unserved && !shared.accounts.has_workers(account)
    });
    held
}

/// The accounts that this node takes if they are free. One that another node holds is included if
/// this node has never failed with it, so that a dead node's accounts move along with its chats.
fn accounts_to_take(
    shared: &Shared,
    membership: &Membership,
    handovers: &Mutex<Handovers>,
) -> Vec<Account> {
    let mut handovers = handovers.lock();
    let mut accounts = shared.accounts.configured();
    accounts.retain(|account| handovers.may_take(account, membership.is_free(account)));
    accounts
}

fn has_accounts_to_move(
    shared: &Shared,
    membership: &Membership,
    handovers: &Mutex<Handovers>,
) -> bool {
    accounts_to_take(shared, membership, handovers)
        .iter()
        .any(|account| membership.is_free(account))
        || !accounts_to_release(shared, membership).is_empty()
}

/// Gives up the accounts whose platform this node has not reached for too long.
fn hand_over_unreachable(
    shared: &Shared,
    membership: &Membership,
    handovers: &mut Handovers,
    has_peers: bool,
) {
    let held = membership.held();
    for account in shared.accounts.configured() {
        if !membership.is_free(&account) {
            handovers.note_held(&account, held.contains(&account));
        }
    }
    let mut unreachable = HashMap::new();
    for (account, _) in shared.accounts.own_health() {
        if let Some(last_failure) = shared.accounts.last_unreachable(&account) {
            unreachable.insert(account, last_failure);
        }
    }
    for account in handovers.overdue(unreachable, has_peers) {
        tracing::warn!("{account}: this node cannot reach the platform, and lets another node try");
        membership.give_up(account);
    }
}

async fn beat(
    shared: &Shared,
    membership: &Membership,
    handovers: &Mutex<Handovers>,
    takeover_needed: &Notify,
    takeover_ended: &Notify,
) {
    let store = &shared.store;
    let lease = store.lease().unwrap_or_default();
    let mut known_moves = 0;
    let mut known_holders = Vec::new();
    let mut was_failing = false;
    let mut is_on_time = true;
    loop {
        let began = Instant::now();
        match store.beat(shared.accounts.own_health()).await {
            Ok(Beat {
                holdings,
                has_dead,
                has_peers,
                chat_moves,
            }) => {
                if was_failing {
                    was_failing = false;
                    tracing::info!("the lease is renewed again");
                }
                // A takeover by another node may have given this one some of the turns.
                let holders: Vec<_> = holdings.iter().map(|holding| holding.node).collect();
                if has_dead || holders != known_holders {
                    known_holders = holders;
                    shared.services().note_takeover();
                }
                // This node must know a moved chat's first id, which names its lanes, before it
                // receives for that chat.
                if chat_moves == known_moves || shared.learn_chat_moves().await.is_ok() {
                    known_moves = chat_moves;
                    membership.renew(store.node(), holdings, began + lease);
                    hand_over_unreachable(shared, membership, &mut handovers.lock(), has_peers);
                }
                // A heartbeat that directly follows a takeover starts no new one. Otherwise a
                // takeover that cannot succeed yet would run in a busy loop.
                if is_on_time && (has_dead || has_accounts_to_move(shared, membership, handovers)) {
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
