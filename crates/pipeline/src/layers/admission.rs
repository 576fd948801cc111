//! Runs `post_gateway_admission`, which may handle a message in the agent's place.

use lanegate_core::{Entry, MessageEvent, Role, SendKind};
use lanegate_hooks::{AdmissionVerdict, GatewayEvent};

use crate::journal::Begun;
use crate::model_input;
use crate::request::Prompted;
use crate::stage::{Decision, Next, Stage};
use crate::{Admitted, Notice, Request, Response};

pub(crate) struct Admission;

impl Admission {
    async fn verdict(&self, Request { job, message }: &Request) -> AdmissionVerdict {
        let hooks = &job.services.hooks;
        let has_hooks = hooks.any(&job.hook_context.profile, |hooks| {
            !hooks.post_gateway_admission.is_empty()
        });
        if !is_judged(message) || !has_hooks {
            return AdmissionVerdict::ToAgent;
        }
        if let Some(stored) = job.verdicts().admission {
            job.step("post_gateway_admission")
                .end("stored verdict reused");
            return stored;
        }
        let verdict = hooks.admit(&job.hook_context, message).await;
        // Files are too large to keep beside a trace, so such a hook runs again in a replay.
        let has_files = match &verdict {
            AdmissionVerdict::Handled {
                reply: Some(reply), ..
            } => !reply.files().is_empty(),
            _ => false,
        };
        if !has_files {
            job.keep_verdict(|kept| kept.admission = Some(verdict.clone()));
        }
        verdict
    }
}

impl Stage for Admission {
    type In = Admitted;
    type Out = Prompted;

    async fn run(&self, admitted: Admitted, next: impl Next<Prompted>) -> Decision {
        if let Some(Begun { prompt, .. }) = admitted.request.job.resumed() {
            return next.run(Prompted { admitted, prompt }).await;
        }
        let services = &admitted.request.job.services;
        let request = &admitted.request;
        let settings = &services.settings;
        let profile = settings.profile(&request.job.hook_context.profile);
        let reading = model_input::read(&request.message, profile);
        reading.explain(&request.job);
        let prompt = reading.text;
        let mut step = request.job.step("admission");
        if is_judged(&request.message) {
            let event = GatewayEvent::Admission(&request.message);
            services
                .webhooks()
                .announce(&request.job.hook_context, event)
                .await?;
        }
        match self.verdict(request).await {
            AdmissionVerdict::ToAgent => {
                step.end("passed");
                next.run(Prompted { admitted, prompt }).await
            }
            AdmissionVerdict::Denied => {
                step.end_with("refused", "a fail-closed hook failed");
                Ok(Response::refused().saying(
                    SendKind::Error,
                    settings.notices.say(Notice::GuardFailed, &[]),
                ))
            }
            AdmissionVerdict::Handled { reply, record } => {
                step.end("handled");
                let mut response = Response::handled();
                if record {
                    response.entries.push(Entry::new(Role::User, prompt));
                    if let Some(reply) = &reply {
                        response
                            .entries
                            .push(Entry::new(Role::Assistant, reply.text()));
                    }
                }
                Ok(response.with_optional_reply(reply))
            }
        }
    }
}

/// A reminder is a person's request like any other, so quotas and filters must see it.
fn is_judged(message: &MessageEvent) -> bool {
    !message.is_internal() || message.is_reminder()
}
