//! Reactions, edits and deletions.

use serde::{Deserialize, Serialize};

use crate::MessageEvent;

/// What has happened to a message that is in a chat already.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// Someone has put this reaction on it: an emoji, or the platform's name for one.
    #[strum(to_string = "reaction added")]
    ReactionAdded(String),
    /// Someone has taken this reaction away.
    #[strum(to_string = "reaction removed")]
    ReactionRemoved(String),
    /// Its author has edited it.
    #[strum(to_string = "message edited")]
    Edited,
    /// It has been deleted.
    #[strum(to_string = "message deleted")]
    Deleted,
}

/// An authorized reaction, edit or deletion. Observers see it, and it starts no turn.
#[derive(Clone, Debug)]
pub struct MessageChange {
    pub(crate) message: MessageEvent,
    pub(crate) change: Change,
    pub(crate) author_id: Option<String>,
}

impl MessageChange {
    /// What has happened.
    pub fn change(&self) -> &Change {
        &self.change
    }

    /// The changed message: its id and, after an edit, its new text. Its source says who made the
    /// change, if the platform reports that.
    pub fn message(&self) -> &MessageEvent {
        &self.message
    }

    /// Who wrote the changed message, if the platform reports that.
    pub fn author_id(&self) -> Option<&str> {
        self.author_id.as_deref()
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl MessageChange {
    pub fn new(message: MessageEvent, change: Change) -> Self {
        Self {
            message,
            change,
            author_id: None,
        }
    }
}
