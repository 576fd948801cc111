//! Waits until a message is first in its lane, checks that it may still run, and opens its session.

use std::time::Duration;

use lanegate_core::{Entry, MessageEvent, Outcome, Role, SendKind};
use lanegate_hooks::Point;
use lanegate_lanes::TurnedAway;
use lanegate_settings::Grant;
use lanegate_store::StoreError;
use tokio::time::timeout;

use crate::lifecycle::open_session;
use crate::model_input::prompt;
use crate::pauses::is_paused_here;
use crate::request::Authorized;
use crate::stage::{Decision, Next, Stage};
use crate::{Admitted, Busy, Fault, Notice, Outgoing, Response, Services};

/// Hooks and turns have deadlines of their own. This frees the lane from anything else, such as a stuck layer.
const BEYOND_THE_TURN: Duration = Duration::from_secs(3600);
/// The rest of the queue is kept for people, whom a storm of alerts must not lock out.
const QUEUE_FOR_ALERTS: usize = 50;
/// A flood is told once, or the notices would hold up the answers.
const QUEUE_NOTICE_GAP: Duration = Duration::from_secs(30);

pub(crate) struct Lane;

impl Stage for Lane {
    type In = Authorized;
    type Out = Admitted;

    async fn run(
        &self,
        Authorized { request, .. }: Authorized,
        next: impl Next<Admitted>,
    ) -> Decision {
        let job = request.job.clone();
        let (services, message) = (&job.services, &request.message);
        let (profile, notices) = (
            services.settings.profile(&job.occasion.profile),
            &services.settings.notices,
        );
        let mut step = job.step("lane");

        if message.alert().is_some() && job.place.queue_length() >= QUEUE_FOR_ALERTS {
            step.end_with(
                "refused",
                "too many messages are waiting for the agent to look into this alert",
            );
            return Ok(Response::refused());
        }
        // Only text can join another message's turn.
        let is_typed =
            message.is_addressed() && !message.is_internal() && message.attachments().is_empty();
        let mergeable = profile.busy == Busy::Collect && is_typed;
        if profile.busy == Busy::Steer && is_typed && may_steer(services, message).await? {
            job.place.offer_steer(prompt(message, profile));
        }
        match job.place.queue_for_front(mergeable).await {
            Ok(()) => {}
            Err(TurnedAway::Steered) => {
                step.end("steered the running turn");
                return Ok(Response::new(Outcome::Merged));
            }
            Err(TurnedAway::QueueFull) => {
                step.end_with("refused", "the queue is full");
                let once = Some((
                    format!("queue_full {}", message.session_key()),
                    QUEUE_NOTICE_GAP,
                ));
                let notice = Outgoing::new(SendKind::Notice, notices.say(Notice::QueueFull, &[]));
                return Ok(Response::refused().sending(Outgoing { once, ..notice }));
            }
            Err(TurnedAway::Draining | TurnedAway::Gone) => return Ok(Response::deferred()),
        }

        // Access and pause may have changed while it waited, not least by a command just ahead of it.
        let Some(grant) = services.access().grant_for(message).await? else {
            step.end_with("denied", "access was withdrawn while it waited");
            return Ok(Response::new(Outcome::Unauthorized));
        };
        let standing = services
            .store
            .standing(message.session_key().clone(), services.scope.clone())
            .await?;
        if standing.scope_paused {
            step.end_with("refused", "the gateway is paused");
            return Ok(
                Response::refused().saying(SendKind::Notice, notices.say(Notice::Paused, &[]))
            );
        }

        let session = open_session(services, &job, standing.session).await?;
        if !message.is_addressed() {
            step.end_with("recorded", "the chat is listen-only");
            let heard = Entry::new(Role::User, prompt(message, profile));
            return Ok(Response::new(Outcome::NotMentioned).recording(heard));
        }
        step.end("admitted");
        let deadline = profile.turn_timeout.saturating_add(BEYOND_THE_TURN);
        let admitted = Admitted {
            request,
            session,
            is_admin: grant == Grant::Admins,
        };
        timeout(deadline, next.run(admitted))
            .await
            .map_err(|_| Fault::LaneDeadline(deadline))?
    }
}

/// Steered text never reaches the front of the lane, where prompt hooks run and pauses are checked.
async fn may_steer(services: &Services, message: &MessageEvent) -> Result<bool, StoreError> {
    let has_prompt_hooks = services.hooks.imports(
        &services.settings.profile(message.source().profile()).name,
        Point::Prompt,
    );
    Ok(!has_prompt_hooks
        && !services.store.is_paused(services.scope.as_str()).await?
        && !is_paused_here(services, message.source()).await?)
}
