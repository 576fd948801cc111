//! The innermost service: takes a global permit, and runs the turn.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use lanegate_core::host::TurnHost;
use lanegate_core::{Entry, Outcome, Role, TurnStart};
use lanegate_hooks::{Cause, Moment, OpenStep, Point};
use lanegate_store::TurnView;
use tokio::sync::{Semaphore, SemaphorePermit, SetOnce};
use tower::Service;

use crate::pauses::pause_keys;
use crate::request::Prompted;
use crate::stage::Decision;
use crate::turn::{self, Compacted, Host, Trigger, answered, compact, stopped_by_hook, unanswered};
use crate::{Fault, Notice, Response, Settings, background, progress};

#[derive(Clone)]
pub(crate) struct Agent {
    /// Taken last, inside the lane, so that a waiting message holds none.
    permits: Arc<Semaphore>,
}

impl Service<Prompted> for Agent {
    type Response = Response;
    type Error = Fault;
    type Future = BoxFuture<'static, Decision>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, prompted: Prompted) -> Self::Future {
        let this = self.clone();
        Box::pin(async move {
            let job = &prompted.admitted.request.job;
            let mut step = job.step("agent");
            // A later message must not replace an injected one whose turn has not begun.
            let is_owed_a_turn = job.original.is_internal() && job.place.is_interrupted();
            // Files are shown to the agent in their own turn only, so interrupting it would lose
            // them.
            let has_files = job.original.all_attachments().next().is_some();
            // Only an admin's /stop ends an alert's turn.
            let interruptible = !is_owed_a_turn && !has_files && job.original.alert().is_none();
            // An interrupted prompt goes into the transcript, so it must have passed its hooks
            // first.
            let has_passed = SetOnce::new();
            let hooks = &job.services.hooks;
            if !hooks.imports_decider(&job.hook_context.profile, Point::Prompt) {
                let _ = has_passed.set(());
            }
            let interrupted = async {
                has_passed.wait().await;
                job.place.interrupted().await;
            };
            tokio::select! {
                biased;
                () = interrupted, if interruptible => {}
                decision = this.run(&prompted, &has_passed, &mut step) => return decision,
                never = progress::keep_showing(job) => match never {},
            }
            job.place.set_owes_answer(true);
            step.end_with("interrupted", "by a later message; the next turn sees both");
            let mut response = Response::new(Outcome::Interrupted);
            // A thread's past is fetched only for a session that is still empty.
            response.entries.extend(job.notes.lock().background.clone());
            Ok(response.recording(Entry::new(Role::User, &prompted.prompt)))
        })
    }
}

impl Agent {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(settings.concurrent_turns)),
        }
    }

    async fn run(
        &self,
        Prompted { admitted, prompt }: &Prompted,
        has_passed: &SetOnce<()>,
        step: &mut OpenStep,
    ) -> Decision {
        let job = &admitted.request.job;
        let session = &admitted.session;
        let services = &job.services;
        let message = admitted.message();
        let profile = services.settings.profile(&job.hook_context.profile);
        let permit = self.permits.acquire().await;
        if services.lanes.is_draining() {
            return Ok(Response::deferred());
        }

        job.place.set_owes_answer(false);
        let pauses = pause_keys(services, message.source());
        let view = || {
            services.store.turn_view(
                message.inbox_id(),
                session.id.clone(),
                pauses.clone(),
                profile.history_chars,
            )
        };
        let mut history = match view().await? {
            TurnView::History(history) => history,
            TurnView::Cancelled => return Ok(Response::new(Outcome::Cancelled)),
            TurnView::Paused => {
                step.end_with("paused", "a person has this session");
                return Ok(Response::new(Outcome::Paused).recording(Entry::new(Role::User, prompt)));
            }
        };
        // An injected message has met no hook yet, and a plugin that is still starting may have a
        // send hook.
        services
            .hooks
            .ready(&job.hook_context.profile, Duration::MAX)
            .await;
        services
            .hooks
            .refresh_imports(&job.hook_context.profile)
            .await;
        let host = Host::new(services, job, message, &session.id);
        if history.is_cut && profile.compresses {
            let max_chars = profile.history_chars;
            let compacted = compact(&host, Trigger::Automatic { max_chars }).await?;
            if matches!(compacted, Compacted::Done)
                && let TurnView::History(shorter) = view().await?
            {
                history = shorter;
            }
        }

        if let Some(entry) = background::gather(job, &history).await? {
            let last_announcement = history.announcements.last().map(|last| last.id);
            host.add_background(entry.clone(), last_announcement);
            history.entries.push(entry);
        }

        let settings = &services.settings;
        match host.briefing().await {
            Ok(Some(text)) => history.entries.insert(0, Entry::new(Role::User, text)),
            Ok(None) => {}
            Err(reason) => return Ok(stopped_by_hook(settings, Notice::TurnHalted, &reason, step)),
        }
        let moment = || Moment::at(Point::Prompt, Cause::Unknown, prompt);
        let checked = host.consult(Point::Prompt, moment).await;
        if let Some(reason) = checked.block.or(checked.halt) {
            return Ok(stopped_by_hook(
                settings,
                Notice::PromptBlocked,
                &reason,
                step,
            ));
        }
        let _ = has_passed.set(());

        let start = TurnStart::new(message.clone(), session.id.clone());
        services.hooks.turn_started(&job.hook_context, &start);
        job.notes.lock().turn_start = Some(start);
        job.notes
            .lock()
            .turn_log
            .entries
            .push(host.user_entry(prompt));
        let ended = tokio::select! {
            biased;
            ended = turn::run(&host, prompt, checked.context, history) => ended,
            never = self.release_permit_while_asking(permit.ok(), &host) => match never {},
        };
        Ok(match ended {
            Ok(answer) => answered(&answer, job, profile.agent.name(), &settings.notices, step),
            Err(cause) => unanswered(&host, cause, step),
        })
    }

    /// Gives the permit back while the turn waits for a person, so that other turns can run. When
    /// the answer comes, the turn goes on at once, without waiting to get a permit again.
    async fn release_permit_while_asking<'a>(
        &'a self,
        mut permit: Option<SemaphorePermit<'a>>,
        host: &Host,
    ) -> Infallible {
        let mut asking = host.open_prompts.subscribe();
        loop {
            // The sender is borrowed, so these waits cannot fail.
            let _ = asking.wait_for(|count| *count > 0).await;
            drop(permit);
            let _ = asking.wait_for(|count| *count == 0).await;
            permit = self.permits.acquire().await.ok();
        }
    }
}
