//! The names and ids of platforms, messages and sessions.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A chat platform's lower-case name. An adapter may bring its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Platform(Cow<'static, str>);

impl Platform {
    /// The terminal that `lanegate chat` runs in.
    pub const CONSOLE: Self = Self(Cow::Borrowed("console"));
    /// Telegram.
    pub const TELEGRAM: Self = Self(Cow::Borrowed("telegram"));
    /// Discord.
    pub const DISCORD: Self = Self(Cow::Borrowed("discord"));
    /// Slack.
    pub const SLACK: Self = Self(Cow::Borrowed("slack"));

    /// The platform with this name, which is trimmed and put in lower case.
    pub fn new(name: &str) -> Self {
        Self(Cow::Owned(name.trim().to_lowercase()))
    }

    /// The name, such as `telegram`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A message's number: unique across the gateway, and the same when the message is replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct InboxId(i64);

impl InboxId {
    /// Wraps a number that [`get`](Self::get) gave.
    pub const fn new(number: i64) -> Self {
        Self(number)
    }

    /// The number.
    pub const fn get(self) -> i64 {
        self.0
    }
}

impl fmt::Display for InboxId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Identifies a session, such as one person's DM with the bot. Its messages are answered one at a
/// time. Do not parse it: to reach its chat, use a [`Route`](crate::Route).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SessionKey(Arc<str>);

impl SessionKey {
    /// Wraps a key that [`as_str`](Self::as_str) gave.
    pub fn new(key: impl Into<String>) -> Self {
        Self(Arc::from(key.into()))
    }

    /// The key, such as `agent:main:telegram:dm:7`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names one conversation. `/new` and expiry give the same [`SessionKey`] a new id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SessionId(Arc<str>);

impl SessionId {
    /// Wraps an id that [`as_str`](Self::as_str) gave.
    pub fn new(id: impl Into<String>) -> Self {
        Self(Arc::from(id.into()))
    }

    /// The id, such as `20260131_093000_1a2b3c4d`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Outgoing webhooks go through the outbox, as the chats of this platform.
#[doc(hidden)]
pub const WEBHOOK_PLATFORM: &str = "webhook";
/// The platform of `POST /v1/messages`.
#[doc(hidden)]
pub const HTTP_PLATFORM: &str = "http";
