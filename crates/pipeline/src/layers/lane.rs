//! Waits until a message is first in its lane, checks that it may still run, and opens its session.

use std::time::Duration;

use lanegate_core::{Entry, MessageEvent, Outcome, Role, SendKind};
use lanegate_hooks::Point;
use lanegate_lanes::TurnedAway;
use lanegate_settings::Grant;
use lanegate_store::{StoreError, persistently};
use tokio::time::timeout;

use crate::lifecycle::open_session;
use crate::model_input::prompt;
use crate::pauses::is_paused_here;
use crate::request::{Authorized, Job};
use crate::stage::{Decision, Next, Stage};
use crate::{Admitted, Busy, Fault, Notice, Outgoing, Request, Response, budgets};

/// How much longer than its turn's timeout a message may hold the lane. Hooks and turns have
/// deadlines of their own, so this is for anything else, such as a stuck layer.
const LANE_GRACE: Duration = Duration::from_secs(3600);
/// Alerts are refused once the queue is this long, so that they cannot lock people out.
const MAX_QUEUE_FOR_ALERTS: usize = 50;
/// A full queue is reported only this often, or the notices would delay the answers.
const QUEUE_NOTICE_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Lane;

impl Stage for Lane {
    type In = Authorized;
    type Out = Admitted;

    async fn run(
        &self,
        Authorized { request, .. }: Authorized,
        next: impl Next<Admitted>,
    ) -> Decision {
        if request.job.is_resumed {
            return Box::pin(resume(request, next)).await;
        }
        let job = request.job.clone();
        let services = &job.services;
        let message = &request.message;
        let profile = services.settings.profile(&job.hook_context.profile);
        let notices = &services.settings.notices;
        let mut step = job.step("lane");

        if message.alert().is_some() && job.place.queue_length() >= MAX_QUEUE_FOR_ALERTS {
            step.end_with(
                "refused",
                "too many messages are waiting for the agent to look into this alert",
            );
            return Ok(Response::refused());
        }
        // Only text can join another message's turn.
        let is_typed = message.is_addressed()
            && !message.is_internal()
            && message.all_attachments().next().is_none();
        let mergeable = profile.busy == Busy::Collect && is_typed;
        if profile.busy == Busy::Steer && is_typed && may_steer(&job, message).await? {
            job.place.offer_steer(prompt(message, profile));
        }
        match queue_for_front(&job, mergeable).await? {
            Ok(()) => {}
            Err(TurnedAway::Steered) => {
                step.end("steered the running turn");
                return Ok(Response::new(Outcome::Merged));
            }
            Err(TurnedAway::QueueFull) => {
                step.end_with("refused", "the queue is full");
                let once = Some((
                    format!("queue_full {}", message.session_key()),
                    QUEUE_NOTICE_INTERVAL,
                ));
                let notice = Outgoing::new(SendKind::Notice, notices.say(Notice::QueueFull, &[]));
                return Ok(Response::refused().sending(Outgoing { once, ..notice }));
            }
            Err(TurnedAway::Draining) => return Ok(Response::deferred()),
            Err(TurnedAway::Gone) => {
                step.end_with("waits on disk", "behind a parked turn");
                return Ok(Response::deferred());
            }
        }

        // Access and pause may have changed while it waited, for example by a command just ahead of
        // it.
        let key = message.session_key().clone();
        let standing = services
            .store
            .standing(key, services.scope.clone(), message.source().clone())
            .await?;
        let access = services.access();
        let Some(grant) = access.grant_knowing(message, standing.sender).await? else {
            step.end_with("denied", "access was withdrawn while it waited");
            return Ok(Response::new(Outcome::Unauthorized));
        };
        if standing.scope_paused {
            step.end_with("refused", "the gateway is paused");
            return Ok(
                Response::refused().saying(SendKind::Notice, notices.say(Notice::Paused, &[]))
            );
        }

        let session = open_session(services, &job, standing.session).await?;
        if !message.is_addressed() {
            step.end_with("recorded", "the chat is listen-only");
            let entry = Entry::new(Role::User, prompt(message, profile));
            return Ok(Response::new(Outcome::NotMentioned).recording(entry));
        }
        step.end("admitted");
        let admitted = Admitted {
            request,
            session,
            is_admin: grant == Grant::Admins,
        };
        hold_lane(admitted, next).await
    }
}

/// Waits for the lane. A crash during that wait says nothing about a message that is suspected of
/// an earlier one.
async fn queue_for_front(job: &Job, mergeable: bool) -> Result<Result<(), TurnedAway>, StoreError> {
    if job.place.waiting().is_some() {
        job.keep_verdict(|kept| kept.has_queued = true);
    }
    let store = &job.services.store;
    let id = job.original.inbox_id();
    if job.crash_record.crashes == 0 {
        return Ok(job.place.queue_for_front(mergeable).await);
    }
    persistently(|| store.set_idle(id, true)).await?;
    let waited = job.place.queue_for_front(mergeable).await;
    match waited {
        Err(TurnedAway::Gone) => persistently(|| store.acquit(id)).await?,
        _ => persistently(|| store.set_idle(id, false)).await?,
    }
    Ok(waited)
}

/// Admits a turn that goes on from its journal, unless its sender has lost access meanwhile.
async fn resume(request: Request, next: impl Next<Admitted>) -> Decision {
    let job = request.job.clone();
    let services = &job.services;
    if job.place.front().await.is_err() {
        return Ok(Response::deferred());
    }
    let Some(grant) = services.access().grant_for(&job.original).await? else {
        return Ok(access_withdrawn(&job));
    };
    let stored = services
        .store
        .session(job.original.session_key().clone())
        .await?;
    let admitted = Admitted {
        session: open_session(services, &job, stored).await?,
        request,
        is_admin: grant == Grant::Admins,
    };
    hold_lane(admitted, next).await
}

pub(super) fn access_withdrawn(job: &Job) -> Response {
    job.step("lane")
        .end_with("denied", "access was withdrawn while it waited");
    Response::new(Outcome::Unauthorized)
}

async fn hold_lane(admitted: Admitted, next: impl Next<Admitted>) -> Decision {
    let job = &admitted.request.job;
    let profile = job.services.settings.profile(&job.hook_context.profile);
    // A turn that cannot be unloaded spends its waits here too.
    let waits = profile.approval_timeout + profile.clarify_timeout + profile.outage_patience;
    let deadline = profile.turn_timeout.saturating_add(waits + LANE_GRACE);
    timeout(deadline, next.run(admitted))
        .await
        .map_err(|_| Fault::LaneDeadline(deadline))?
}

/// Whether a message may be added to the running turn. Such text never reaches the front of the
/// lane, so it may not if prompt hooks, a pause or a budget would stop it there.
async fn may_steer(job: &Job, message: &MessageEvent) -> Result<bool, StoreError> {
    let services = &job.services;
    let has_prompt_hooks = services.hooks.imports(
        &services.settings.profile(message.source().profile()).name,
        Point::Prompt,
    );
    Ok(!has_prompt_hooks
        && !services.store.is_paused(services.scope.as_str()).await?
        && !is_paused_here(services, message.source()).await?
        && budgets::count_message(job).await?.is_none())
}
