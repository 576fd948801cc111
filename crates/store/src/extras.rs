//! What an outbox row holds beside its text.

use lanegate_core::{Button, Reply, SessionId};
use serde::{Deserialize, Serialize};

/// The options of one outbox row. They are stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extras {
    pub is_plain: bool,
    /// The adapter's name for the format of the text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// Marks the last row of a draft, if its platform can stream it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_growing: bool,
    /// The buttons, each with its token in place of its value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub buttons: Vec<Button>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instead: Option<Instead>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<PromptPart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Box<Held>>,
    /// Marks a webhook's event that keeps failing while its receiver takes others. Between its
    /// attempts it is held, so that they need not wait for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_set_aside: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoff: Option<HandoffPart>,
}

/// Marks a row for the staff's chat, which goes into its hand-off's thread if that has one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandoffPart {
    pub id: String,
    pub kind: PostKind,
}

/// What a message in the staff's chat is to its hand-off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PostKind {
    /// It opens the thread. Its text is the title, and its receipt is the thread's id.
    Thread,
    /// The person has written it, so a reply to it goes back to them.
    Relay,
    /// The card, a reminder or another notice.
    Note,
}

/// A reply that waits for a failing send hook, with all that is needed to run the hooks again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// The reply as it was before any hook.
    pub reply: Reply,
    /// The plugin whose hook has failed.
    pub plugin: String,
    pub profile: String,
    pub more_profiles: Vec<String>,
    pub inside_send_hooks: Vec<String>,
    pub session_id: Option<SessionId>,
    #[serde(default)]
    pub is_announcement: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handoff: Option<HandoffPart>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin_key: Option<String>,
}

/// Marks a row of an approval or a question, which is worth sending only while that is open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PromptPart {
    pub request_id: String,
    pub is_last: bool,
    /// Whether the prompt is in a journal, and so may be open without being in memory.
    #[serde(default)]
    pub is_stored: bool,
}

/// What a row does instead of sending its text, which is then only the fallback.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instead {
    /// Sends the row's bytes under this name.
    File(String),
    React(String),
    /// Pings these people.
    Mention(Vec<String>),
    /// Removes the message that the row sent as a draft.
    Delete,
    /// Gives the row's text to the message that it has sent. If there is none, nothing is sent.
    Amend,
}
