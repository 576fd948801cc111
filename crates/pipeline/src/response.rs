//! What the stages decide. Nothing in a response has happened until Finish commits it.

use std::time::Duration;

use lanegate_core::{
    BoxError, Entry, Outcome, Reply, SendKind, SessionFinalize, SessionReset, Usage,
};
use lanegate_store::{Ending, StoreError};

use crate::Outgoing;

/// What is to become of a message. A refusal is a response; errors are for infrastructure.
#[derive(Debug)]
pub struct Response {
    pub(crate) outcome: Outcome,
    pub(crate) sends: Vec<Outgoing>,
    pub(crate) entries: Vec<Entry>,
    /// Set if the agent completed a turn.
    pub(crate) turn: Option<Usage>,
    pub(crate) has_files_unread: bool,
    pub(crate) rotation: Option<Box<Rotation>>,
}

/// What `/new` commits, and the events that follow.
#[derive(Debug)]
pub(crate) struct Rotation {
    pub(crate) ending: Ending,
    /// `None` if there was no session to end.
    pub(crate) closed: Option<SessionFinalize>,
    pub(crate) reset: SessionReset,
    pub(crate) finalize_later: Vec<lanegate_core::Timer>,
}

impl Response {
    /// The layer has dealt with the message itself.
    pub fn handled() -> Self {
        Self::new(Outcome::Handled)
    }

    /// The layer refuses the message.
    pub fn refused() -> Self {
        Self::new(Outcome::Refused)
    }

    /// Adds a reply to the message's own chat or thread.
    #[must_use]
    pub fn with_reply(self, reply: impl Into<Reply>) -> Self {
        self.saying(SendKind::Reply, reply.into())
    }

    /// The outcome that will be committed.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The replies that will be committed with it.
    pub fn replies(&self) -> impl Iterator<Item = &Reply> {
        self.sends
            .iter()
            .filter(|send| send.kind == SendKind::Reply)
            .map(|send| &send.reply)
    }

    pub(crate) fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            sends: Vec::new(),
            entries: Vec::new(),
            turn: None,
            has_files_unread: false,
            rotation: None,
        }
    }

    /// Commits nothing: the message stays on disk for the next start.
    pub(crate) fn deferred() -> Self {
        Self::new(Outcome::Pending)
    }

    pub(crate) fn sending(mut self, send: Outgoing) -> Self {
        self.sends.push(send);
        self
    }

    pub(crate) fn saying(self, kind: SendKind, reply: Reply) -> Self {
        self.sending(Outgoing::new(kind, reply))
    }

    pub(crate) fn with_optional_reply(self, reply: Option<impl Into<Reply>>) -> Self {
        match reply {
            Some(reply) => self.with_reply(reply),
            None => self,
        }
    }

    /// Adds an entry to the session's transcript.
    pub(crate) fn recording(mut self, entry: Entry) -> Self {
        self.entries.push(entry);
        self
    }
}

/// A failure of the gateway itself, or of a layer, while it handled a message.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("a layer failed: {0}")]
    Layer(BoxError),
    #[error("panic: {0}")]
    Panic(String),
    #[error("the lane was held for {}", humantime::format_duration(*.0))]
    LaneDeadline(Duration),
}
