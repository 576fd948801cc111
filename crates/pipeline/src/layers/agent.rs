//! The innermost service: takes a global permit, and runs the turn.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use lanegate_core::host::TurnHost;
use lanegate_core::{Entry, Outcome, Role, Route, SendKind, TurnStart};
use lanegate_hooks::{Cause, Moment, OpenStep, Point};
use lanegate_store::TurnView;
use tokio::sync::{Semaphore, SemaphorePermit, SetOnce};
use tokio::time::sleep;
use tower::Service;

use crate::pauses::pause_keys;
use crate::request::Prompted;
use crate::stage::Decision;
use crate::turn::{self, Compacted, Host, NoAnswer, Trigger, answered, compact, explain_error};
use crate::{Fault, Notice, Response, Services, Settings};

const TYPING_DELAY: Duration = Duration::from_millis(300);
const TYPING_GAP: Duration = Duration::from_secs(4);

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
            // A later message does not stand in for an injected one that has not had its turn.
            let is_owed_a_turn = job.original.is_internal() && job.place.is_interrupted();
            // Files are shown to the agent in their own turn only, so cutting that would lose them.
            let has_files = !job.original.attachments().is_empty();
            // Only an admin's /stop ends an alert's turn.
            let interruptible = !is_owed_a_turn && !has_files && job.original.alert().is_none();
            // A cut prompt goes into the transcript, so it must have passed its hooks.
            let has_passed = SetOnce::new_with(
                (!job
                    .services
                    .hooks
                    .imports_decider(&job.occasion.profile, Point::Prompt))
                .then_some(()),
            );
            tokio::select! {
                biased;
                _ = async { (has_passed.wait().await, job.place.interrupted().await) }, if interruptible => {}
                decision = this.run(&prompted, &has_passed, &mut step) => return decision,
                () = Self::keep_typing(&job.services, job.original.route()) => {}
            }
            job.place.set_owes_answer(true);
            step.end_with("interrupted", "by a later message; the next turn sees both");
            Ok(Response::new(Outcome::Interrupted)
                .recording(Entry::new(Role::User, &prompted.prompt)))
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
        let (job, session) = (&admitted.request.job, &admitted.session);
        let services = &job.services;
        let (message, profile) = (
            admitted.message(),
            services.settings.profile(&job.occasion.profile),
        );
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
        // An injected message has met no hook yet, and a plugin that is still starting may have a send hook.
        services
            .hooks
            .ready(&job.occasion.profile, Duration::MAX)
            .await;
        services.hooks.refresh_imports(&job.occasion.profile).await;
        let host = Host::new(services, job, message, &session.id);
        if history.is_cut
            && profile.compresses
            && matches!(
                compact(
                    &host,
                    Trigger::Automatic {
                        max_chars: profile.history_chars
                    }
                )
                .await?,
                Compacted::Done
            )
            && let TurnView::History(compacted) = view().await?
        {
            history = compacted;
        }

        let briefing = match host.briefing().await {
            Ok(briefing) => briefing,
            Err(reason) => {
                return Ok(Self::stopped_by_hook(
                    &services.settings,
                    Notice::TurnHalted,
                    &reason,
                    step,
                ));
            }
        };
        history
            .entries
            .splice(..0, briefing.map(|text| Entry::new(Role::User, text)));
        let checked = host
            .consult(Point::Prompt, || {
                Moment::at(Point::Prompt, Cause::Unknown, prompt)
            })
            .await;
        if let Some(reason) = checked.block.or(checked.halt) {
            return Ok(Self::stopped_by_hook(
                &services.settings,
                Notice::PromptBlocked,
                &reason,
                step,
            ));
        }
        let _ = has_passed.set(());

        let start = TurnStart::new(message.clone(), session.id.clone());
        services.hooks.turn_started(&job.occasion, &start);
        job.notes.lock().turn_start = Some(start);
        job.notes.lock().minutes.said.push(host.user_entry(prompt));
        let ended = tokio::select! {
            biased;
            ended = turn::run(&host, prompt, checked.context, history) => ended,
            never = self.lend_while_asking(permit.ok(), &host) => match never {},
        };
        let notices = &services.settings.notices;
        let (outcome, notice) = match ended {
            Ok(answer) => {
                return Ok(answered(&answer, job, profile.agent.name(), notices, step));
            }
            Err(NoAnswer::Agent(_)) if job.notes.lock().is_cut_by_restore => {
                step.end_with(
                    "interrupted",
                    "it is from a restored backup, so its tools may have run already",
                );
                (Outcome::Interrupted, notices.say(Notice::CutByRestart, &[]))
            }
            Err(NoAnswer::Agent(error)) => {
                tracing::warn!("the turn failed: {error}");
                step.end_with("failed", &error);
                let words = || {
                    services
                        .settings
                        .secrets
                        .redact(&error.to_string())
                        .into_owned()
                };
                host.mention(Point::TurnFailed, || {
                    Moment::at(Point::TurnFailed, Cause::Unknown, &words())
                });
                (Outcome::Failed, explain_error(&error, notices))
            }
            Err(NoAnswer::Halted(reason)) => {
                return Ok(Self::stopped_by_hook(
                    &services.settings,
                    Notice::TurnHalted,
                    &reason,
                    step,
                ));
            }
            Err(NoAnswer::Guard) => {
                step.end_with("refused", "a fail-closed hook failed");
                (Outcome::Refused, notices.say(Notice::GuardFailed, &[]))
            }
        };
        Ok(Response::new(outcome).saying(SendKind::Error, notice))
    }

    fn stopped_by_hook(
        settings: &Settings,
        notice: Notice,
        reason: &str,
        step: &mut OpenStep,
    ) -> Response {
        step.end_with("refused", "by an imported hook");
        Response::refused().saying(
            SendKind::Notice,
            settings
                .notices
                .say(notice, &[("reason", &settings.secrets.redact(reason))]),
        )
    }

    /// A turn that waits for a person must not keep others from theirs. It goes on at once with the answer.
    async fn lend_while_asking<'a>(
        &'a self,
        mut permit: Option<SemaphorePermit<'a>>,
        host: &Host,
    ) -> Infallible {
        let mut asking = host.open_prompts.subscribe();
        loop {
            drop(asking.wait_for(|count| *count > 0).await);
            drop(permit);
            drop(asking.wait_for(|count| *count == 0).await);
            permit = self.permits.acquire().await.ok();
        }
    }

    async fn keep_typing(services: &Services, route: Route) {
        sleep(TYPING_DELAY).await;
        loop {
            let typing =
                (!services.prompts.is_shown_at(&route)).then(|| services.post.typing(&route));
            tokio::join!(OptionFuture::from(typing), sleep(TYPING_GAP));
        }
    }
}
