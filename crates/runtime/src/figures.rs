//! Keeps the stored figures and indexes up to date, so that no turn has to.

use std::sync::Arc;
use std::time::Duration;

use lanegate_metrics::{HookName, HookTally};
use lanegate_store::{HookRuns, Scope, Store, StoreError};
use lanegate_util::Millis;
use tokio::time::sleep;

use crate::runtime::POLL;
use crate::shared::Shared;

/// The dashboard catches up on what is newer by itself, so this only keeps that short.
const UPDATE_GAP: Duration = Duration::from_secs(60);
const FIRST_UPDATE: Duration = Duration::from_secs(2);

pub(crate) async fn update_indexes(shared: Arc<Shared>) {
    sleep(FIRST_UPDATE).await;
    loop {
        match update(&shared.store).await {
            // The store and the lease report these themselves.
            Ok(()) | Err(StoreError::Unavailable(_) | StoreError::Fenced) => {}
            Err(error) => tracing::warn!("transcripts and spending were not indexed: {error}"),
        }
        sleep(UPDATE_GAP).await;
    }
}

async fn update(store: &Store) -> Result<(), StoreError> {
    store.update_sums().await?;
    store.update_index().await
}

pub(crate) async fn keep_saving_hook_runs(shared: Arc<Shared>) {
    loop {
        sleep(POLL).await;
        save_hook_runs(&shared);
    }
}

pub(crate) fn save_hook_runs(shared: &Shared) {
    // A hook that is being tried out in a console says nothing about the gateway's health.
    if shared.scope != Scope::gateway() {
        return;
    }
    let taken = shared.services().metrics().take_hook_runs();
    if !taken.is_empty() {
        shared
            .store
            .add_hook_runs(taken.into_iter().map(stored).collect());
    }
}

fn stored((name, tally): (HookName, HookTally)) -> HookRuns {
    let failure = tally.last_failure.as_ref();
    HookRuns {
        profile: name.profile.to_string(),
        plugin: name.plugin.to_string(),
        hook: name.hook.to_string(),
        runs: tally.runs.into(),
        failures: tally.failures.into(),
        total_micros: tally.total_time.as_micros() as i64,
        worked_at: tally.worked_at,
        failed_at: failure.map_or(Millis(0), |failure| failure.at),
        fault: failure.map(|failure| failure.kind.to_owned()),
        failed_in: failure.and_then(|failure| failure.inbox_id),
    }
}
