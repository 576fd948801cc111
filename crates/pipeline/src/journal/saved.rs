//! The form in which the store keeps a journal.

use std::path::PathBuf;
use std::sync::Arc;

use lanegate_core::memory::Memory;
use lanegate_core::{
    Entry, HumanInput, InboxId, MessageContext, MessageEvent, Role, SessionId, StoredInbound,
    ToolCall, TurnStart, Usage,
};
use lanegate_media::Problem;
use lanegate_store::{PromptDelivery, StoreError, StoredApproval, StoredJournal};
use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use super::{Asking, Begun, Decisions, Journal, Outage, Subject};
use crate::WaitingApproval;
use crate::prompts::{Decision, Prompt, Resolution, Shown, UserAnswer};
use crate::request::Notes;
use crate::turn_log::TurnLog;

#[derive(Serialize, Deserialize)]
struct State {
    message: StoredInbound,
    /// Where each of the message's attachments is on disk.
    paths: Vec<Option<PathBuf>>,
    file_problems: Vec<Option<Problem>>,
    session_id: SessionId,
    prompt: String,
    asked: SavedEntry,
    round: u32,
    earlier_rounds: Vec<SavedEntry>,
    background: Option<SavedEntry>,
    heard_to: Option<i64>,
    heard_handoff: Option<String>,
    entries: Vec<SavedEntry>,
    calls: Vec<String>,
    lead_in: String,
    merged: Vec<InboxId>,
    spent: Usage,
    call: Option<ToolCall>,
    decisions: Decisions,
    asking: Option<SavedPrompt>,
    outage: Option<Outage>,
}

#[derive(Serialize, Deserialize)]
struct SavedEntry {
    role: Role,
    content: String,
    context: Option<MessageContext>,
    memory: Option<Memory>,
}

#[derive(Serialize, Deserialize)]
struct SavedPrompt {
    input: HumanInput,
    action: String,
    choices: Vec<String>,
    buttons: Vec<(String, UserAnswer)>,
    shown: Option<Shown>,
    #[serde(default)]
    other_askers: Vec<String>,
    opened_at: Millis,
    deadline: Millis,
    subject: Option<Subject>,
}

impl From<&Entry> for SavedEntry {
    fn from(entry: &Entry) -> Self {
        Self {
            role: entry.role(),
            content: entry.content().to_owned(),
            context: entry.context().cloned(),
            memory: entry.memory().cloned(),
        }
    }
}

impl From<SavedEntry> for Entry {
    fn from(saved: SavedEntry) -> Self {
        let mut entry = Entry::new(saved.role, saved.content).with_context(saved.context);
        entry.set_memory(saved.memory);
        entry
    }
}

/// All of a journal but the agent's steps, as JSON.
pub(super) fn state(journal: &Journal, notes: &Notes) -> Result<String, StoreError> {
    let (Some(begun), Some(session_id)) = (&journal.begun, &notes.session_id) else {
        return Err(StoreError::Failed("the turn has not begun".to_owned()));
    };
    let message = &begun.message;
    let paths = message
        .all_attachments()
        .map(|file| file.path().map(PathBuf::from));
    let state = State {
        message: StoredInbound(message.inbound().clone()),
        paths: paths.collect(),
        file_problems: notes.file_problems.clone(),
        session_id: session_id.clone(),
        prompt: begun.prompt.clone(),
        asked: (&begun.asked).into(),
        round: begun.round,
        earlier_rounds: notes.earlier_rounds.iter().map(Into::into).collect(),
        background: notes.background.as_ref().map(Into::into),
        heard_to: notes.heard_to,
        heard_handoff: notes.heard_handoff.clone(),
        entries: notes.turn_log.entries.iter().map(Into::into).collect(),
        calls: notes.turn_log.calls.clone(),
        lead_in: notes.lead_in.clone(),
        merged: notes.merged.clone(),
        spent: notes.spent,
        call: journal.call.clone(),
        decisions: journal.decisions.clone(),
        asking: journal.asking.as_ref().map(saved_prompt),
        outage: journal.outage.clone(),
    };
    serde_json::to_string(&state).map_err(|error| StoreError::Failed(error.to_string()))
}

fn saved_prompt(asking: &Asking) -> SavedPrompt {
    let prompt = &asking.prompt;
    let state = prompt.state.lock();
    SavedPrompt {
        input: prompt.input.clone(),
        action: state.action.clone(),
        choices: prompt.choices.clone(),
        buttons: state.buttons.clone(),
        shown: state.shown.clone(),
        other_askers: state.other_askers.clone(),
        opened_at: asking.opened_at,
        deadline: asking.deadline,
        subject: asking.subject.clone(),
    }
}

