//! Shows an alert in its chat before the agent works on it, and notifies hooks when it begins and
//! ends.

use std::sync::Arc;

use lanegate_core::{Alert, Outcome, SendKind};
use lanegate_hooks::{Cause, Conversation, Moment, Point};
use lanegate_store::RETENTION;

use crate::request::Job;
use crate::stage::{Decision, Next, Stage};
use crate::{Notice, Outgoing, Request};

pub(crate) struct Alerts;

impl Stage for Alerts {
    type In = Request;
    type Out = Request;

    async fn run(&self, request: Request, next: impl Next<Request>) -> Decision {
        let job = request.job.clone();
        let Some(alert) = job.original.alert() else {
            return next.run(request).await;
        };
        // A message that may have caused a crash must not reach a hook before Replay has checked
        // it.
        let is_announced = job.is_resumed || job.verdicts().has_queued;
        if !job.crash_record.is_suspect() && !is_announced {
            Box::pin(announce(&job, alert)).await;
        }
        let response = next.run(request).await?;
        if response.outcome != Outcome::Pending {
            Box::pin(notify_hooks(
                &job,
                alert,
                Point::AlertCompleted,
                response.outcome.into(),
            ))
            .await;
        }
        Ok(response)
    }
}

/// Sends the alert to its chat. People must see it even if the queue is full or the model is down.
async fn announce(job: &Job, alert: &Alert) {
    let services = &job.services;
    let mut step = job.step("alert");
    let Alert {
        source,
        event_type,
        severity,
        title,
        ..
    } = alert;
    let words = services.settings.notices.say(
        Notice::Alert,
        &[
            ("source", source),
            ("event", event_type),
            ("severity", severity),
            ("title", title),
        ],
    );
    let once = Some((format!("alert {}", job.original.inbox_id()), RETENTION));
    let notice = Outgoing {
        once,
        ..Outgoing::new(SendKind::Notice, words)
    };
    let sends = services
        .outbox()
        .prepare(&job.hook_context, &job.original.route(), vec![notice])
        .await;
    match services.outbox().commit_sends(sends).await {
        Ok(_) => step.end_with("announced", format_args!("{source}, {event_type}: {title}")),
        Err(error) => step.end_with("not announced", error),
    }
    notify_hooks(job, alert, Point::AlertReceived, "").await;
}

async fn notify_hooks(job: &Job, alert: &Alert, point: Point, text: &str) {
    let hooks = &job.services.hooks;
    hooks.refresh_imports(&job.hook_context.profile).await;
    let moment = Moment {
        alert: Some(alert.clone()),
        ..Moment::at(point, Cause::Unknown, text)
    };
    let conversation = Arc::new(Conversation::of_alert(job.original.session_key()));
    hooks
        .consult(&job.hook_context, &conversation, moment)
        .await;
}
