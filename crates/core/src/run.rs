//! One run of a schedule or a reminder, on its way through the gateway as a message.

use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

/// The details of a run, which its message carries beside the text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Run {
    pub kind: RunKind,
    /// The schedule's name, or the reminder's id.
    pub id: String,
    /// It is `None` if the operator has asked for the run.
    pub due_at: Option<Millis>,
    /// How many runs have been missed since the last one.
    pub missed: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[doc(hidden)]
pub enum RunKind {
    /// A schedule whose text is a prompt for the agent.
    Prompt,
    /// A schedule whose text is sent as it is.
    Text,
    /// A prompt that a person has left for later.
    Reminder,
}

impl RunKind {
    /// What people call the thing that runs.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Prompt | Self::Text => "schedule",
            Self::Reminder => "reminder",
        }
    }
}
