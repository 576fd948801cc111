//! Approvals and questions that wait for a person. These are the ones in memory. A prompt that is
//! in a [journal](crate::journal) comes and goes with its turn.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{HumanInput, InboxId, InputKind, MessageEvent, Route, SessionSource};
use lanegate_store::{
    AuditEntry, Part, PromptDelivery, PromptPart, Store, StoreError, persistently,
};
use lanegate_util::Millis;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{SetOnce, watch};

/// The open prompts, oldest first. There is at most one for each running turn and subagent.
#[derive(Default)]
pub struct Prompts(Mutex<Vec<Arc<Prompt>>>);

pub(crate) struct Prompt {
    pub(crate) request_id: String,
    pub(crate) kind: InputKind,
    /// What hooks are told of it.
    pub(crate) input: HumanInput,
    /// The message whose turn is asking.
    pub(crate) asker: MessageEvent,
    /// Equal for two prompts that ask the same thing, so that the person is asked only once.
    pub(crate) identity: String,
    pub(crate) choices: Vec<String>,
    /// Whether it is in its turn's journal. Its answer must then be stored too.
    pub(crate) is_stored: bool,
    pub(crate) state: Mutex<State>,
    pub(crate) delivered: SetOnce<()>,
    /// The answers and stops that have arrived but not yet acted, and whether each is typed text.
    /// Text that arrives after a typed answer is an ordinary message.
    pub(crate) in_flight: watch::Sender<BTreeMap<InboxId, bool>>,
    pub(crate) resolution: SetOnce<Resolution>,
}

/// A person's answer to a prompt.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub(crate) resolution: Resolution,
    /// That person's name.
    pub(crate) decider: Option<String>,
}

impl Prompt {
    /// A prompt that lasts only as long as the future that waits for it.
    pub(crate) fn new(
        input: HumanInput,
        asker: &MessageEvent,
        choices: Vec<String>,
        identity: String,
    ) -> Self {
        Self {
            request_id: input.request_id.clone(),
            kind: input.kind,
            input,
            asker: asker.clone(),
            identity,
            choices,
            is_stored: false,
            state: Mutex::default(),
            delivered: SetOnce::new(),
            in_flight: watch::Sender::default(),
            resolution: SetOnce::new(),
        }
    }

    /// A prompt for a journal.
    pub(crate) fn stored(input: HumanInput, asker: &MessageEvent, choices: Vec<String>) -> Self {
        let identity = new_id();
        Self {
            is_stored: true,
            ..Self::new(input, asker, choices, identity)
        }
    }

    pub(crate) fn noun(&self) -> &'static str {
        match self.kind {
            InputKind::Approval => "approval",
            _ => "answer to a question",
        }
    }

    pub(crate) fn note_sent(&self, at: Millis) {
        self.state.lock().sent_at = Some(at);
        let _ = self.delivered.set(());
    }

    /// Whether a message has answered it, or is about to.
    pub(crate) fn is_being_answered(&self) -> bool {
        self.resolution.initialized() || !self.in_flight.borrow().is_empty()
    }

    /// Whether this is the person whose message began the turn.
    pub(crate) fn is_requester(&self, source: &SessionSource) -> bool {
        // A schedule's run in a DM has that chat's user, who has not asked for it.
        source.user_id().is_some()
            && self.asker.source().user_id() == source.user_id()
            && !self.asker.is_scheduled()
    }

    /// When the prompt was delivered, if it has been.
    pub(crate) fn sent_at(&self) -> Option<Millis> {
        self.state.lock().sent_at
    }

    pub(crate) fn has_typed_answer_in_flight(&self) -> bool {
        self.in_flight.borrow().values().any(|is_typed| *is_typed)
    }

    /// The answer that the button with this token stands for.
    pub(crate) fn button_answer(&self, token: &str) -> Option<UserAnswer> {
        let state = self.state.lock();
        let (_, answer) = state.buttons.iter().find(|(known, _)| known == token)?;
        Some(answer.clone())
    }

    /// Ends the prompt. Returns false, and changes nothing, if it had already ended.
    pub(crate) fn resolve(&self, resolution: Resolution) -> bool {
        self.resolution.set(resolution).is_ok()
    }

    /// Puts an answer into the prompt's journal, with its entry for the audit log. Returns the answer
    /// that stands, which may be an earlier one.
    pub(crate) async fn store_decision(
        &self,
        store: &Store,
        decision: Decision,
        entry: Option<AuditEntry>,
    ) -> Result<Decision, StoreError> {
        let json = serde_json::to_string(&decision).unwrap_or_default();
        let asker = self.asker.inbox_id();
        let decide = || store.decide(asker, self.request_id.clone(), json.clone(), entry.clone());
        let standing = persistently(decide).await?;
        Ok(standing
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or(decision))
    }

    /// Like [`resolve`](Self::resolve), and remembers who has decided.
    pub(crate) fn decide(&self, decision: Decision) -> bool {
        let mut state = self.state.lock();
        let is_first = self.resolve(decision.resolution);
        if is_first {
            state.decider = decision.decider;
        }
        is_first
    }
}

