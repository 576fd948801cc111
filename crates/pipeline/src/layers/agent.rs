//! The innermost service: runs a turn to its end, through any waits on the way.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use lanegate_core::{Entry, Outcome, Role};
use lanegate_hooks::{OpenStep, Point};
use tokio::sync::{Semaphore, SemaphorePermit, SetOnce};
use tower::Service;

use super::lane::access_withdrawn;
use crate::journal::{self, Waited};
use crate::request::{Job, Prompted};
use crate::stage::Decision;
use crate::turn::{self, Host, Prepared, answered, unanswered};
use crate::{Fault, Response, Settings, handoff, progress};

type Permits<'a> = [Option<SemaphorePermit<'a>>; 2];

#[derive(Clone)]
pub(crate) struct Agent {
    /// Taken last, inside the lane, so that a waiting message holds none.
    permits: Arc<Semaphore>,
    /// Injected messages and runs need one of these first, so that people always find room.
    background_permits: Arc<Semaphore>,
}

impl Service<Prompted> for Agent {
    type Response = Response;
    type Error = Fault;
    type Future = BoxFuture<'static, Decision>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, prompted: Prompted) -> Self::Future {
        Box::pin(self.clone().serve(prompted))
    }
}

impl Agent {
    pub(crate) fn new(settings: &Settings) -> Self {
        let all = settings.concurrent_turns;
        Self {
            permits: Arc::new(Semaphore::new(all)),
            background_permits: Arc::new(Semaphore::new(all - all / 4)),
        }
    }

    async fn serve(self, prompted: Prompted) -> Decision {
        let job = &prompted.admitted.request.job;
        // A later message must not replace an injected one whose turn has not begun.
        let is_owed_a_turn =
            job.original.is_internal() && !job.is_resumed && job.place.is_interrupted();
        // Only a stop ends the turn of an alert, a schedule or a reminder.
        let may_be_interrupted = !is_owed_a_turn && !job.original.is_unattended();
        loop {
            if handoff::has_taken_over(job).await? {
                return Ok(with_staff(job, &prompted.prompt));
            }
            let is_waiting = job.journal.lock().is_waiting();
            if is_waiting
                && let Some(response) = Box::pin(wait(&prompted, may_be_interrupted)).await?
            {
                return Ok(response);
            }
            // This is boxed so that its memory is freed during a wait.
            let work = Box::pin(self.work_unless_interrupted(&prompted, may_be_interrupted));
            if let Some(response) = work.await? {
                return Ok(response);
            }
        }
    }

    /// Returns `None` if the turn has to wait.
    async fn work_unless_interrupted(
        &self,
        prompted: &Prompted,
        may_be_interrupted: bool,
    ) -> Result<Option<Response>, Fault> {
        let job = &prompted.admitted.request.job;
        // The model has not seen the files yet, so interrupting the turn would lose them.
        let has_files = job.original.all_attachments().next().is_some();
        // An interrupted prompt goes into the transcript, so it must have passed its hooks first.
        let has_passed = SetOnce::new();
        let hooks = &job.services.hooks;
        if !hooks.imports_decider(&job.hook_context.profile, Point::Prompt) {
            let _ = has_passed.set(());
        }
        let interruption = async {
            has_passed.wait().await;
            job.place.interrupted().await;
        };
        let mut step = job.step("agent");
        tokio::select! {
            biased;
            () = interruption, if may_be_interrupted && !has_files => {}
            worked = self.work(prompted, &has_passed, &mut step) => return worked,
            never = progress::keep_showing(job) => match never {},
        }
        step.end_with("interrupted", "by a later message; the next turn sees both");
        Ok(Some(interrupted(job, &prompted.prompt)))
    }

