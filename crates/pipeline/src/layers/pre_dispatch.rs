//! Runs `pre_gateway_dispatch`, and ends the way of messages that are not for the bot.

use std::time::Duration;

use lanegate_core::{Outcome, SendKind};
use lanegate_hooks::{Dispatched, GatewayEvent, Occasion};
use tokio::sync::Semaphore;

use crate::invocation::builtin;
use crate::stage::{Decision, Next, Stage};
use crate::{Notice, Request, Response};

const URGENT_DEADLINE: Duration = Duration::from_secs(1);
const STRANGERS_IN_FLIGHT: usize = 1000;

pub(crate) struct PreDispatch {
    /// Held until Auth has turned the stranger away.
    strangers: Semaphore,
}

impl PreDispatch {
    pub(crate) fn new() -> Self {
        Self {
            strangers: Semaphore::new(STRANGERS_IN_FLIGHT),
        }
    }

    async fn verdict(&self, request: &Request, is_stranger: bool) -> Dispatched {
        let (job, hooks) = (&request.job, &request.job.services.hooks);
        let cap = if request.is_urgent() {
            URGENT_DEADLINE
        } else {
            Duration::MAX
        };
        hooks.ready(&job.occasion.profile, cap).await;
        if !hooks.any(&job.occasion.profile, |hooks| {
            !hooks.pre_gateway_dispatch.is_empty()
        }) {
            return Dispatched::Unchanged;
        }
        if let Some(stored) = job.verdicts().dispatch {
            job.step("pre_gateway_dispatch")
                .end("stored verdict reused");
            return stored;
        }
        let occasion = Occasion {
            is_stranger,
            ..job.occasion.clone()
        };
        let verdict = hooks.dispatch(&occasion, &request.message, cap).await;
        job.keep_verdict(|kept| kept.dispatch = Some(verdict.clone()));
        verdict
    }
}

impl Stage for PreDispatch {
    type In = Request;
    type Out = Request;

    async fn run(&self, mut request: Request, next: impl Next<Request>) -> Decision {
        let job = request.job.clone();
        let services = &job.services;
        let (message, profile) = (
            &job.original,
            services.settings.profile(&job.occasion.profile),
        );
        if message.is_internal() {
            return next.run(request).await;
        }
        let mut step = job.step("pre_dispatch");
        if !services.router().serves_chat(message.source()) {
            step.end_with(
                "left alone",
                "only_chats or ignore_chats keeps the bot out of this chat",
            );
            return Ok(Response::new(Outcome::NotMentioned));
        }
        let policy = services.settings.policy(message.source().account());
        let goes_on = message.is_addressed()
            || services
                .moves
                .lists_chat(&policy.listen_only, message.source());
        let hooks_see_it = message.is_addressed() || profile.see_unaddressed;

        let mut stranger = None;
        if (goes_on || hooks_see_it) && services.access().grant(message.source()).await?.is_none() {
            stranger = self
                .strangers
                .try_acquire()
                .ok()
                .filter(|_| job.place.count_as_stranger());
            if stranger.is_none() {
                step.end_with("refused", "too many strangers' messages are waiting");
                return Ok(Response::refused());
            }
        }

        if hooks_see_it {
            services
                .webhooks()
                .announce(&job.occasion, GatewayEvent::Dispatch(message))
                .await?;
        }
        match if hooks_see_it {
            self.verdict(&request, stranger.is_some()).await
        } else {
            Dispatched::Unchanged
        } {
            Dispatched::Skipped => {
                step.end("skipped");
                return Ok(Response::new(Outcome::Skipped));
            }
            Dispatched::Denied => {
                step.end_with("refused", "a fail-closed hook failed");
                let notice = services.settings.notices.say(Notice::GuardFailed, &[]);
                return Ok(Response::refused().saying(SendKind::Error, notice));
            }
            _ if !goes_on => {
                step.end("not addressed to the bot");
                return Ok(Response::new(Outcome::NotMentioned));
            }
            Dispatched::Rewritten(text) => {
                request.message = request.message.with_text(text);
                job.place.set_command(builtin(&request.message).is_some());
                step.end("rewritten");
            }
            Dispatched::Unchanged => step.end("passed"),
        }
        next.run(request).await
    }
}
