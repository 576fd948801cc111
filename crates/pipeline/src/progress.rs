//! Shows the chat that a turn is going on, and which tool it is running.

use std::convert::Infallible;
use std::time::Duration;

use lanegate_core::{Reply, Route, Status};
use lanegate_store::Part;
use tokio::time::{Instant, sleep};

use crate::Notice;
use crate::draft::may_stream;
use crate::request::Job;

/// A turn that is over by then shows nothing.
const FIRST_DELAY: Duration = Duration::from_millis(300);
const INTERVAL: Duration = Duration::from_secs(4);
/// A platform's own status expires after a while, so it is set again this often.
const STATUS_LIFETIME: Duration = Duration::from_secs(30);

/// Keeps the chat informed until the future is dropped.
pub(crate) async fn keep_showing(job: &Job) -> Infallible {
    sleep(FIRST_DELAY).await;
    let route = job.original.route();
    show_as_status(job, &route).await;
    Box::pin(show_as_typing(job, &route)).await
}

fn current(job: &Job, route: &Route) -> Status {
    if job.services.prompts.is_shown_at(route) {
        return Status::Idle;
    }
    match job.notes.lock().running_tools.last() {
        Some((_, name)) => Status::Running(name.clone()),
        None => Status::Thinking,
    }
}

/// Uses the platform's own status. It returns if there is none.
async fn show_as_status(job: &Job, route: &Route) {
    let post = &job.services.post;
    let adapter = post.adapter(route.account());
    if adapter.is_none_or(|adapter| adapter.statuses(route).is_none()) {
        return;
    }
    let _clear = ClearStatus { job, route };
    let mut shown = Status::Idle;
    let mut shown_at = Instant::now();
    loop {
        let status = current(job, route);
        let has_expired = status != Status::Idle && shown_at.elapsed() >= STATUS_LIFETIME;
        if status != shown || has_expired {
            if !post.status(route, status.clone()).await {
                return;
            }
            shown = status;
            shown_at = Instant::now();
        }
        sleep(INTERVAL).await;
    }
}

/// Takes the platform's status away when it is dropped, however the turn has ended.
struct ClearStatus<'a> {
    job: &'a Job,
    route: &'a Route,
}

impl Drop for ClearStatus<'_> {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(self.job.services.post.status(self.route, Status::Idle));
        }
    }
}

/// Shows the typing indicator. Once a long turn runs a tool, a message names that tool too.
async fn show_as_typing(job: &Job, route: &Route) -> Infallible {
    let mut has_message = false;
    let mut is_long = false;
    loop {
        let status = current(job, route);
        if status == Status::Idle {
            // A prompt has taken the message's place.
            has_message = false;
            sleep(INTERVAL).await;
            continue;
        }
        let is_worth_a_message = has_message || matches!(status, Status::Running(_));
        if is_long && is_worth_a_message && may_stream(job) {
            show_as_message(job, route, &status).await;
            has_message = true;
        }
        tokio::join!(job.services.post.typing(route), sleep(INTERVAL));
        is_long = true;
    }
}

/// The store ignores a text that the message has already.
async fn show_as_message(job: &Job, route: &Route, status: &Status) {
    let services = &job.services;
    let notices = &services.settings.notices;
    let text = match status {
        Status::Running(tool) => notices.fill(Notice::ToolRunning, &[("tool", tool)]),
        _ => notices.fill(Notice::Thinking, &[]),
    };
    if text.trim().is_empty() {
        return;
    }
    let Some(chunk) = services.post.render(route, &Reply::plain(text)).pop() else {
        return;
    };
    let mut part = Part::from(&chunk);
    part.extras.is_plain = true;
    let id = job.original.inbox_id();
    match services.store.show_status(id, route.clone(), part).await {
        Ok(()) => services.post.wake(route),
        Err(error) => tracing::debug!("a running tool was not shown: {error}"),
    }
}
