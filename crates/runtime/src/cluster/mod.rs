//! Runs the gateway as one node of a cluster. Nodes communicate only through the store.

mod handover;
mod hints;
mod lease;
mod membership;

use std::sync::Arc;

use lanegate_store::{Store, StoreError};
use lanegate_util::Millis;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub(crate) use self::membership::Membership;
use crate::runtime::POLL;
use crate::shared::Shared;
use crate::shutdown::{COMMIT_GRACE, FLUSH};
use crate::work::Work;

/// Joins the cluster. Returns whether a dead node has left unfinished work.
pub(crate) async fn join(store: &Store) -> Result<bool, StoreError> {
    let name = format!(
        "{}:{}",
        gethostname::gethostname().to_string_lossy(),
        std::process::id()
    );
    let joined = store.join(name).await?;
    tracing::info!("joined the cluster as node {}", joined.node);
    Ok(joined.after_crash)
}

/// Works for as long as each lease lasts, and takes another when one is lost.
pub(crate) async fn serve(work: Work, membership: Arc<Membership>) {
    let shared = &work.shared;
    loop {
        let mut tasks = JoinSet::new();
        let term = work.begin(&mut tasks);
        tokio::select! {
            () = lease::keep(shared, &membership) => {}
            () = hints::follow(shared) => {}
        }
        membership.forget();
        // Whatever began under the old lease must be gone before there is a new one to commit
        // under.
        tasks.shutdown().await;
        term.end().await;
        if shared.turns.is_closed() {
            return;
        }
        tracing::warn!(
            "{}; its turns are dropped, and it joins again",
            StoreError::Fenced
        );
        while let Err(error) = join(&shared.store).await {
            tracing::error!("cannot join the cluster: {error}");
            sleep(POLL).await;
        }
    }
}

/// Marks this node as leaving. If it is the last one, returns the time when the cluster started.
pub(crate) async fn begin_leaving(shared: &Shared) -> Option<Millis> {
    timeout(COMMIT_GRACE, shared.store.begin_leaving())
        .await
        .ok()?
        .ok()?
}

/// Leaves the cluster. It first waits for the receipts of sends under way, or the account's next
/// holder would repeat them.
pub(crate) async fn leave(shared: &Shared, membership: &Membership) {
    membership.let_go();
    shared.deliveries.close();
    let _ = timeout(FLUSH, shared.deliveries.wait()).await;
    let left = timeout(COMMIT_GRACE, shared.store.leave()).await;
    if !matches!(left, Ok(Ok(()) | Err(StoreError::Fenced))) {
        tracing::warn!(
            "cannot reach the store, so other nodes take over when this one's lease ends"
        );
    }
}
