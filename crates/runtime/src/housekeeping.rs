//! Work that the clock starts.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use lanegate_pipeline::{MediaSettings, expiries};
use lanegate_util::Millis;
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
            Ok(due) => due.into_iter().for_each(|expiry| {
                drop(
                    shared
                        .turns
                        .spawn(shared.expiries.track_future(term.until_cancelled(expiry))),
                )
            }),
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
        sleep(PRUNE_GAP).await;
    }
}

pub(crate) async fn prune_media(shared: Arc<Shared>) {
    sleep(FIRST_PRUNE).await;
    loop {
        let media = shared.services().settings.media.clone();
        match remove_old_files(&media).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!("old media files were not removed: {error}")
            }
            _ => {}
        }
        sleep(media.keep.clamp(POLL, PRUNE_GAP)).await;
    }
}

async fn remove_old_files(media: &MediaSettings) -> io::Result<()> {
    let (mut files, mut result) = (tokio::fs::read_dir(&media.folder).await?, Ok(()));
    while let Some(file) = files.next_entry().await? {
        let written = file
            .metadata()
            .await
            .ok()
            .filter(|it| it.is_file())
            .and_then(|it| it.modified().ok());
        if written.is_some_and(|at| at.elapsed().is_ok_and(|age| age > media.keep)) {
            result = result.and(tokio::fs::remove_file(file.path()).await);
        }
    }
    result
}

/// Deadlines run on the monotonic clock, but what is stored is on the wall's. When that is set back, waits that have
/// begun must not grow by as much.
pub(crate) async fn watch_clock(shared: Arc<Shared>) {
    let (mut wall, mut steady) = (Millis::now(), Instant::now());
    loop {
        sleep(POLL).await;
        let expected = wall + steady.elapsed();
        (wall, steady) = (Millis::now(), Instant::now());
        let (ahead, back) = (wall.since(expected), expected.since(wall));
        if ahead >= CLOCK_JUMP {
            let seconds = ahead.as_secs();
            tracing::warn!(
                "the clock has jumped {seconds} s ahead, so messages, sessions and pauses count as that much older"
            );
        } else if back >= CLOCK_JUMP {
            shared.accounts.cooldowns.alter_all(|_, until| until - back);
            shared.services().prompts.rewind(back);
            if let Err(error) = shared.store.rewind_sends(shared.scope.clone(), back).await {
                tracing::warn!("waiting sends were not brought forward: {error}");
            }
            tracing::warn!("the clock has jumped {} s back", back.as_secs());
        }
    }
}