#[derive(Default)]
pub(crate) struct State {
    /// Each button's token, and the answer that it stands for.
    pub(crate) buttons: Vec<(String, UserAnswer)>,
    /// For an approval, the call exactly as its chat is shown it.
    pub(crate) action: String,
    pub(crate) sent_at: Option<Millis>,
    pub(crate) is_nudged: bool,
    /// Set if the platform can change the prompt's message.
    pub(crate) shown: Option<Shown>,
    /// The ids of those whose messages were merged into the turn, if they may not approve.
    pub(crate) other_askers: Vec<String>,
    /// The name of the person who has answered.
    pub(crate) decider: Option<String>,
}

/// A prompt as it was sent.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Shown {
    /// Its text after the send hooks, if that has fitted in one message.
    pub(crate) whole_text: Option<String>,
    /// Its last message, without the buttons.
    pub(crate) last_part: Part,
}

/// How long an approval lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ApprovalScope {
    Once,
    Session,
    Always,
}

/// What a message or a press says to a prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UserAnswer {
    Approve(ApprovalScope),
    Deny(String),
    Words(String),
    NoSuchChoice,
}

/// How a prompt ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resolution {
    /// The string names the person who approved.
    Approved(ApprovalScope, String),
    Denied(String),
    Answered(String),
    TimedOut,
    Cancelled,
    Undelivered,
    /// The call could not be shown exactly, so it was not offered.
    Obscured,
}

impl Resolution {
    /// The name that hooks receive, which is the one that Hermes uses.
    pub(crate) fn name(&self, kind: InputKind) -> &'static str {
        let is_approval = kind == InputKind::Approval;
        match self {
            Self::Approved(ApprovalScope::Once, _) => "once",
            Self::Approved(ApprovalScope::Session, _) => "session",
            Self::Approved(ApprovalScope::Always, _) => "always",
            Self::Denied(_) => "deny",
            Self::Answered(_) => "submitted",
            Self::TimedOut if is_approval => "timeout",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
            Self::Obscured => "notify_failed",
            Self::Undelivered if is_approval => "notify_failed",
            Self::Undelivered => "undelivered",
        }
    }
}

