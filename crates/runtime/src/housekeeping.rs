//! Periodic work: expiring sessions, pruning old data, and watching the clock.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lanegate_pipeline::expiries;
use lanegate_store::{Scope, StoreError};
use lanegate_util::Millis;
use tokio::fs::DirEntry;
use tokio::time::{Instant, sleep};

use crate::runtime::POLL;
use crate::shared::Shared;
use crate::work::Term;

/// Pruning waits a little after a start, so that it does not compete with the backlog.
const FIRST_PRUNE: Duration = Duration::from_secs(2);
const PRUNE_GAP: Duration = Duration::from_secs(3600);
const CLOCK_JUMP: Duration = Duration::from_secs(2);

pub(crate) async fn expire_sessions(shared: Arc<Shared>, term: Term) {
    while !shared.turns.is_closed() {
        match expiries(&shared.services()).await {
            Ok(_) if shared.turns.is_closed() => {}
            Ok(due) => {
                for expiry in due {
                    let expiry = shared.expiries.track_future(term.until_cancelled(expiry));
                    shared.turns.spawn(expiry);
                }
            }
            Err(error) => tracing::error!("cannot look for idle sessions: {error}"),
        }
        sleep(POLL).await;
    }
}

pub(crate) async fn prune(shared: Arc<Shared>) {
    sleep(FIRST_PRUNE).await;
    loop {
        if let Err(error) = shared.store.prune(Millis::now()).await {
            tracing::warn!("old records were not pruned: {error}");
        }
        if let Err(error) = prune_records(&shared).await {
            tracing::warn!("transcripts were not pruned: {error}");
        }
        if shared.scope == Scope::gateway()
            && let Err(error) = prune_requests(&shared).await
        {
            tracing::warn!("old webhook requests were not pruned: {error}");
        }
        sleep(PRUNE_GAP).await;
    }
}

/// Deletes the transcripts that are past `records.keep`.
async fn prune_records(shared: &Shared) -> Result<(), StoreError> {
    let (keep, copies) = {
        let settings = &shared.services().settings;
        (settings.keep_records, settings.transcript_copies.clone())
    };
    if let Some(keep) = keep {
        shared.store.prune_records(Millis::now() - keep).await?;
        remove_old_files(&copies, keep).await;
    }
    Ok(())
}

/// Deletes the old webhook requests that no adapter will ingest. The others are left to their
/// backlog, which records each one that it drops.
async fn prune_requests(shared: &Shared) -> Result<(), StoreError> {
    for account in shared.store.accounts_with_relayed().await? {
        let entry = shared.accounts.get(&account);
        let has_webhook = entry.is_some_and(|entry| entry.adapter.webhook().is_some());
        if has_webhook || !shared.accounts.holds(&account) {
            continue;
        }
        let count = shared
            .store
            .prune_relayed(account.clone(), Millis::now())
            .await?;
        if count > 0 {
            tracing::warn!(
                "{account} has no webhook in the config; old requests for it were deleted: {count}"
            );
        }
    }
    Ok(())
}

pub(crate) async fn prune_media(shared: Arc<Shared>) {
    sleep(FIRST_PRUNE).await;
    loop {
        let media = shared.services().settings.media.clone();
        remove_old_files(&media.folder, media.keep).await;
        sleep(media.keep.clamp(POLL, PRUNE_GAP)).await;
    }
}

async fn remove_old_files(folder: &Path, keep: Duration) {
    if let Err(error) = try_remove_old_files(folder, keep).await
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(
            "old files in {} were not removed: {error}",
            folder.display()
        );
    }
}

/// Goes on after a file that cannot be removed, and returns the first such error.
async fn try_remove_old_files(folder: &Path, keep: Duration) -> io::Result<()> {
    let mut files = tokio::fs::read_dir(folder).await?;
    let mut result = Ok(());
    while let Some(file) = files.next_entry().await? {
        if file_age(&file).await.is_some_and(|age| age > keep) {
            result = result.and(tokio::fs::remove_file(file.path()).await);
        }
    }
    result
}

/// The time since a regular file was last written.
async fn file_age(file: &DirEntry) -> Option<Duration> {
    let metadata = file.metadata().await.ok()?;
    if !metadata.is_file() {
        return None;
    }
    metadata.modified().ok()?.elapsed().ok()
}

/// Notices when the system clock jumps. Stored times follow that clock, so when it is set back, the
/// waits that have begun are moved back with it.
pub(crate) async fn watch_clock(shared: Arc<Shared>) {
    let mut wall = Millis::now();
    let mut monotonic = Instant::now();
    loop {
        sleep(POLL).await;
        let expected = wall + monotonic.elapsed();
        wall = Millis::now();
        monotonic = Instant::now();
        let ahead = wall.since(expected);
        let back = expected.since(wall);
        if ahead >= CLOCK_JUMP {
            let seconds = ahead.as_secs();
            tracing::warn!(
                "the clock has jumped {seconds} s ahead, so messages, sessions and pauses count \
                 as that much older"
            );
        } else if back >= CLOCK_JUMP {
            shared.accounts.cooldowns.alter_all(|_, until| until - back);
            shared.services().prompts.rewind(back);
            if let Err(error) = shared.patient_store.rewind_turns(back).await {
                tracing::error!("parked turns will wake late: {error}");
            }
            if let Err(error) = shared.patient_store.rewind_schedules().await {
                tracing::error!("schedules and reminders may run late: {error}");
            }
            if let Err(error) = shared.store.rewind_sends(shared.scope.clone(), back).await {
                tracing::warn!("cannot adjust the times of waiting sends: {error}");
            }
            tracing::warn!("the clock has jumped {} s back", back.as_secs());
        }
    }
}
