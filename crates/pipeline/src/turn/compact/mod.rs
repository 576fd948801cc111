//! Replaces the older part of a conversation with a summary. The caller must hold the session's
//! lane.

mod summarizer;

use lanegate_core::{Compression, Detail, TurnHook};
use lanegate_hooks::{Cause, Moment, Point};
use lanegate_store::StoreError;
use tokio::time::timeout;

use self::summarizer::{Summarizer, SummaryError};
use crate::turn::Host;

#[derive(Clone, Copy)]
pub(crate) enum Trigger {
    /// `/compress`, which summarizes everything.
    Manual,
    /// The history is longer than this. Its latest exchanges are left as they are.
    Automatic { max_chars: usize },
}

pub(crate) enum Compacted {
    Done,
    NothingToDo,
    /// An imported hook has refused it, for this reason.
    Refused(String),
    Failed,
}

pub(crate) async fn compact(host: &Host, trigger: Trigger) -> Result<Compacted, StoreError> {
    let store = &host.services.store;
    let profile = host.profile();
    let id = &host.session_id;
    let mut step = host.job.step("compress");
    // The summary and the latest exchanges get a quarter each, so that half is free for the turns
    // to come.
    let (summary_chars, keep_chars, cause) = match trigger {
        Trigger::Manual => (profile.history_chars / 4, 0, Cause::Manual),
        Trigger::Automatic { max_chars } => (max_chars / 4, max_chars / 4, Cause::Auto),
    };
    let is_automatic = matches!(trigger, Trigger::Automatic { .. });

    let backlog = store.backlog(id.clone(), keep_chars).await?;
    if is_automatic && backlog.is_backing_off {
        step.end_with("postponed", "the last summary failed");
        return Ok(Compacted::Failed);
    }
    let mut summarizer = Summarizer::new(host, backlog, summary_chars);
    if !summarizer.has_work().await? {
        step.end("nothing to do");
        return Ok(Compacted::NothingToDo);
    }
    let moment = || Moment::at(Point::BeforeCompact, cause, "");
    let effect = host.consult(Point::BeforeCompact, moment).await;
    if let Some(reason) = effect.block.or(effect.halt) {
        step.end("refused by a hook");
        return Ok(Compacted::Refused(reason));
    }

    // Half, so that a turn which waits for this still has time for its answer.
    let deadline = if is_automatic {
        profile.turn_timeout / 2
    } else {
        profile.turn_timeout
    };
    let result = timeout(deadline, summarizer.run())
        .await
        .unwrap_or(Err(SummaryError::TimedOut));
    let progress = format!(
        "{} entries, in {} requests",
        summarizer.covered, summarizer.requests
    );
    let is_complete = result.is_ok();
    match result {
        Ok(()) => step.end_with("summarized", progress),
        Err(SummaryError::Store(error)) => return Err(error),
        Err(error) => {
            tracing::warn!("the conversation was not summarized: {error}");
            step.end_with("failed", format_args!("{error}; after {progress}"));
            store.note_failed_summary(id.clone()).await?;
        }
    }
    // Each piece is stored as it is done, so a failure may still have shortened the history.
    let Some(summary) = summarizer.stored else {
        return Ok(Compacted::Failed);
    };

    let moment = || Moment::at(Point::AfterCompact, cause, &summary);
    host.consult(Point::AfterCompact, moment).await;
    let mut compression = Compression::default();
    compression.summary = summary;
    compression.count = store.count_compaction(id.clone()).await?;
    compression.is_automatic = is_automatic;
    host.notify(TurnHook::SessionCompress, || {
        Detail::Compression(compression)
    });
    Ok(if is_complete || is_automatic {
        Compacted::Done
    } else {
        Compacted::Failed
    })
}
