//! Handles whatever must not wait for the lane: old backlog, answers to prompts, button presses,
//! commands, draining, and `busy = "interrupt"`.

use std::time::Duration;

use lanegate_core::{ChatType, MessageEvent, Outcome, PRESS_COMMAND, SendKind};
use lanegate_store::RETENTION;
use lanegate_util::Millis;

use crate::commands;
use crate::invocation::{Invocation, builtin};
use crate::press::{Press, press};
use crate::request::Authorized;
use crate::stage::{Decision, Next, Stage};
use crate::{Busy, Notice, Outgoing, Response, Services};

const MAX_BACKLOG_AGE: Duration = Duration::from_secs(24 * 3600);
const BACKLOG_NOTICE_INTERVAL: Duration = Duration::from_secs(3600);
const UNREADABLE_NOTICE_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Control;

impl Stage for Control {
    type In = Authorized;
    type Out = Authorized;

    async fn run(&self, mut authorized: Authorized, next: impl Next<Authorized>) -> Decision {
        let job = authorized.request.job.clone();
        let message = authorized.request.message.clone();
        let services = &job.services;
        if job.is_resumed {
            return next.run(authorized).await;
        }
        let mut step = job.step("control");
        let verdicts = job.verdicts();
        let sent_at = job.accepted_at.min(message.sent_at().into());
        let age = if job.is_behind_parked_turn {
            job.accepted_at.since(sent_at)
        } else {
            Millis::now().since(sent_at)
        };
        if age > MAX_BACKLOG_AGE && !verdicts.is_timely && message.run().is_none() {
            step.end_with("refused", "it is over 24 hours old");
            return Ok(too_old(services, &message));
        }
        if let Some(reason) = message.inbound().unreadable_reason() {
            step.end_with("refused", format!("it cannot be read: {reason}"));
            return Ok(unreadable(services, &message));
        }
        if job.is_behind_parked_turn {
            job.keep_verdict(|kept| kept.is_timely = true);
        }

        let attempt = job.answer.lock().take();
        if attempt.is_none() && verdicts.has_answered {
            step.end_with("answered", "before a restart");
            return Ok(Response::new(Outcome::Answered));
        }
        if let Some(attempt) = attempt
            && let Some(response) = attempt.resolve(&job, &mut step).await?
        {
            commands::observe(services, &authorized).await;
            return Ok(response);
        }

        let is_from_sender = message.is_addressed() && !message.is_internal();
        let own_text = message.inbound().own_text();
        let command = |text| {
            Invocation::parse(services, &job.hook_context.profile, text).filter(|_| is_from_sender)
        };
        let value;
        let mut invocation = command(&own_text);
        if let Some(pressed) = invocation.take_if(|command| command.name == PRESS_COMMAND) {
            value = match Box::pin(press(services, &authorized, pressed.args, &mut step)).await? {
                Press::Answered(response) => return Ok(response),
                Press::Says(value) => value,
            };
            authorized.request.message = message.clone().with_text(value.clone());
            job.place
                .set_command(builtin(&authorized.request.message).is_some());
            invocation = command(&value);
            step = job.step("control");
        }
        if let Some(invocation) = invocation {
            return Box::pin(commands::run(services, &authorized, invocation, step)).await;
        }
        if services.lanes.is_draining() {
            step.end("draining");
            return Ok(Response::deferred());
        }
        if is_from_sender && let Some(request_id) = services.prompts.due_nudge(&message) {
            let notice = services.settings.notices.say(Notice::StillWaiting, &[]);
            let reminder = Outgoing {
                once: Some((format!("still_waiting {request_id}"), RETENTION)),
                ..Outgoing::new(SendKind::Notice, notice)
            };
            let outbox = services.outbox();
            Box::pin(outbox.send(&job.hook_context, &message.route(), reminder)).await?;
        }
        // A message that a pause or a budget is going to refuse must not interrupt a turn.
        let interrupts = is_from_sender
            && services.settings.profile(&job.hook_context.profile).busy == Busy::Interrupt
            && !services.store.is_paused(services.scope.as_str()).await?
            && crate::budgets::count_message(&job).await?.is_none();
        if interrupts {
            job.place.set_interrupts();
        }
        step.end("passed");
        next.run(authorized).await
    }
}

/// A long backlog gets one notice for each chat, and not one for each message.
fn too_old(services: &Services, message: &MessageEvent) -> Response {
    let notice = services.settings.notices.say(Notice::TooOld, &[]);
    let key = format!("too_old {}", message.route());
    Response::refused().sending(Outgoing {
        once: Some((key, BACKLOG_NOTICE_INTERVAL)),
        ..Outgoing::new(SendKind::Notice, notice)
    })
}

/// In a group, such messages may not be meant for the bot, so they get a notice less often.
fn unreadable(services: &Services, message: &MessageEvent) -> Response {
    let notice = services.settings.notices.say(Notice::Unreadable, &[]);
    let sender = message.source().user_id().unwrap_or_default();
    let key = format!("unreadable {} {sender}", message.route());
    let interval = match message.source().chat_type() {
        ChatType::Dm => UNREADABLE_NOTICE_INTERVAL,
        _ => BACKLOG_NOTICE_INTERVAL,
    };
    Response::refused().sending(Outgoing {
        once: Some((key, interval)),
        ..Outgoing::new(SendKind::Notice, notice)
    })
}