/// The prompt that a stored turn waits for. The rest of its journal is not read.
pub(crate) fn waiting_approval(stored: &StoredApproval) -> Option<WaitingApproval> {
    #[derive(Deserialize)]
    struct Waiting {
        message: StoredInbound,
        asking: SavedPrompt,
    }
    let Waiting { message, asking } = serde_json::from_str(&stored.state).ok()?;
    Some(WaitingApproval {
        inbox_id: stored.inbox_id,
        source: message.0.source().clone(),
        input: asking.input,
        action: asking.action,
        asked_at: asking.opened_at,
        deadline: Some(asking.deadline),
    })
}

/// A turn as it was when its journal was last stored.
#[derive(Default)]
pub(crate) struct Restored {
    pub(crate) journal: Journal,
    pub(crate) notes: Notes,
}

/// Reads the journal of the message `original`.
pub(crate) fn restore(
    original: &MessageEvent,
    stored: &StoredJournal,
) -> Result<Restored, serde_json::Error> {
    let mut state: State = serde_json::from_str(&stored.state)?;
    if let Some(outage) = state.outage.as_mut().filter(|_| !stored.is_parked) {
        outage.retry = None;
    }
    let steps = stored.steps.iter().map(|step| serde_json::from_str(step));
    let message = admitted_message(original, state.message, state.paths);
    let asking = match state.asking {
        Some(saved) => Some(restore_prompt(original, saved, stored)?),
        None => None,
    };
    let notes = Notes {
        authorized: true,
        turn_start: Some(TurnStart::new(message.clone(), state.session_id.clone())),
        session_id: Some(state.session_id),
        merged: state.merged,
        turn_log: TurnLog {
            entries: state.entries.into_iter().map(Into::into).collect(),
            calls: state.calls,
        },
        file_problems: state.file_problems,
        lead_in: state.lead_in,
        earlier_rounds: state.earlier_rounds.into_iter().map(Into::into).collect(),
        background: state.background.map(Into::into),
        heard_to: state.heard_to,
        heard_handoff: state.heard_handoff,
        spent: state.spent,
        ..Notes::default()
    };
    let journal = Journal {
        is_open: false,
        is_stored: true,
        stays_in_memory: false,
        begun: Some(Begun {
            message,
            prompt: state.prompt,
            asked: state.asked.into(),
            round: state.round,
        }),
        steps: steps.collect::<Result<_, _>>()?,
        stored_steps: stored.steps.len(),
        call: state.call,
        decisions: state.decisions,
        asking,
        outage: state.outage,
    };
    Ok(Restored { journal, notes })
}

fn admitted_message(
    original: &MessageEvent,
    StoredInbound(inbound): StoredInbound,
    paths: Vec<Option<PathBuf>>,
) -> MessageEvent {
    let message = MessageEvent::new(
        original.inbox_id(),
        original.session_key().clone(),
        inbound,
        original.is_addressed(),
        original.is_internal(),
    );
    let mut attachments = Vec::new();
    for (attachment, path) in message.all_attachments().cloned().zip(paths) {
        let size = attachment.size().unwrap_or(0) as usize;
        attachments.push(match path {
            Some(path) => attachment.stored_at(path, size),
            None => attachment,
        });
    }
    message.with_attachments(attachments)
}

fn restore_prompt(
    asker: &MessageEvent,
    saved: SavedPrompt,
    stored: &StoredJournal,
) -> Result<Asking, serde_json::Error> {
    let prompt = Prompt::stored(saved.input, asker, saved.choices);
    {
        let mut state = prompt.state.lock();
        state.action = saved.action;
        state.buttons = saved.buttons;
        state.shown = saved.shown;
        state.other_askers = saved.other_askers;
    }
    if let Some(decision) = &stored.decision {
        prompt.decide(serde_json::from_str::<Decision>(decision)?);
    }
    match stored.delivery {
        // Its rows have been pruned.
        Some(PromptDelivery::Sent(Millis(0))) => prompt.note_sent(saved.opened_at),
        Some(PromptDelivery::Sent(at)) => prompt.note_sent(at),
        Some(PromptDelivery::Failed) => {
            prompt.resolve(Resolution::Undelivered);
        }
        None => {}
    }
    Ok(Asking {
        prompt: Arc::new(prompt),
        opened_at: saved.opened_at,
        deadline: saved.deadline,
        subject: saved.subject,
    })
}
