//! Stops a gateway step by step. Each step has a deadline, and unfinished work stays in the store.

use std::time::Duration;

use lanegate_pipeline::finalize_for_shutdown;
use lanegate_util::Millis;
use tokio::time::{Instant, timeout, timeout_at};

use crate::cluster;
use crate::shared::Shared;

const DRAIN: Duration = Duration::from_secs(20);
const FINALIZE: Duration = Duration::from_secs(10);
pub(crate) const FLUSH: Duration = Duration::from_secs(10);
/// The extra time that a commit gets, after the deadline of the work that leads to it.
pub(crate) const COMMIT_GRACE: Duration = Duration::from_secs(3);

pub(crate) async fn stop_in_order(shared: &Shared) {
    drain(shared).await;
    let membership = shared.accounts.membership();
    let deadline = Instant::now() + FINALIZE;
    // If another node is running, it continues the conversations and sends what is waiting.
    let served_since = match membership {
        Some(_) => cluster::begin_leaving(shared).await,
        None => Some(shared.services().started_at),
    };
    if let Some(since) = served_since {
        finalize(shared, since, deadline).await;
    }
    shared.services().hooks.stop(deadline).await;
    if served_since.is_some() {
        flush(shared).await;
    }
    if let Some(membership) = membership {
        cluster::leave(shared, membership).await;
    }
}

/// Waits for the running turns. Adapters and the scheduler go on meanwhile, so that `/stop` can end
/// a turn that delays the shutdown.
async fn drain(shared: &Shared) {
    shared.services().drain();
    shared.turns.close();
    let finish = async {
        if shared.accounts.membership().is_some() {
            // The store knows nothing of an expiry that is under way, and would let its chat move.
            shared.expiries.close();
            shared.expiries.wait().await;
            let _ = timeout(COMMIT_GRACE, shared.store.begin_drain()).await;
        }
        shared.turns.wait().await;
    };
    if timeout(DRAIN, finish).await.is_err() {
        tracing::warn!(
            count = shared.turns.len(),
            "stopping unfinished turns; the next start recovers them"
        );
    }
    shared.cancel_turns.cancel();
    let _ = timeout(COMMIT_GRACE, shared.turns.wait()).await;
}

async fn finalize(shared: &Shared, served_since: Millis, deadline: Instant) {
    let finalize = async {
        shared.store.flush().await?;
        finalize_for_shutdown(&shared.services(), served_since, deadline).await
    };
    match timeout_at(deadline + COMMIT_GRACE, finalize).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::error!("sessions were not finalized: {error}"),
        Err(_) => tracing::error!("some sessions were not finalized in time"),
    }
}

async fn flush(shared: &Shared) {
    let due_by = Millis::now() + FLUSH;
    let has_unsent = || async {
        let chats = shared.store.due_chats(shared.scope.clone(), due_by).await?;
        Ok(!chats.is_empty())
    };
    let flushed = timeout(FLUSH, shared.wait_while(has_unsent)).await;
    if !matches!(flushed, Ok(Ok(()))) {
        tracing::warn!("some sends are left for the next start; see `lanegate outbox`");
    }
}
