//! Acts without waiting for the lane: answers to prompts, commands, presses, old backlog, drain, and the busy policy.

use std::time::Duration;

use lanegate_core::{PRESS_COMMAND, SendKind};
use lanegate_util::Millis;

use crate::commands;
use crate::invocation::{Invocation, builtin};
use crate::press::{Press, press};
use crate::request::Authorized;
use crate::stage::{Decision, Next, Stage};
use crate::{Busy, Notice, Outgoing, Response};

const MAX_BACKLOG_AGE: Duration = Duration::from_secs(24 * 3600);
const BACKLOG_NOTICE_GAP: Duration = Duration::from_secs(3600);

pub(crate) struct Control;

impl Stage for Control {
    type In = Authorized;
    type Out = Authorized;

    async fn run(&self, mut authorized: Authorized, next: impl Next<Authorized>) -> Decision {
        let (job, message) = (
            authorized.request.job.clone(),
            authorized.request.message.clone(),
        );
        let services = &job.services;
        let mut step = job.step("control");
        if Millis::now().since(job.accepted_at.min(message.sent_at().into())) > MAX_BACKLOG_AGE {
            step.end_with("refused", "it is over 24 hours old");
            let once = Some((format!("too_old {}", message.route()), BACKLOG_NOTICE_GAP));
            let notice = Outgoing::new(
                SendKind::Notice,
                services.settings.notices.say(Notice::TooOld, &[]),
            );
            return Ok(Response::refused().sending(Outgoing { once, ..notice }));
        }

        let attempt = job.answer.lock().take();
        if let Some(attempt) = attempt
            && let Some(response) = attempt
                .resolve(services, message.source(), &mut step)
                .await?
        {
            commands::observe(services, &authorized).await;
            return Ok(response);
        }

        let may_steer = message.is_addressed() && !message.is_internal();
        let command = |text| {
            Invocation::parse(&services.hooks, &job.occasion.profile, text)
                .filter(|_| may_steer && !message.is_forwarded())
        };
        let value;
        let mut invocation = command(message.text());
        if let Some(Invocation { args, .. }) = invocation.take_if(|it| it.name == PRESS_COMMAND) {
            value = match press(services, &authorized, args, &mut step).await? {
                Press::Answered(response) => return Ok(response),
                Press::Says(value) => value,
            };
            authorized.request.message = message.clone().with_text(value.clone());
            job.place
                .set_command(builtin(&authorized.request.message).is_some());
            (invocation, step) = (command(&value), job.step("control"));
        }
        if let Some(invocation) = invocation {
            return commands::run(services, &authorized, invocation, step).await;
        }
        if services.lanes.is_draining() {
            step.end("draining");
            return Ok(Response::deferred());
        }
        if may_steer && services.prompts.is_reminder_due(&message) {
            let words = Outgoing::new(
                SendKind::Notice,
                services.settings.notices.say(Notice::StillWaiting, &[]),
            );
            services
                .outbox()
                .send(&job.occasion, &message.route(), words)
                .await?;
        }
        // Lane refuses a message during a pause, and a refused message must not cut a turn.
        let interrupts = may_steer
            && services.settings.profile(&job.occasion.profile).busy == Busy::Interrupt
            && !services.store.is_paused(services.scope.as_str()).await?;
        if interrupts {
            job.place.set_interrupts();
        }
        step.end("passed");
        next.run(authorized).await
    }
}