pub(crate) fn new_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Prompts {
    pub fn is_open(&self, request_id: &str) -> bool {
        self.find(request_id).is_some()
    }

    /// Whether an open prompt has been delivered to this chat or thread.
    pub fn is_shown_at(&self, route: &Route) -> bool {
        self.open()
            .iter()
            .any(|prompt| prompt.sent_at().is_some() && prompt.asker.route() == *route)
    }

    /// The messages whose turns wait for a person who has been asked.
    pub fn askers(&self) -> Vec<InboxId> {
        let shown = self
            .open()
            .into_iter()
            .filter(|prompt| prompt.sent_at().is_some());
        shown.map(|prompt| prompt.asker.inbox_id()).collect()
    }

    pub fn note_sent(&self, part: &PromptPart) {
        if let Some(prompt) = self.find(&part.request_id)
            && part.is_last
        {
            prompt.note_sent(Millis::now());
        }
    }

    pub fn note_undelivered(&self, part: &PromptPart) {
        if let Some(prompt) = self.find(&part.request_id) {
            prompt.resolve(Resolution::Undelivered);
        }
    }

    /// Moves the delivery times back after the clock has been set back. Otherwise every answer
    /// would seem to come before its prompt.
    pub fn rewind(&self, by: Duration) {
        for prompt in self.open() {
            if let Some(at) = &mut prompt.state.lock().sent_at {
                *at = *at - by;
            }
        }
    }

    /// Ends every open prompt as undelivered, for a console that has no more input.
    pub fn give_up(&self) {
        for prompt in self.open() {
            prompt.resolve(Resolution::Undelivered);
        }
    }

    /// Ends the prompts of a stopped message at once. Its turn only notices the stop when it next
    /// runs, and an answer could come before that.
    pub(crate) fn cancel(&self, asker: InboxId) {
        for prompt in self.open() {
            if prompt.asker.inbox_id() == asker {
                prompt.resolve(Resolution::Cancelled);
            }
        }
    }

    /// Reads from the store which prompts have been delivered. Another node may have sent them, or
    /// this process before it had loaded them.
    pub async fn learn_deliveries(&self, store: &Store) -> Result<(), StoreError> {
        let is_node = store.node().is_some();
        let mut askers = Vec::new();
        for prompt in self.open() {
            if prompt.sent_at().is_none() && (is_node || prompt.is_stored) {
                askers.push((prompt.asker.inbox_id(), prompt.request_id.clone()));
            }
        }
        if askers.is_empty() {
            return Ok(());
        }
        for (request_id, delivery) in store.prompt_deliveries(askers).await? {
            let Some(prompt) = self.find(&request_id) else {
                continue;
            };
            match delivery {
                PromptDelivery::Failed => {
                    prompt.resolve(Resolution::Undelivered);
                }
                PromptDelivery::Sent(at) => {
                    prompt.note_sent(at);
                    if is_node {
                        store.note_asking(prompt.asker.inbox_id()).await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Reads from the store which prompts have been decided outside their chats, perhaps on another
    /// node.
    pub async fn learn_decisions(&self, store: &Store) -> Result<(), StoreError> {
        let stored = self.open().into_iter().filter(|prompt| prompt.is_stored);
        let askers: Vec<_> = stored
            .map(|prompt| (prompt.asker.inbox_id(), prompt.request_id.clone()))
            .collect();
        if askers.is_empty() {
            return Ok(());
        }
        for (request_id, decision) in store.decisions(askers).await? {
            if let Some(prompt) = self.find(&request_id)
                && !prompt.is_being_answered()
                && let Ok(decision) = serde_json::from_str(&decision)
            {
                prompt.decide(decision);
            }
        }
        Ok(())
    }

    /// The id of an approval that the sender's turn waits for, and of which they should be reminded.
    pub(crate) fn due_nudge(&self, message: &MessageEvent) -> Option<String> {
        for prompt in self.open() {
            let waits_for_sender = prompt.kind == InputKind::Approval
                && prompt.asker.session_key() == message.session_key()
                && prompt.is_requester(message.source());
            if !waits_for_sender {
                continue;
            }
            let mut state = prompt.state.lock();
            if state.sent_at.is_some() && !state.is_nudged {
                state.is_nudged = true;
                return Some(prompt.request_id.clone());
            }
        }
        None
    }

    /// Adds a prompt. If an identical one is already open, returns that one instead.
    pub(crate) fn add(&self, prompt: &Arc<Prompt>) -> Option<Arc<Prompt>> {
        let mut all = self.0.lock();
        let identical = all
            .iter()
            .find(|other| other.identity == prompt.identity && !other.resolution.initialized());
        if let Some(identical) = identical {
            return Some(identical.clone());
        }
        all.push(prompt.clone());
        None
    }

    pub(crate) fn remove(&self, prompt: &Arc<Prompt>) {
        self.0.lock().retain(|other| !Arc::ptr_eq(other, prompt));
    }

    pub(crate) fn find(&self, request_id: &str) -> Option<Arc<Prompt>> {
        self.open()
            .into_iter()
            .find(|prompt| prompt.request_id == request_id)
    }

    pub(crate) fn open(&self) -> Vec<Arc<Prompt>> {
        self.0
            .lock()
            .iter()
            .filter(|prompt| !prompt.resolution.initialized())
            .cloned()
            .collect()
    }
}
