//! Approvals and questions that wait for a person. They live in memory, so a crash makes them void.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{InboxId, InputKind, MessageEvent, Route, SessionSource};
use lanegate_store::{PromptDelivery, PromptPart, Store, StoreError};
use lanegate_util::Millis;
use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};

/// Oldest first. There is at most one for each running turn and subagent.
#[derive(Default)]
pub struct Prompts(Mutex<Vec<Arc<Prompt>>>);

pub(crate) struct Prompt {
    pub(crate) request_id: String,
    pub(crate) kind: InputKind,
    /// The message whose turn is asking.
    pub(crate) asker: MessageEvent,
    /// What two prompts that are the same have in common.
    pub(crate) identity: String,
    pub(crate) choices: Vec<String>,
    pub(crate) state: Mutex<State>,
    /// Answers and stops that have not acted yet, and whether each is plain words. Words after those are no answer.
    pub(crate) on_their_way: watch::Sender<BTreeMap<InboxId, bool>>,
    pub(crate) resolution: SetOnce<Resolution>,
}

impl Prompt {
    /// Whether this is the person whose message began the turn.
    pub(crate) fn is_requester(&self, source: &SessionSource) -> bool {
        source.user_id().is_some() && self.asker.source().user_id() == source.user_id()
    }
}

#[derive(Default)]
pub(crate) struct State {
    /// Its buttons' tokens, and what each says.
    pub(crate) buttons: Vec<(String, Said)>,
    pub(crate) sent_at: Option<Millis>,
    pub(crate) was_recalled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Once,
    Session,
    Always,
}

/// What a message or a press says to a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Said {
    Approve(Reach),
    Deny(String),
    Words(String),
    NoSuchChoice,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Resolution {
    /// And by whom.
    Approved(Reach, String),
    Denied(String),
    Answered(String),
    TimedOut,
    Cancelled,
    Undelivered,
    /// The call could not be shown exactly, so it was not offered.
    Obscured,
}

impl Resolution {
    /// Hermes's word for it.
    pub(crate) fn name(&self, kind: InputKind) -> &'static str {
        let is_approval = kind == InputKind::Approval;
        match self {
            Self::Approved(Reach::Once, _) => "once",
            Self::Approved(Reach::Session, _) => "session",
            Self::Approved(Reach::Always, _) => "always",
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

    /// Whether a person can see one there.
    pub fn is_shown_at(&self, route: &Route) -> bool {
        self.open()
            .iter()
            .any(|prompt| prompt.state.lock().sent_at.is_some() && prompt.asker.route() == *route)
    }

    /// The messages whose turns wait for a person who has been asked.
    pub fn askers(&self) -> Vec<InboxId> {
        let shown = self
            .open()
            .into_iter()
            .filter(|prompt| prompt.state.lock().sent_at.is_some());
        shown.map(|prompt| prompt.asker.inbox_id()).collect()
    }

    pub fn note_sent(&self, part: &PromptPart) {
        if let Some(prompt) = self.find(&part.request_id).filter(|_| part.is_last) {
            prompt.state.lock().sent_at = Some(Millis::now());
        }
    }

    pub fn note_undelivered(&self, part: &PromptPart) {
        self.find(&part.request_id)
            .into_iter()
            .for_each(|prompt| drop(prompt.resolution.set(Resolution::Undelivered)));
    }

    /// For when the clock has been set back, or every answer would seem to come before its prompt.
    pub fn rewind(&self, by: Duration) {
        for prompt in self.open() {
            prompt
                .state
                .lock()
                .sent_at
                .iter_mut()
                .for_each(|at| *at = *at - by);
        }
    }

    /// For a console with nobody at it.
    pub fn give_up(&self) {
        self.open()
            .iter()
            .for_each(|prompt| drop(prompt.resolution.set(Resolution::Undelivered)));
    }

    /// On a node, finds out which prompts have been delivered, by whichever node holds their account.
    pub async fn learn_deliveries(&self, store: &Store) -> Result<(), StoreError> {
        if store.node().is_none() {
            return Ok(());
        }
        let unsent = self
            .open()
            .into_iter()
            .filter(|prompt| prompt.state.lock().sent_at.is_none());
        let askers = Vec::from_iter(unsent.map(|prompt| prompt.asker.inbox_id()));
        if askers.is_empty() {
            return Ok(());
        }
        for (request_id, delivery) in store.prompt_deliveries(askers).await? {
            let Some(prompt) = self.find(&request_id) else {
                continue;
            };
            match delivery {
                PromptDelivery::Failed => drop(prompt.resolution.set(Resolution::Undelivered)),
                PromptDelivery::Sent(at) => {
                    prompt.state.lock().sent_at = Some(at);
                    store.note_asking(prompt.asker.inbox_id()).await?;
                }
            }
        }
        Ok(())
    }

    /// True once for each approval, when its requester says something else.
    pub(crate) fn is_reminder_due(&self, message: &MessageEvent) -> bool {
        let is_ignored = |it: &&Arc<Prompt>| {
            it.kind == InputKind::Approval
                && it.asker.session_key() == message.session_key()
                && it.is_requester(message.source())
        };
        self.open().iter().filter(is_ignored).any(|prompt| {
            let mut state = prompt.state.lock();
            state.sent_at.is_some() && !std::mem::replace(&mut state.was_recalled, true)
        })
    }

    /// Adds a prompt, unless the same one is open already. Then it gives that one.
    pub(crate) fn add(&self, prompt: &Arc<Prompt>) -> Option<Arc<Prompt>> {
        let mut all = self.0.lock();
        let twin = all
            .iter()
            .find(|other| other.identity == prompt.identity && !other.resolution.initialized());
        if let Some(twin) = twin {
            return Some(twin.clone());
        }
        all.push(prompt.clone());
        None
    }

    pub(crate) fn remove(&self, prompt: &Arc<Prompt>) {
        self.0.lock().retain(|other| !Arc::ptr_eq(other, prompt));
    }

    fn find(&self, request_id: &str) -> Option<Arc<Prompt>> {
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
