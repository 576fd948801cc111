//! Lets in listed and paired senders, offers strangers a pairing code, and guards against bots.

use lanegate_core::{ChatType, MessageEvent, Outcome, SendKind};
use lanegate_hooks::{GatewayEvent, OpenStep};
use lanegate_settings::Grant;
use lanegate_store::{Chat, Offer, PairedUser, persistently};
use lanegate_util::{Millis, excerpt};

use super::loop_guard::LoopGuard;
use crate::request::Authorized;
use crate::stage::{Decision, Next, Stage};
use crate::{Notice, Outgoing, Policy, Request, Response, Services, UnknownDm};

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

        let grant = services.access().grant_for(message).await?;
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
            return Self::refuse_stranger(services, policy, message, step).await;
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

impl Auth {
    /// Refuses a stranger. They get no reply, except for one pairing code in a DM.
    async fn refuse_stranger(
        services: &Services,
        policy: &Policy,
        message: &MessageEvent,
        mut step: OpenStep,
    ) -> Decision {
        let source = message.source();
        let may_pair = policy.unknown_dm == UnknownDm::Pair
            && source.chat_type() == ChatType::Dm
            && !(source.is_bot() || message.is_internal());
        let Some(user_id) = source.user_id().filter(|_| may_pair) else {
            step.end_with("denied", "neither the sender nor the chat is listed");
            return Ok(Response::new(Outcome::Unauthorized));
        };

        let user = PairedUser {
            account: source.account().clone(),
            user_id: user_id.to_owned(),
            user_name: source.user_name().map(|name| excerpt(name, 64)),
            at: Millis::now(),
        };
        let id = message.inbox_id();
        let offer = persistently(|| services.store.request_pairing(user.clone(), id)).await?;
        let reason = match offer {
            Offer::Code { code, request_id } => {
                tracing::info!(
                    account = %user.account,
                    user = user_id,
                    "a stranger asks to pair; see `lanegate pairing list`"
                );
                step.end("pairing offered");
                return Ok(Self::offer(services, policy, &user, &code, &request_id));
            }
            Offer::AskedRecently => "the sender got a pairing code in the last 10 minutes",
            Offer::TooManyPending => "3 pairing requests are waiting already",
            Offer::LockedOut => "pairing is locked after 5 wrong codes",
        };
        step.end_with("denied", reason);
        Ok(Response::new(Outcome::Unauthorized))
    }

    fn offer(
        services: &Services,
        policy: &Policy,
        user: &PairedUser,
        code: &str,
        request_id: &str,
    ) -> Response {
        let notices = &services.settings.notices;
        let response = Response::new(Outcome::PairingOffered).saying(
            SendKind::Pairing,
            notices.say(Notice::PairingCode, &[("code", &code)]),
        );
        let Some(home) = &policy.home else {
            return response;
        };
        let name = user.user_name.as_deref().unwrap_or(&user.user_id);
        let platform = user.account.platform();
        let notice = notices.say(
            Notice::HomePairingRequest,
            &[
                ("name", &name),
                ("user", &user.user_id),
                ("platform", platform),
                ("request", &request_id),
            ],
        );
        response.sending(Outgoing {
            elsewhere: Some(home.clone()),
            ..Outgoing::new(SendKind::Notice, notice)
        })
    }
}
