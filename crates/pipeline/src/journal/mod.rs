//! A turn's journal, from which it goes on after a wait, a restart or a takeover.
//!
//! A turn that has to wait for a person or for the model stores its journal, and drops the agent's
//! future. Its message then [waits](wait), and soon leaves the memory. When it is
//! [loaded](crate::parked) again, it passes the stages that it has been through without running
//! them, and the agent begins where the journal ends.

mod saved;
mod wait;

use std::sync::Arc;

use lanegate_core::{Entry, InboxId, InputKind, MessageEvent, ToolCall};
use lanegate_store::{Commit, JournalWrite, Send, StoreError};
use lanegate_util::{Millis, fail_point};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::saved::{Restored, restore, waiting_approval};
pub(crate) use self::wait::{Waited, wait};
use crate::prompts::{Prompt, Resolution};
use crate::request::Job;

/// A turn's journal, as it is in memory.
#[derive(Default)]
pub(crate) struct Journal {
    /// Whether the agent can resume a turn. Nothing is stored for any other.
    pub(crate) is_open: bool,
    pub(crate) is_stored: bool,
    /// A library user's layer has seen the message. It must get one response, which is the real
    /// one, so the message is not unloaded.
    pub(crate) stays_in_memory: bool,
    /// Set once the message has passed every hook before the agent.
    pub(crate) begun: Option<Begun>,
    /// The agent's own record of the current round.
    pub(crate) steps: Vec<Value>,
    stored_steps: usize,
    /// The tool call that is being checked or run.
    pub(crate) call: Option<ToolCall>,
    /// What people have decided about that call.
    pub(crate) decisions: Decisions,
    pub(crate) asking: Option<Asking>,
    pub(crate) outage: Option<Outage>,
}

/// What a turn was started with.
#[derive(Clone)]
pub(crate) struct Begun {
    /// The message after any rewrite, with its files.
    pub(crate) message: MessageEvent,
    /// The message as the transcript keeps it.
    pub(crate) prompt: String,
    /// What the agent is asked in this round, with all that hooks have added.
    pub(crate) asked: Entry,
    /// How often a Stop hook has sent the agent back to work.
    pub(crate) round: u32,
}

/// A prompt that the turn waits for.
#[derive(Clone)]
pub(crate) struct Asking {
    pub(crate) prompt: Arc<Prompt>,
    pub(crate) opened_at: Millis,
    pub(crate) deadline: Millis,
    /// Set for an approval.
    pub(crate) subject: Option<Subject>,
}

/// What a person is asked to approve.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Subject {
    /// The call's arguments, as the guards have left them.
    pub(crate) args: Value,
    pub(crate) rule: String,
    pub(crate) is_by_hook: bool,
    /// Whether they have been asked about this call before, and the guards have changed it since.
    pub(crate) is_repeat: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Decisions {
    pub(crate) approval: Option<(Subject, Resolution)>,
    pub(crate) question: Option<Resolution>,
}

/// A time in which the model has not answered this turn.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Outage {
    pub(crate) began: Millis,
    pub(crate) attempts: u32,
    /// When to try again, and the lane's last message at the last attempt. A later one brings the
    /// next attempt forward. It is `None` during an attempt.
    pub(crate) retry: Option<(Millis, InboxId)>,
}

impl Journal {
    /// Whether the turn has stored a wait that is not over.
    pub(crate) fn is_waiting(&self) -> bool {
        self.asking.is_some()
            || self
                .outage
                .as_ref()
                .is_some_and(|outage| outage.retry.is_some())
    }

    /// Forgets the agent's steps, for a new round.
    pub(crate) fn begin_round(&mut self, asked: Entry) {
        self.steps.clear();
        self.stored_steps = 0;
        self.outage = None;
        if let Some(begun) = &mut self.begun {
            begun.asked = asked;
            begun.round += 1;
        }
    }
}

/// Stores the journal, together with `sends`. Returns false if the message has been stopped.
pub(crate) async fn save(job: &Job, sends: Vec<Send>) -> Result<bool, StoreError> {
    commit(job, sends, false).await
}

/// Stores the journal, and that a tool with side effects is about to run. Until the next
/// [`save`], a crash ends the turn. Returns false if the tool must not run.
pub(crate) async fn save_before_side_effects(job: &Job) -> Result<bool, StoreError> {
    commit(job, Vec::new(), true).await
}

async fn commit(job: &Job, sends: Vec<Send>, side_effects: bool) -> Result<bool, StoreError> {
    let (write, step_count) = {
        let notes = job.notes.lock().clone();
        let mut journal = job.journal.lock();
        // A commit that is cancelled may still be applied.
        journal.is_stored = true;
        let new_steps = journal.steps.iter().skip(journal.stored_steps);
        let write = JournalWrite {
            id: job.original.inbox_id(),
            state: saved::state(&journal, &notes)?,
            kept_steps: journal.stored_steps as u32,
            new_steps: new_steps.map(Value::to_string).collect(),
            request_id: journal
                .asking
                .as_ref()
                .map(|asking| asking.prompt.request_id.clone()),
            is_approval: journal
                .asking
                .as_ref()
                .is_some_and(|asking| asking.prompt.kind == InputKind::Approval),
            merged: notes.merged,
            side_effects,
        };
        (write, journal.steps.len())
    };
    let commit = Commit {
        journal: Some(write),
        sends,
        ..Commit::default()
    };
    let is_applied = job.services.outbox().commit(commit).await?;
    fail_point("after_journal");
    if is_applied {
        job.journal.lock().stored_steps = step_count;
    }
    Ok(is_applied)
}
