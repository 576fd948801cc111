//! Runs `post_gateway_admission`, which may handle a message in the agent's place.

use lanegate_core::{Entry, Role, SendKind};
use lanegate_hooks::{AdmissionVerdict, GatewayEvent};

use crate::model_input::prompt;
use crate::request::Prompted;
use crate::stage::{Decision, Next, Stage};
use crate::{Admitted, Notice, Request, Response};

pub(crate) struct Admission;

impl Admission {
    async fn verdict(&self, Request { job, message }: &Request) -> AdmissionVerdict {
        let hooks = &job.services.hooks;
        if message.is_internal()
            || !hooks.any(&job.occasion.profile, |hooks| {
                !hooks.post_gateway_admission.is_empty()
            })
        {
            return AdmissionVerdict::ToAgent;
        }
        if let Some(stored) = job.verdicts().admission {
            job.step("post_gateway_admission")
                .end("stored verdict reused");
            return stored;
        }
        let verdict = hooks.admit(&job.occasion, message).await;
        // Files are too large to keep beside a trace, so such a hook runs again in a replay.
        if !matches!(&verdict, AdmissionVerdict::Handled { reply: Some(reply), .. } if !reply.files().is_empty())
        {
            job.keep_verdict(|kept| kept.admission = Some(verdict.clone()));
        }
        verdict
    }
}

impl Stage for Admission {
    type In = Admitted;
    type Out = Prompted;

    async fn run(&self, admitted: Admitted, next: impl Next<Prompted>) -> Decision {
        let (services, request) = (&admitted.request.job.services, &admitted.request);
        let settings = &services.settings;
        let mut step = request.job.step("admission");
        let prompt = prompt(
            &request.message,
            settings.profile(&request.job.occasion.profile),
        );
        if !request.message.is_internal() {
            services
                .webhooks()
                .announce(
                    &request.job.occasion,
                    GatewayEvent::Admission(&request.message),
                )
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
                    response.entries.extend(
                        reply
                            .iter()
                            .map(|reply| Entry::new(Role::Assistant, reply.text())),
                    );
                }
                Ok(reply.into_iter().fold(response, Response::with_reply))
            }
        }
    }
}
