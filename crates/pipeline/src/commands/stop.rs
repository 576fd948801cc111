//! `/stop`, and `/new`, which is a stop and then a barrier in the lane.

use lanegate_core::Reply;
use lanegate_store::{StoreError, persistently};

use crate::directory::is_top_level;
use crate::request::Job;
use crate::{Notice, Response, Services};

pub(super) async fn stop(services: &Services, job: &Job) -> Result<String, StoreError> {
    let mut lines = cancel_earlier(services, job).await?;
    if lines.is_empty() {
        lines.push(services.settings.notices.fill(Notice::NothingToStop, &[]));
        lines.extend(thread_hint(services, job, "stop"));
    }
    Ok(lines.join("\n"))
}

pub(super) async fn new_session(services: &Services, job: &Job) -> Result<Response, StoreError> {
    let mut lines = cancel_earlier(services, job).await?;
    if job.place.front().await.is_err() {
        return Ok(Response::deferred());
    }
    lines.push(services.settings.notices.fill(Notice::NewSession, &[]));
    lines.extend(thread_hint(services, job, "new"));
    Ok(services.rotate_session(job).await?.with_reply(Reply::plain(lines.join("\n"))))
}

/// In a server or a workspace, the conversation that was meant is often in a thread.
fn thread_hint(services: &Services, job: &Job, command: &str) -> Option<String> {
    let source = job.original.source();
    let hint = || services.settings.notices.fill(Notice::ThreadsAreApart, &[("command", &command)]);
    (source.scope_id().is_some() && is_top_level(source)).then(hint)
}

/// Says what it dropped. The store goes first, so that no crash can bring a cancelled message back, and so that
/// messages still waiting on disk are covered.
async fn cancel_earlier(services: &Services, job: &Job) -> Result<Vec<String>, StoreError> {
    let (key, id, notices) =
        (job.original.session_key(), job.original.inbox_id(), &services.settings.notices);
    let cancelled =
        persistently(|| services.store.cancel_before(key.clone(), id, job.place.earlier_commands())).await?;
    let stopped_turn = job.place.cancel_earlier() && cancelled > 0;
    let waiting = cancelled - usize::from(stopped_turn);
    let lines = [
        stopped_turn.then(|| notices.fill(Notice::StoppedTurn, &[])),
        (waiting > 0).then(|| notices.fill(Notice::StoppedWaiting, &[("count", &waiting)])),
    ];
    Ok(lines.into_iter().flatten().collect())
}
