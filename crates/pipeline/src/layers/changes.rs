//! Notifies observers of reactions, edits and deletions. These go no further, so they cannot start
//! a turn.

use lanegate_core::{Change, Outcome};

use crate::stage::{Decision, Next, Stage};
use crate::{AllowBots, Request, Response};

pub(crate) struct Changes;

impl Stage for Changes {
    type In = Request;
    type Out = Request;

    async fn run(&self, request: Request, next: impl Next<Request>) -> Decision {
        let Some(changed) = request.message.to_change() else {
            return next.run(request).await;
        };
        let services = &request.job.services;
        let job = &request.job;
        let message = &request.message;
        let change = changed.change();
        let source = message.source();
        let mut step = job.step("change");

        if let Some(place) = &job.among_changes
            && place.front().await.is_err()
        {
            return Ok(Response::deferred());
        }

        // Platforms do not say who deleted a message, so what counts is whether that message was
        // let in.
        let is_deletion = *change == Change::Deleted;
        let was_admitted = || {
            services
                .store
                .was_admitted((&message.route()).into(), message.message_id().to_owned())
        };
        if !message.is_addressed() || (is_deletion && !was_admitted().await?) {
            step.end_with("not addressed to the bot", change);
            return Ok(Response::new(Outcome::NotMentioned));
        }
        let is_unwanted_bot = source.is_bot()
            && services.settings.policy(source.account()).allow_bots != AllowBots::All;
        if !is_deletion && (is_unwanted_bot || services.access().grant(source).await?.is_none()) {
            step.end_with("denied", change);
            return Ok(Response::new(Outcome::Unauthorized));
        }
        step.end_with("observed", change);
        services.hooks.message_changed(&job.hook_context, &changed);
        Ok(Response::new(Outcome::Observed))
    }
}
