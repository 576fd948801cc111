//! The types of a message on its way through the stack. Each stage that checks it gives it a new
//! type, so an unsafe order of stages does not compile.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Entry, InboxId, MessageEvent, Session, SessionId, SessionRecord, TurnStart};
use lanegate_hooks::{AdmissionVerdict, Dispatched, HookContext, OpenStep, Trace};
use lanegate_lanes::Place;
use lanegate_media::Problem;
use lanegate_store::{CrashRecord, Pending, SenderStatus};
use lanegate_util::Millis;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::Services;
use crate::answers::AnswerAttempt;
use crate::invocation::is_stop;
use crate::journal::{Begun, Journal};
use crate::turn_log::TurnLog;

/// A message that meets no hook and no wait gets from the inbox to Auth sooner than this.
const PAIRING_FRESH_FOR: Duration = Duration::from_millis(5);

/// A message from the inbox, with the config that it is to run under.
pub struct Entering {
    pub services: Arc<Services>,
    pub pending: Pending,
}

/// A message whose trace has begun.
pub(crate) struct Traced {
    pub(crate) services: Arc<Services>,
    pub(crate) pending: Pending,
    pub(crate) trace: Trace,
}

/// What stays the same for a message from Ticket on. Finish keeps it when the inner stages are
/// cancelled.
pub(crate) struct Job {
    pub(crate) services: Arc<Services>,
    /// As it arrived, before any rewrite.
    pub(crate) original: MessageEvent,
    pub(crate) accepted_at: Millis,
    pub(crate) crash_record: CrashRecord,
    pub(crate) hook_context: HookContext,
    pub(crate) place: Place,
    /// Set if the message is suspected of causing a crash. Such messages also wait for each other,
    /// in a lane of their own.
    pub(crate) probation: Option<Place>,
    /// Its place among its lane's reactions, edits and deletions, which wait for each other and not
    /// for turns.
    pub(crate) among_changes: Option<Place>,
    /// Its place among its sender's messages in the chat, if the config has `[handoff]`. What follows
    /// a `/human` must not overtake it, and what is relayed must keep its order.
    pub(crate) at_desk: Option<Place>,
    /// As it was when the message was read from the inbox.
    pub(crate) sender: SenderStatus,
    pub(crate) read_at: Instant,
    /// The room that the message takes in memory.
    pub(crate) places: usize,
    /// Set if it answers a prompt, until Control has dealt with that.
    pub(crate) answer: Mutex<Option<AnswerAttempt>>,
    pub(crate) notes: Mutex<Notes>,
    pub(crate) journal: Mutex<Journal>,
    /// Whether its turn has begun earlier, and goes on from its journal. The stages before the agent
    /// have then seen it already.
    pub(crate) is_resumed: bool,
    /// Whether it has found its lane held by a turn that has had to wait.
    pub(crate) is_behind_parked_turn: bool,
}

/// How far a message got.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    pub(crate) authorized: bool,
    pub(crate) session_id: Option<SessionId>,
    pub(crate) turn_start: Option<TurnStart>,
    pub(crate) merged: Vec<InboxId>,
    /// Its session was created by `/new`.
    pub(crate) follows_reset: bool,
    /// It wanted a tool with side effects, which a message from a restored backup does not get.
    pub(crate) is_cut_by_restore: bool,
    /// It has been loaded from its journal, perhaps for a message that is about to act on it.
    pub(crate) is_just_loaded: bool,
    /// What went wrong with each of its attachments.
    pub(crate) file_problems: Vec<Option<Problem>>,
    pub(crate) turn_log: TurnLog,
    /// The agent's words before its tool calls, until they are sent.
    pub(crate) lead_in: String,
    /// What comes between the stored history and the prompt: the background, and the exchanges
    /// after which a Stop hook has sent the agent back to work.
    pub(crate) earlier_rounds: Vec<Entry>,
    /// What the agent was told before the prompt, and the last announcement in that.
    pub(crate) background: Option<Entry>,
    pub(crate) heard_to: Option<i64>,
    /// The closed hand-off that the background tells of.
    pub(crate) heard_handoff: Option<String>,
    /// The id and the tool's name of each call that is running.
    pub(crate) running_tools: Vec<(String, String)>,
    /// The tokens of the model calls so far, in case the turn ends without an answer.
    pub(crate) spent: lanegate_core::Usage,
}

