//! Gives every message an outcome, and commits it with the transcript and the outbox rows.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use lanegate_core::{Outcome, Role, SendKind, TurnEnd};
use lanegate_hooks::GatewayEvent;
use lanegate_store::{self as store, Activity, Commit, Send, StoreError};
use lanegate_util::{excerpt, panic_text};

use crate::request::{Job, Notes};
use crate::stage::{Decision, Next, Stage};
use crate::{Fault, Notice, Request, Response};

const EXCERPT_CHARS: usize = 120;

pub(crate) struct Finish;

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
            job.step("finish")
                .end_with("deferred", "the gateway is stopping");
            return Ok(response);
        }
        let outcome = match self.commit(&job, response, sends).await {
            // The store takes writes, but not this one. Left pending, the message would be overtaken.
            Err(fault @ Fault::Store(StoreError::Failed(_))) => {
                let (response, sends) = self.apologize(&job, fault).await;
                self.commit(&job, response, sends).await
            }
            outcome => outcome,
        };
        outcome.map(Response::new)
    }
}

impl Finish {
    /// Everything that a stop can still cancel: the inner stages, and the send hooks.
    async fn decide(
        &self,
        job: &Job,
        request: Request,
        next: impl Next<Request>,
    ) -> (Response, Vec<Send>) {
        let attempt = async { Ok(self.with_sends(job, next.run(request).await?).await) };
        match caught(attempt).await {
            Ok(decided) => decided,
            Err(fault) => self.apologize(job, fault).await,
        }
    }

    async fn apologize(&self, job: &Job, fault: Fault) -> (Response, Vec<Send>) {
        tracing::error!("{fault}");
        job.step("finish").end_with("error", fault);
        let apology = job
            .services
            .settings
            .notices
            .say(Notice::InternalError, &[]);
        let tell = async {
            Ok(self
                .with_sends(
                    job,
                    Response::new(Outcome::Failed).saying(SendKind::Error, apology),
                )
                .await)
        };
        caught(tell)
            .await
            .unwrap_or_else(|_| (Response::new(Outcome::Failed), Vec::new()))
    }

    async fn with_sends(&self, job: &Job, mut response: Response) -> (Response, Vec<Send>) {
        if response.outcome != Outcome::Interrupted && job.place.leaves_answer_owed() {
            response = response.saying(
                SendKind::Notice,
                job.services.settings.notices.say(Notice::Interrupted, &[]),
            );
        }
        let mut outgoing = std::mem::take(&mut response.sends);
        if outgoing.iter().any(|send| is_status(send.kind)) && !self.hears_status(job).await {
            outgoing.retain(|send| send.elsewhere.is_some() || !is_status(send.kind));
        }
        let sends = job
            .services
            .outbox()
            .prepare(&job.occasion, &job.original.route(), outgoing)
            .await;
        if response.outcome == Outcome::Replied
            && sends.iter().all(|send| send.kind != SendKind::Reply)
        {
            response.outcome = Outcome::Withheld;
        }
        (response, sends)
    }

    /// Strangers learn nothing of the gateway's state, and bots get nothing that they might answer.
    async fn hears_status(&self, job: &Job) -> bool {
        let (source, authorized) = (job.original.source(), job.notes.lock().authorized);
        job.original.is_addressed()
            && !job.original.is_change()
            && !source.is_bot()
            && (authorized
                || matches!(
                    job.services.access().grant_for(&job.original).await,
                    Ok(Some(_))
                ))
    }

    async fn commit(
        &self,
        job: &Job,
        response: Response,
        mut sends: Vec<Send>,
    ) -> Result<Outcome, Fault> {
        let Response {
            outcome,
            entries,
            turn,
            rotation,
            ..
        } = response;
        let Notes {
            authorized,
            session_id,
            turn_start,
            mut merged,
            minutes,
            spent,
            ..
        } = job.notes.lock().clone();
        let (services, message, occasion) = (&job.services, &job.original, &job.occasion);
        if outcome == Outcome::Cancelled {
            merged.clear();
        }
        let answer = entries
            .last()
            .filter(|entry| entry.role() == Role::Assistant)
            .map(|entry| entry.content().to_owned());
        let agent = services.settings.profile(&occasion.profile).agent.name();
        let turn_end = |outcome, answer| {
            Some(TurnEnd::new(
                turn_start.clone()?,
                agent.to_owned(),
                outcome,
                answer,
                turn.unwrap_or(spent),
            ))
        };
        let ended = turn_end(outcome, answer);
        let (ending, closed, reset) = rotation
            .map(|it| (Some(it.ending), it.closed, Some(it.reset)))
            .unwrap_or_default();
        sends.extend(ended.iter().flat_map(|it| {
            services
                .webhooks()
                .rows(occasion, GatewayEvent::TurnEnd(it))
        }));
        sends.extend(closed.iter().flat_map(|it| {
            services
                .webhooks()
                .rows(occasion, GatewayEvent::Finalize(it))
        }));
        sends.extend(
            reset
                .iter()
                .flat_map(|it| services.webhooks().rows(occasion, GatewayEvent::Reset(it))),
        );

        let keeps_text =
            authorized && !matches!(outcome, Outcome::Unauthorized | Outcome::NotMentioned);
        let finish = store::Finish {
            id: message.inbox_id(),
            outcome,
            excerpt: keeps_text.then(|| {
                excerpt(
                    &services.settings.secrets.redact(message.text()),
                    EXCERPT_CHARS,
                )
            }),
            steps: occasion.trace.take_steps(),
            merged: merged.clone(),
        };
        let activity = |entries| {
            let user_id = message.source().user_id().unwrap_or_default().to_owned();
            Some(Activity {
                session_id: session_id.clone()?,
                user_id,
                entries,
                turn,
            })
        };
        let of_cut_turn = minutes.of_cut_turn();
        let commit = Commit {
            finish: Some(finish),
            activity: activity(of_cut_turn.clone().unwrap_or(entries)),
            ending,
            sends,
            ..Commit::default()
        };

        // The lane is still held after the commit, so these events come before any of the next message's.
        if services.outbox().commit(commit).await? {
            job.place.release_merged(&merged);
            if outcome == Outcome::Withheld {
                // A draft may have to be taken back.
                services.post.wake(&message.route());
            }
            ended.inspect(|ended| services.hooks.turn_ended(occasion, ended));
            closed.inspect(|closed| services.hooks.session_closed(occasion, closed));
            reset.inspect(|reset| services.hooks.session_reset(occasion, reset));
            return Ok(outcome);
        }
        // A stop has finished the message already, or the holder that it was merged into has.
        if let Some(entries) = of_cut_turn {
            services
                .outbox()
                .commit(Commit {
                    activity: activity(entries),
                    ..Commit::default()
                })
                .await?;
        }
        if let Some(cut) = turn_end(Outcome::Cancelled, None) {
            services.hooks.turn_ended(occasion, &cut);
            services
                .webhooks()
                .announce(occasion, GatewayEvent::TurnEnd(&cut))
                .await?;
        }
        Ok(if outcome == Outcome::Merged {
            outcome
        } else {
            Outcome::Cancelled
        })
    }
}

fn is_status(kind: SendKind) -> bool {
    matches!(kind, SendKind::Notice | SendKind::Error)
}

async fn caught<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.unwrap_or_else(|panic| Err(Fault::Panic(panic_text(&*panic).to_owned())))
}
