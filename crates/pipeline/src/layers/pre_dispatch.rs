//! Runs `pre_gateway_dispatch`, limits the messages of strangers, and ends messages that are not
//! for the bot.

use std::time::Duration;

use lanegate_core::{Outcome, SendKind};
use lanegate_hooks::{Dispatched, GatewayEvent, HookContext};
use tokio::sync::Semaphore;

use crate::invocation::builtin;
use crate::stage::{Decision, Next, Stage};
use crate::{Notice, Request, Response, handoff, runs};

const URGENT_DEADLINE: Duration = Duration::from_secs(1);
const STRANGERS_IN_FLIGHT: usize = 1000;

pub(crate) struct PreDispatch {
    /// A stranger's message holds a permit for each of its places in memory, until Auth
    /// has refused it.
    strangers: Semaphore,
}

impl PreDispatch {
    pub(crate) fn new() -> Self {
        Self {
            strangers: Semaphore::new(STRANGERS_IN_FLIGHT),
        }
    }

    async fn verdict(&self, request: &Request, is_stranger: bool) -> Dispatched {
        let job = &request.job;
        let hooks = &request.job.services.hooks;
        let time_limit = if request.is_urgent() {
            URGENT_DEADLINE
        } else {
            Duration::MAX
        };
        hooks.ready(&job.hook_context.profile, time_limit).await;
        let has_hooks = hooks.any(&job.hook_context.profile, |hooks| {
            !hooks.pre_gateway_dispatch.is_empty()
        });
        if !has_hooks {
            return Dispatched::Unchanged;
        }
        if let Some(stored) = job.verdicts().dispatch {
            job.step("pre_gateway_dispatch")
                .end("stored verdict reused");
            return stored;
        }
        let hook_context = HookContext {
            is_stranger,
            ..job.hook_context.clone()
        };
        let verdict = hooks
            .dispatch(&hook_context, &request.message, time_limit)
            .await;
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
        let message = &job.original;
        let profile = services.settings.profile(&job.hook_context.profile);
        if let Some(begun) = job.resumed() {
            request.message = begun.message;
            return next.run(request).await;
        }
        if let Some(response) = message.run().and_then(|run| runs::begin(&job, run)) {
            return Ok(response);
        }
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
        let is_for_bot = message.is_addressed() || handoff::concerns_desk(&job).await?;
        let goes_on = is_for_bot
            || services
                .moves
                .lists_chat(&policy.listen_only, message.source());
        let hooks_see_it = is_for_bot || profile.see_unaddressed;

        let mut stranger_permit = None;
        let access = services.access();
        if (goes_on || hooks_see_it)
            && access
                .grant_knowing(message, job.sender_now())
                .await?
                .is_none()
        {
            stranger_permit = self
                .strangers
                .try_acquire_many(job.places.try_into().unwrap_or(u32::MAX))
                .ok()
                .filter(|_| job.place.count_as_stranger());
            if stranger_permit.is_none() {
                step.end_with("refused", "too many strangers' messages are waiting");
                return Ok(Response::refused());
            }
        }

        let verdict = if hooks_see_it {
            let event = GatewayEvent::Dispatch(message);
            services
                .webhooks()
                .announce(&job.hook_context, event)
                .await?;
            self.verdict(&request, stranger_permit.is_some()).await
        } else {
            Dispatched::Unchanged
        };
        match verdict {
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
