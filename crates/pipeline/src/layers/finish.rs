//! Gives every message an outcome, and commits it with the transcript and the outbox rows.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use lanegate_core::{Entry, Outcome, Role, SendKind, TurnEnd, Usage};
use lanegate_hooks::GatewayEvent;
use lanegate_store::{self as store, Activity, Commit, Send, StoreError};
use lanegate_util::{excerpt, panic_text};

use crate::model_input::safe_name;
use crate::request::{Job, Notes};
use crate::stage::{Decision, Next, Stage};
use crate::{Fault, Notice, Request, Response, runs, turn};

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
            if job.services.lanes.is_draining() {
                job.step("finish")
                    .end_with("deferred", "the gateway is stopping");
            }
            return Ok(response);
        }
        turn::abandon_prompt(&job);
        let outcome = match self.commit(&job, response, sends).await {
            // The store works, but has rejected this commit. If the message stayed pending, later
            // ones would overtake it, so it fails instead.
            Err(fault @ Fault::Store(StoreError::Failed(_))) => {
                let (response, sends) = Box::pin(self.fail(&job, fault)).await;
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
        let attempt = async {
            let response = next.run(request).await?;
            Ok(self.with_sends(job, response).await)
        };
        match catch_panic(attempt).await {
            Ok(decided) => decided,
            Err(fault) => Box::pin(self.fail(job, fault)).await,
        }
    }

    /// Turns a fault into a failed outcome, with a notice if that can be prepared.
    async fn fail(&self, job: &Job, fault: Fault) -> (Response, Vec<Send>) {
        tracing::error!("{fault}");
        job.step("finish").end_with("error", fault);
        let notices = &job.services.settings.notices;
        let notice = notices.say(Notice::InternalError, &[]);
        let response = Response::new(Outcome::Failed).saying(SendKind::Error, notice);
        let attempt = async { Ok(self.with_sends(job, response).await) };
        catch_panic(attempt)
            .await
            .unwrap_or_else(|_| (Response::new(Outcome::Failed), Vec::new()))
    }

    /// Takes the replies out of a response, and turns them into outbox rows.
    async fn with_sends(&self, job: &Job, mut response: Response) -> (Response, Vec<Send>) {
        if response.outcome != Outcome::Interrupted && job.place.leaves_answer_owed() {
            response = response.saying(
                SendKind::Notice,
                job.services.settings.notices.say(Notice::Interrupted, &[]),
            );
        }
        if job.original.run().is_some() {
            response = runs::finish(job, response);
        }
        let mut outgoing = std::mem::take(&mut response.sends);
        if outgoing.iter().any(|send| is_status(send.kind)) && !self.may_receive_status(job).await {
            outgoing.retain(|send| send.elsewhere.is_some() || !is_status(send.kind));
        }
        let sends = job
            .services
            .outbox()
            .prepare(&job.hook_context, &job.original.route(), outgoing)
            .await;
        if response.outcome == Outcome::Replied
            && sends.iter().all(|send| send.kind != SendKind::Reply)
        {
            response.outcome = Outcome::Withheld;
        }
        (response, sends)
    }

    /// Whether the sender may receive notices and errors. Strangers must learn nothing of the
    /// gateway's state, and bots must get nothing that they might answer.
    async fn may_receive_status(&self, job: &Job) -> bool {
        let message = &job.original;
        if !message.is_addressed() || message.is_change() || message.source().is_bot() {
            return false;
        }
        if job.notes.lock().authorized {
            return true;
        }
        let grant = job.services.access().grant_for(message).await;
        matches!(grant, Ok(Some(_)))
    }

    /// Commits the outcome, the transcript and the sends in one transaction, and then runs the
    /// hooks that observe them. Returns the outcome that the message really has.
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
        // A turn that has come to its own end has decided what later turns remember of it.
        if matches!(outcome, Outcome::Cancelled | Outcome::Interrupted) {
            crate::turn::remember(job, true);
        }
        let mut notes = job.notes.lock().clone();
        let services = &job.services;
        let hook_context = &job.hook_context;
        if outcome == Outcome::Cancelled {
            notes.merged.clear();
        }
        let answer = entries
            .last()
            .filter(|entry| entry.role() == Role::Assistant && outcome != Outcome::Failed)
            .map(|entry| entry.content().to_owned());
        let usage = turn.unwrap_or(notes.spent);
        let ended = turn_end(job, &notes, outcome, answer, usage);
        let finalize_later = match &rotation {
            Some(rotation) => rotation.finalize_later.clone(),
            None => Vec::new(),
        };
        let (ending, closed, reset) = match rotation {
            Some(rotation) => (Some(rotation.ending), rotation.closed, Some(rotation.reset)),
            None => (None, None, None),
        };
        let events = [
            ended.as_ref().map(GatewayEvent::TurnEnd),
            closed.as_ref().map(GatewayEvent::Finalize),
            reset.as_ref().map(GatewayEvent::Reset),
        ];
        for event in events.into_iter().flatten() {
            sends.extend(services.webhooks().rows(hook_context, event));
        }

        let unanswered = std::mem::take(&mut notes.turn_log).into_unanswered_entries();
        let commit = Commit {
            finish: Some(finish_record(job, &notes, outcome)),
            finalize_later,
            activity: activity(job, &notes, unanswered.clone().unwrap_or(entries), turn),
            ending,
            sends,
            ..Commit::default()
        };

        // The lane is still held after the commit, so these events come before any of the next
        // message's.
        if services.outbox().commit(commit).await? {
            job.place.release_merged(&notes.merged);
            if outcome != Outcome::Replied && ended.is_some() {
                // A draft may have to be finished or taken back.
                services.post.wake(&job.original.route());
            }
            if let Some(ended) = &ended {
                services.hooks.turn_ended(hook_context, ended);
            }
            if let Some(closed) = &closed {
                services.hooks.session_closed(hook_context, closed);
            }
            if let Some(reset) = &reset {
                services.hooks.session_reset(hook_context, reset);
            }
            return Ok(outcome);
        }

        // The message was already finished, by a stop or by the turn that it was merged into.
        if let Some(entries) = unanswered {
            let commit = Commit {
                activity: activity(job, &notes, entries, turn),
                ..Commit::default()
            };
            services.outbox().commit(commit).await?;
        }
        if let Some(cancelled) = turn_end(job, &notes, Outcome::Cancelled, None, usage) {
            services.hooks.turn_ended(hook_context, &cancelled);
            let event = GatewayEvent::TurnEnd(&cancelled);
            services.webhooks().announce(hook_context, event).await?;
        }
        Ok(if outcome == Outcome::Merged {
            outcome
        } else {
            Outcome::Cancelled
        })
    }
}

