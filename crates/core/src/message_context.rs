//! The time, place and sender that a model sees with a message.
//!
//! They are stored with the transcript's entry, so that each request repeats them exactly. A
//! provider's cache depends on that.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct MessageContext {
    /// Such as `Wednesday 2026-12-30 14:05 +01:00`.
    pub time: String,
    #[serde(flatten)]
    pub place: Place,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// The sender's handle. It is only for searches, and no model sees it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
}

/// The part that seldom changes within a conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Place {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    pub platform: String,
    pub chat_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chat: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
}
