//! The innermost service: takes a global permit, and runs the turn.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use lanegate_core::internal::{self, TurnHost};
use lanegate_core::{
    AgentError, AgentErrorKind, Answer, Entry, InboxId, Outcome, Role, Route, SendKind, async_trait,
};
use lanegate_hooks::OpenStep;
use lanegate_store::{Store, TurnView};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tower::Service;

use crate::draft::Draft;
use crate::request::Prompted;
use crate::stage::Decision;
use crate::{Fault, Notice, Response, Services};

const TYPING_DELAY: Duration = Duration::from_millis(300);
const TYPING_GAP: Duration = Duration::from_secs(4);
/// Answers by which an agent says that it has nothing to say. They are Hermes's, so prompts carry over.
pub(crate) const SILENCE: [&str; 4] = ["[SILENT]", "SILENT", "NO_REPLY", "NO REPLY"];

#[derive(Clone)]
pub(crate) struct Agent {
    services: Arc<Services>,
    /// Taken last, inside the lane, so that a waiting message holds none.
    permits: Arc<Semaphore>,
}

impl Service<Prompted> for Agent {
    type Response = Response;
    type Error = Fault;
    type Future = BoxFuture<'static, Decision>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, prompted: Prompted) -> Self::Future {
        let this = self.clone();
        Box::pin(async move {
            let job = &prompted.admitted.request.job;
            let mut step = job.step("agent");
            // A later message does not stand in for an injected one that has not had its turn.
            let is_owed_a_turn = job.original.is_internal() && job.place.is_interrupted();
            // Files are shown to the agent in their own turn only, so cutting that would lose them.
            let interruptible = !is_owed_a_turn && job.original.attachments().is_empty();
            tokio::select! {
                biased;
                () = job.place.interrupted(), if interruptible => {}
                decision = this.run(&prompted, &mut step) => return decision,
                () = this.keep_typing(job.original.route()) => {}
            }
            job.place.set_owes_answer(true);
            step.end_with("interrupted", "by a later message; the next turn sees both");
            Ok(Response::new(Outcome::Interrupted).recording(Entry::new(Role::User, &prompted.prompt)))
        })
    }
}

impl Agent {
    pub(crate) fn new(services: &Arc<Services>) -> Self {
        Self {
            services: services.clone(),
            permits: Arc::new(Semaphore::new(services.settings.concurrent_turns)),
        }
    }

    async fn run(&self, Prompted { admitted, prompt }: &Prompted, step: &mut OpenStep) -> Decision {
        let (services, job, session) = (&self.services, &admitted.request.job, &admitted.session);
        let (message, profile) = (admitted.message(), services.settings.profile(&job.occasion.profile));
        let _permit = self.permits.acquire().await;
        if services.lanes.is_draining() {
            return Ok(Response::deferred());
        }

        job.place.set_owes_answer(false);
        let asked = Entry::new(Role::User, prompt);
        let pauses = services.pause_keys(message.source());
        let view =
            services.store.turn_view(message.inbox_id(), session.id.clone(), pauses, profile.history_chars);
        let history = match view.await? {
            TurnView::History(history) => history,
            TurnView::Cancelled => return Ok(Response::new(Outcome::Cancelled)),
            TurnView::Paused => {
                step.end_with("paused", "a person has this session");
                return Ok(Response::new(Outcome::Paused).recording(asked));
            }
        };

        let start = internal::turn_start(message.clone(), session.id.clone());
        services.hooks.turn_started(&job.occasion, &start);
        job.notes.lock().turn_start = Some(start);
        let marks =
            Arc::new(Marks { store: services.store.clone(), merged: job.notes.lock().merged.clone() });
        // An injected message has met no hook yet, and a plugin that is still starting may have a send hook.
        services.hooks.ready(&job.occasion.profile, Duration::MAX).await;
        let draft = Draft::if_wanted(services, job);
        let host = draft.clone().map(|draft| draft as _);
        let turn = internal::turn(message.clone(), session.id.clone(), prompt.clone(), history, marks, host);
        let respond = async {
            let Some(draft) = draft else { return profile.agent.respond(turn).await };
            tokio::select! {
                biased;
                answer = profile.agent.respond(turn) => answer,
                never = draft.keep_showing(services, job) => match never {},
            }
        };
        let timed_out = |_| {
            let limit = humantime::format_duration(profile.turn_timeout);
            AgentError::new(AgentErrorKind::TimedOut, format_args!("no answer in {limit} (agent.timeout)"))
        };
        Ok(match timeout(profile.turn_timeout, respond).await.map_err(timed_out).flatten() {
            Ok(answer) => answered(&answer, asked, profile.agent.name(), step),
            Err(error) => {
                tracing::warn!("the turn failed: {error}");
                step.end_with("failed", &error);
                let words = services.settings.notices.say(notice_for(error.kind()), &[]);
                Response::new(Outcome::Failed).saying(SendKind::Error, words)
            }
        })
    }

    async fn keep_typing(&self, route: Route) {
        sleep(TYPING_DELAY).await;
        loop {
            tokio::join!(self.services.post.typing(&route), sleep(TYPING_GAP));
        }
    }
}

fn answered(answer: &Answer, asked: Entry, agent: &str, step: &mut OpenStep) -> Response {
    let (reply, usage) = (answer.reply(), answer.usage());
    let is_silent = reply.is_blank() || SILENCE.contains(&reply.text().trim());
    let cost = format_args!("{agent}, {} + {} tokens", usage.input_tokens(), usage.output_tokens());
    step.end_with(if is_silent { "silent" } else { "answered" }, cost);

    let mut response = Response::new(Outcome::Withheld).recording(asked);
    response.turn = Some(usage);
    response.has_files_unread = answer.has_files_unread();
    if !reply.text().trim().is_empty() {
        response.entries.push(Entry::new(Role::Assistant, reply.text()));
    }
    if is_silent {
        response
    } else {
        Response { outcome: Outcome::Replied, ..response }.with_reply(reply.clone())
    }
}

fn notice_for(kind: AgentErrorKind) -> Notice {
    match kind {
        AgentErrorKind::Unauthorized => Notice::ModelUnauthorized,
        AgentErrorKind::ModelNotFound => Notice::ModelNotFound,
        AgentErrorKind::RateLimited => Notice::ModelRateLimited,
        AgentErrorKind::Unavailable => Notice::ModelUnavailable,
        AgentErrorKind::Rejected => Notice::ModelRejected,
        AgentErrorKind::TimedOut => Notice::ModelTimedOut,
        _ => Notice::ModelFailed,
    }
}

struct Marks {
    store: Store,
    /// These would otherwise run again on their own.
    merged: Vec<InboxId>,
}

#[async_trait]
impl TurnHost for Marks {
    async fn mark_side_effects(&self, id: InboxId) -> Result<(), AgentError> {
        match self.store.mark_side_effects(id, self.merged.clone()).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(AgentError::new(AgentErrorKind::Other, "the turn has been stopped")),
            Err(error) => Err(AgentError::new(AgentErrorKind::Other, error)),
        }
    }
}