    async fn work(
        &self,
        prompted: &Prompted,
        has_passed: &SetOnce<()>,
        step: &mut OpenStep,
    ) -> Result<Option<Response>, Fault> {
        let job = &prompted.admitted.request.job;
        let services = &job.services;
        let permits = self.acquire(job).await;
        if services.lanes.is_draining() {
            return Ok(Some(Response::deferred()));
        }
        job.place.set_owes_answer(false);
        // An injected message has met no hook yet, and a plugin that is still starting may have a
        // send hook.
        let profile = &job.hook_context.profile;
        services.hooks.ready(profile, Duration::MAX).await;
        services.hooks.refresh_imports(profile).await;

        let admitted = &prompted.admitted;
        let host = Host::new(services, job, admitted.message(), &admitted.session.id);
        let start = match turn::prepare(&host, &prompted.prompt, step).await? {
            Prepared::Ready(start) => start,
            Prepared::Ended(response) => return Ok(Some(response)),
        };
        let _ = has_passed.set(());
        let ended = tokio::select! {
            biased;
            ended = turn::run(&host, &prompted.prompt, start) => ended,
            never = self.release_while_asking(permits, &host) => match never {},
        };
        let agent = host.profile().agent.name();
        Ok(match ended {
            Ok(answer) => Some(answered(
                &answer,
                job,
                agent,
                &services.settings.notices,
                step,
            )),
            Err(cause) => Box::pin(unanswered(&host, cause, step)).await?,
        })
    }

    async fn acquire(&self, job: &Job) -> Permits<'_> {
        let mut background = None;
        if job.original.is_internal() && job.original.alert().is_none() {
            background = self.background_permits.acquire().await.ok();
        }
        [background, self.permits.acquire().await.ok()]
    }

    /// Gives the permits back while a turn that cannot be parked waits for a person, so that other
    /// turns can run. When the answer comes, the turn goes on without waiting to get them again.
    async fn release_while_asking<'a>(
        &'a self,
        mut permits: Permits<'a>,
        host: &Host,
    ) -> Infallible {
        let mut asking = host.open_prompts.subscribe();
        loop {
            // The sender is borrowed, so these waits cannot fail.
            let _ = asking.wait_for(|count| *count > 0).await;
            drop(permits);
            let _ = asking.wait_for(|count| *count == 0).await;
            permits = self.acquire(&host.job).await;
        }
    }
}

/// Waits for a person or for the model. Returns `None` if the turn can go on.
async fn wait(prompted: &Prompted, may_be_interrupted: bool) -> Result<Option<Response>, Fault> {
    let job = &prompted.admitted.request.job;
    // In an outage, the model may not have seen the message's files yet.
    let has_files = job.original.all_attachments().next().is_some();
    let would_lose_files = has_files && job.journal.lock().outage.is_some();
    match journal::wait(job, may_be_interrupted && !would_lose_files).await? {
        Waited::OnDisk => return Ok(Some(Response::deferred())),
        Waited::Interrupted => return Ok(Some(interrupted(job, &prompted.prompt))),
        Waited::Over => {}
    }
    if job
        .services
        .access()
        .grant_for(&job.original)
        .await?
        .is_none()
    {
        return Ok(Some(access_withdrawn(job)));
    }
    if handoff::has_taken_over(job).await? {
        return Ok(Some(with_staff(job, &prompted.prompt)));
    }
    if !turn::take_answer(job).await? {
        return Ok(Some(Response::new(Outcome::Cancelled)));
    }
    Ok(None)
}

fn with_staff(job: &Job, prompt: &str) -> Response {
    job.step("agent")
        .end_with("paused", "staff have this conversation");
    Response::new(Outcome::Paused).recording(Entry::new(Role::User, prompt))
}

/// Leaves the prompt in the transcript, for the turn of the message that has interrupted it.
fn interrupted(job: &Job, prompt: &str) -> Response {
    job.place.set_owes_answer(true);
    let mut response = Response::new(Outcome::Interrupted);
    // This saves the next turn from fetching a thread's past again.
    response.entries.extend(job.notes.lock().background.clone());
    response.recording(Entry::new(Role::User, prompt))
}