/// Hook verdicts, as they are stored for a replay.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Verdicts {
    pub(crate) dispatch: Option<Dispatched>,
    pub(crate) admission: Option<AdmissionVerdict>,
    /// Its age has been checked. From then on it waits for a parked turn, which does not age it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_timely: bool,
    /// It has got as far as the queue, so the earlier stages must not repeat their effects.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_queued: bool,
    /// The value of its button, if it is a press that goes on as a message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pressed: Option<String>,
    /// It has answered a prompt, which may be gone when the message is replayed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_answered: bool,
}

impl Job {
    /// Begins a line in the message's `lanegate why`.
    pub(crate) fn step(&self, stage: &str) -> OpenStep {
        self.hook_context.trace.begin(stage)
    }

    /// Its sender's status, without a pairing that may have been revoked during a wait since.
    pub(crate) fn sender_now(&self) -> SenderStatus {
        SenderStatus {
            is_paired: self.sender.is_paired && self.read_at.elapsed() < PAIRING_FRESH_FOR,
            ..self.sender
        }
    }

    /// What its turn was started with, if that was in an earlier run.
    pub(crate) fn resumed(&self) -> Option<Begun> {
        if !self.is_resumed {
            return None;
        }
        self.journal.lock().begun.clone()
    }

    /// The stored verdicts. If they cannot be read, there are none, and their hooks run again.
    pub(crate) fn verdicts(&self) -> Verdicts {
        self.hook_context
            .trace
            .verdicts()
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or_default()
    }

    pub(crate) fn keep_verdict(&self, set: impl FnOnce(&mut Verdicts)) {
        let mut verdicts = self.verdicts();
        set(&mut verdicts);
        if let Ok(json) = serde_json::to_string(&verdicts) {
            self.hook_context.trace.keep_verdicts(json);
        }
    }
}

/// A message that has a place in its lane. Its sender may be anyone.
pub struct Request {
    pub(crate) job: Arc<Job>,
    pub(crate) message: MessageEvent,
}

impl Request {
    /// Whether this is a stop or an answer to a prompt. Nothing may delay such a message, because
    /// the cause of the delay may itself be waiting for it.
    pub(crate) fn is_urgent(&self) -> bool {
        is_stop(&self.message) || self.job.answer.lock().is_some()
    }

    /// The message, after any rewrite.
    pub fn message(&self) -> &MessageEvent {
        &self.message
    }

    /// Adds a line to the message's `lanegate why`.
    pub fn note(&self, stage: &str, verdict: &str) {
        self.job.step(stage).end(verdict);
    }
}

/// A message whose sender may talk to the agent.
pub(crate) struct Authorized {
    pub(crate) request: Request,
    pub(crate) is_admin: bool,
}

/// An authorized message that holds its lane.
pub struct Admitted {
    pub(crate) request: Request,
    pub(crate) session: SessionRecord,
    pub(crate) is_admin: bool,
}

impl Admitted {
    /// The message, after any rewrite.
    pub fn message(&self) -> &MessageEvent {
        &self.request.message
    }

    /// Its session.
    pub fn session(&self) -> Session {
        self.session.clone().into()
    }

    /// Whether its sender is an admin.
    pub fn is_admin(&self) -> bool {
        self.is_admin
    }

    /// Adds a line to the message's `lanegate why`.
    pub fn note(&self, stage: &str, verdict: &str) {
        self.request.note(stage, verdict);
    }
}

/// An admitted message that no hook has handled, with the text that the agent is to answer.
pub(crate) struct Prompted {
    pub(crate) admitted: Admitted,
    pub(crate) prompt: String,
}
