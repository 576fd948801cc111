//! Approvals and questions that wait for a person. They live in memory, so a crash makes them void.

mod answer;
mod ask;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{InboxId, InputKind, MessageEvent, Route};
use lanegate_store::{PromptDelivery, PromptPart, StoreError};
use lanegate_util::Millis;
use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};

pub(crate) use self::answer::Attempt;
pub(crate) use self::ask::{ask_approval, ask_question};
use crate::Services;

/// Oldest first. There is at most one for each running turn and subagent.
#[derive(Default)]
pub struct Prompts(Mutex<Vec<Arc<Prompt>>>);

struct Prompt {
    request_id: String,
    kind: InputKind,
    /// The message whose turn is asking.
    asker: MessageEvent,
    /// What two prompts that are the same have in common.
    identity: String,
    choices: Vec<String>,
    state: Mutex<State>,
    /// Answers and stops that have not acted yet, and whether each is plain words. Words after those are no answer.
    on_their_way: watch::Sender<BTreeMap<InboxId, bool>>,
    resolution: SetOnce<Resolution>,
}

#[derive(Default)]
struct State {
    /// Its buttons' tokens, and what each says.
    buttons: Vec<(String, Said)>,
    sent_at: Option<Millis>,
    was_recalled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Once,
    Session,
    Always,
}

/// What a message or a press says to a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Said {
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

    fn find(&self, request_id: &str) -> Option<Arc<Prompt>> {
        self.open()
            .into_iter()
            .find(|prompt| prompt.request_id == request_id)
    }

    fn open(&self) -> Vec<Arc<Prompt>> {
        self.0
            .lock()
            .iter()
            .filter(|prompt| !prompt.resolution.initialized())
            .cloned()
            .collect()
    }
}

impl Services {
    /// On a node, finds out which prompts have been delivered, by whichever node holds their account.
    pub async fn learn_of_prompts(&self) -> Result<(), StoreError> {
        if self.store.node().is_none() {
            return Ok(());
        }
        let unsent = self
            .prompts
            .open()
            .into_iter()
            .filter(|prompt| prompt.state.lock().sent_at.is_none());
        let askers = Vec::from_iter(unsent.map(|prompt| prompt.asker.inbox_id()));
        if askers.is_empty() {
            return Ok(());
        }
        for (request_id, delivery) in self.store.prompt_deliveries(askers).await? {
            let Some(prompt) = self.prompts.find(&request_id) else {
                continue;
            };
            match delivery {
                PromptDelivery::Failed => drop(prompt.resolution.set(Resolution::Undelivered)),
                PromptDelivery::Sent(at) => {
                    prompt.state.lock().sent_at = Some(at);
                    self.store.note_asking(prompt.asker.inbox_id()).await?;
                }
            }
        }
        Ok(())
    }
}
