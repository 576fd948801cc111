//! Lets in listed and paired senders, offers strangers a pairing code, and guards against bots.

use lanegate_core::Outcome;
use lanegate_hooks::GatewayEvent;
use lanegate_settings::Grant;
use lanegate_store::Chat;

use super::loop_guard::LoopGuard;
use crate::request::Authorized;
use crate::stage::{Decision, Next, Stage};
use crate::{Request, Response, pairing};

#[derive(Default)]
pub(crate) struct Auth {
    loop_guard: LoopGuard,
}

impl Stage for Auth {
    type In = Request;
    type Out = Authorized;

    async fn run(&self, request: Request, next: impl Next<Authorized>) -> Decision {
        let services = &request.job.services;
        let job = &request.job;
        let message = &request.message;
        let source = message.source();
        // Lane checks access again, and a turn that goes on must not be offered a pairing code.
        if job.is_resumed {
            let is_admin = services.access().is_admin(source);
            return next.run(Authorized { request, is_admin }).await;
        }
        let mut step = job.step("auth");
        let policy = services.settings.policy(source.account());
        let from_bot = source.is_bot() && !message.is_internal();

        let grant = services
            .access()
            .grant_knowing(message, job.sender_now())
            .await?;
        let Some(grant) =
            grant.filter(|_| !from_bot || policy.admits_bot(source, message.addressee()))
        else {
            services.hooks.unauthorized(&job.hook_context, message);
            services
                .webhooks()
                .announce(&job.hook_context, GatewayEvent::Unauthorized(message))
                .await?;
            if grant.is_some() {
                step.end_with("denied", "the sender is a bot; see allow_bots");
                return Ok(Response::new(Outcome::Unauthorized));
            }
            if job.sender.is_banned {
                step.end_with("denied", "the sender is banned; see `lanegate users bans`");
                return Ok(Response::new(Outcome::Unauthorized));
            }
            return Ok(pairing::refuse_stranger(services, policy, message, step).await?);
        };
        if from_bot
            && !job.verdicts().has_queued
            && !self.loop_guard.admits(Chat::from(&message.route()))
        {
            step.end_with("refused", "bots have sent too many messages in this chat");
            return Ok(Response::refused());
        }
        step.end_with("allowed", format_args!("by {grant}"));
        job.notes.lock().authorized = true;
        next.run(Authorized {
            request,
            is_admin: grant == Grant::Admins,
        })
        .await
    }
}
