//! Gives every message an outcome, and commits it with the transcript and the outbox rows.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use lanegate_core::internal::{self, excerpt};
use lanegate_core::{Outcome, SendKind};
use lanegate_store::{self as store, Activity, Commit, Send};

use crate::request::{Job, Notes};
use crate::stage::{Decision, Next, Stage};
use crate::{Fault, Notice, Request, Response, Services};

const EXCERPT_CHARS: usize = 120;

pub(crate) struct Finish(Arc<Services>);

impl Stage for Finish {
    type In = Request;
    type Out = Request;

    async fn run(&self, request: Request, next: impl Next<Request>) -> Decision {
        let job = request.job.clone();
        let (response, sends) = tokio::select! {
            biased;
            () = job.place.cancelled() => (Response::new(Outcome::Cancelled), Vec::new()),
            decided = self.decide(&job, request, next) => decided,
        };
        if response.outcome == Outcome::Pending {
            job.step("finish").end_with("deferred", "the gateway is stopping");
            return Ok(response);
        }
        let outcome = self.commit(&job, response, sends).await?;
        tracing::debug!(%outcome, "finished");
        Ok(Response::new(outcome))
    }
}

impl Finish {
    pub(crate) fn new(services: &Arc<Services>) -> Self {
        Self(services.clone())
    }

    /// Everything that a stop can still cancel: the inner stages, and the send hooks.
    async fn decide(&self, job: &Job, request: Request, next: impl Next<Request>) -> (Response, Vec<Send>) {
        let attempt = async { Ok(self.with_sends(job, next.run(request).await?).await) };
        let fault = match caught(attempt).await {
            Ok(decided) => return decided,
            Err(fault) => fault,
        };
        tracing::error!("{fault}");
        job.step("finish").end_with("error", fault);
        let apology = self.0.settings.notices.say(Notice::InternalError, &[]);
        let tell = async {
            Ok(self.with_sends(job, Response::new(Outcome::Failed).saying(SendKind::Error, apology)).await)
        };
        caught(tell).await.unwrap_or_else(|_| (Response::new(Outcome::Failed), Vec::new()))
    }

    async fn with_sends(&self, job: &Job, mut response: Response) -> (Response, Vec<Send>) {
        if response.outcome != Outcome::Interrupted && job.place.leaves_answer_owed() {
            response =
                response.saying(SendKind::Notice, self.0.settings.notices.say(Notice::Interrupted, &[]));
        }
        let mut outgoing = std::mem::take(&mut response.sends);
        if outgoing.iter().any(|send| is_status(send.kind)) && !self.hears_status(job).await {
            outgoing.retain(|send| send.elsewhere.is_some() || !is_status(send.kind));
        }
        let sends = self.0.prepare(&job.occasion, &job.original.route(), outgoing).await;
        if response.outcome == Outcome::Replied && sends.is_empty() {
            response.outcome = Outcome::Withheld;
        }
        (response, sends)
    }

    /// Strangers learn nothing of the gateway's state, and bots get nothing that they might answer.
    async fn hears_status(&self, job: &Job) -> bool {
        let (source, authorized) = (job.original.source(), job.notes.lock().authorized);
        job.original.is_addressed()
            && !source.is_bot()
            && (authorized || matches!(self.0.grant(source).await, Ok(Some(_))))
    }

    async fn commit(&self, job: &Job, response: Response, sends: Vec<Send>) -> Result<Outcome, Fault> {
        let Response { outcome, entries, turn, rotation, .. } = response;
        let Notes { authorized, session_id, turn_began, mut merged } = job.notes.lock().clone();
        let (services, message) = (&self.0, &job.original);
        if outcome == Outcome::Cancelled {
            merged.clear();
        }
        let keeps_text = authorized && !matches!(outcome, Outcome::Unauthorized | Outcome::NotMentioned);
        let (ending, reset) = rotation.map(|rotation| *rotation).unzip();
        let finish = store::Finish {
            id: message.inbox_id(),
            outcome,
            excerpt: keeps_text
                .then(|| excerpt(&services.settings.secrets.redact(message.text()), EXCERPT_CHARS)),
            steps: job.occasion.trace.take_steps(),
            merged: merged.clone(),
        };
        let activity = session_id.clone().map(|session_id| Activity { session_id, entries, turn });
        let applied = services.commit(Commit { finish: Some(finish), activity, ending, sends }).await?;

        // The lane is still held, so these events come before any of the next message's.
        let outcome = if applied || outcome == Outcome::Merged { outcome } else { Outcome::Cancelled };
        if applied {
            job.place.release_merged(&merged);
            reset.into_iter().for_each(|reset| services.hooks.session_reset(&job.occasion, reset));
        }
        if let Some(session_id) = session_id.filter(|_| turn_began) {
            let model = services.settings.profile(&job.occasion.profile).agent.name().to_owned();
            let end =
                internal::turn_end(message.clone(), session_id, model, outcome, turn.unwrap_or_default());
            services.hooks.turn_ended(&job.occasion, end);
        }
        Ok(outcome)
    }
}

fn is_status(kind: SendKind) -> bool {
    matches!(kind, SendKind::Notice | SendKind::Error)
}

async fn caught<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.unwrap_or_else(|panic| Err(Fault::Panic(internal::panic_text(&*panic).to_owned())))
}
