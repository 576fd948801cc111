//! `/stop`, and `/new`, which is a stop and then a barrier in the lane.

use lanegate_core::Reply;
use lanegate_store::{StoreError, persistently};

use crate::directory::is_top_level;
use crate::lanes::Place;
use crate::request::Job;
use crate::{Notice, Response, Services};

pub(super) async fn stop(services: &Services, job: &Job, is_admin: bool) -> Result<String, StoreError> {
    // In a group where each member has a session, alerts have the chat's own lane, which nobody else could stop.
    let of_chat = Some(services.chat_key(job.original.source()))
        .filter(|key| is_admin && key != job.original.session_key());
    let of_chat = of_chat.map(|key| services.lanes.reserve(&key, job.original.inbox_id(), true));
    let mut lines = cancel_earlier(job, [&job.place].into_iter().chain(of_chat.as_deref()).collect()).await?;
    if lines.is_empty() {
        lines.push(services.settings.notices.fill(Notice::NothingToStop, &[]));
        lines.extend(thread_hint(services, job, "stop"));
    }
    Ok(lines.join("\n"))
}

pub(super) async fn new_session(services: &Services, job: &Job) -> Result<Response, StoreError> {
    let mut lines = cancel_earlier(job, vec![&job.place]).await?;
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
async fn cancel_earlier(job: &Job, places: Vec<&Place>) -> Result<Vec<String>, StoreError> {
    let (id, store, notices) = (job.original.inbox_id(), &job.services.store, &job.services.settings.notices);
    let (mut cancelled, mut was_running) = (0, false);
    for place in places {
        cancelled =
            persistently(|| store.cancel_before(place.key.clone(), id, place.earlier_commands())).await?;
        was_running |= place.cancel_earlier();
    }
    let stopped_turn = was_running && cancelled > 0;
    let waiting = cancelled - usize::from(stopped_turn);
    let lines = [
        stopped_turn.then(|| notices.fill(Notice::StoppedTurn, &[])),
        (waiting > 0).then(|| notices.fill(Notice::StoppedWaiting, &[("count", &waiting)])),
    ];
    Ok(lines.into_iter().flatten().collect())
}