/// The event for the end of the message's turn, if one had begun.
fn turn_end(
    job: &Job,
    notes: &Notes,
    outcome: Outcome,
    answer: Option<String>,
    usage: Usage,
) -> Option<TurnEnd> {
    let start = notes.turn_start.clone()?;
    let profile = job.services.settings.profile(&job.hook_context.profile);
    let agent = profile.agent.name().to_owned();
    Some(TurnEnd::new(start, agent, outcome, answer, usage))
}

/// What `lanegate why` will show. Text is kept only if its sender was let in and meant it for the
/// bot.
fn finish_record(job: &Job, notes: &Notes, outcome: Outcome) -> store::Finish {
    let keeps_text =
        notes.authorized && !matches!(outcome, Outcome::Unauthorized | Outcome::NotMentioned);
    let secrets = &job.services.settings.secrets;
    store::Finish {
        id: job.original.inbox_id(),
        outcome,
        excerpt: keeps_text.then(|| excerpt(&secrets.redact(job.original.text()), EXCERPT_CHARS)),
        steps: job.hook_context.trace.take_steps(),
        merged: notes.merged.clone(),
        has_journal: job.journal.lock().is_stored,
        sender: (keeps_text && outcome != Outcome::Replied)
            .then(|| sender(job))
            .flatten(),
    }
}

fn sender(job: &Job) -> Option<store::Sender> {
    let source = job.original.source();
    Some(store::Sender {
        person: store::Person::of(source).filter(|_| !job.original.is_internal())?,
        name: safe_name(source.user_name()?),
        handle: source.user_handle().map(safe_name),
    })
}

/// What the message adds to its session, if it got as far as having one.
fn activity(
    job: &Job,
    notes: &Notes,
    entries: Vec<Entry>,
    turn: Option<Usage>,
) -> Option<Activity> {
    if job.original.is_scheduled() {
        return None;
    }
    let user_id = job.original.source().user_id().unwrap_or_default();
    // A turn that leaves nothing in the transcript must be told the same again.
    let has_heard = entries.first() == notes.background.as_ref();
    Some(Activity {
        inbox_id: job.original.inbox_id(),
        session_id: notes.session_id.clone()?,
        user_id: user_id.to_owned(),
        heard_to: notes.heard_to.filter(|_| has_heard),
        heard_handoff: notes.heard_handoff.clone().filter(|_| has_heard),
        begins_with_note: has_heard,
        entries,
        turn,
    })
}

fn is_status(kind: SendKind) -> bool {
    matches!(kind, SendKind::Notice | SendKind::Error)
}

/// As an `async fn`, this would hold `work` twice.
fn catch_panic<T>(
    work: impl Future<Output = Result<T, Fault>>,
) -> impl Future<Output = Result<T, Fault>> {
    AssertUnwindSafe(work).catch_unwind().map(|result| {
        result.unwrap_or_else(|panic| Err(Fault::Panic(panic_text(&*panic).to_owned())))
    })
}
