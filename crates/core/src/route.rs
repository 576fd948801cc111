//! Bot accounts, and the routes that replies take.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use crate::Platform;

/// One bot on one platform.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Account {
    platform: Platform,
    #[serde(
        rename = "account",
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "unless_default"
    )]
    name: Option<String>,
}

fn unless_default<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::deserialize(deserializer)?.filter(|name| name != Account::DEFAULT_NAME))
}

impl Account {
    /// The name of a platform's first account. Keys and serialized sources leave it out.
    pub const DEFAULT_NAME: &'static str = "default";

    /// The account called `name` on `platform`.
    pub fn new(platform: Platform, name: &str) -> Self {
        Self {
            platform,
            name: (name != Self::DEFAULT_NAME).then(|| name.to_owned()),
        }
    }

    /// The platform.
    pub fn platform(&self) -> &Platform {
        &self.platform
    }

    /// The account's name in the config file, or [`DEFAULT_NAME`](Self::DEFAULT_NAME).
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(Self::DEFAULT_NAME)
    }

    /// Whether this is the platform's first account.
    pub fn is_default(&self) -> bool {
        self.name() == Self::DEFAULT_NAME
    }
}

impl From<Platform> for Account {
    fn from(platform: Platform) -> Self {
        Self {
            platform,
            name: None,
        }
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{}@{name}", self.platform),
            None => self.platform.fmt(f),
        }
    }
}

/// Where a send goes: an account, a chat and perhaps a thread. It can be stored as JSON and used
/// much later.
///
/// ```
/// use lanegate_core::{Platform, Route};
///
/// let topic = Route::new(Platform::TELEGRAM, "-1001").with_thread("7");
/// let stored = serde_json::to_string(&topic)?;
/// assert_eq!(serde_json::from_str::<Route>(&stored)?, topic);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    #[serde(flatten)]
    account: Account,
    chat_id: String,
    #[serde(default)]
    thread_id: Option<String>,
}

impl Route {
    /// The route to a chat itself, outside any thread.
    pub fn new(account: impl Into<Account>, chat_id: impl Into<String>) -> Self {
        Self {
            account: account.into(),
            chat_id: chat_id.into(),
            thread_id: None,
        }
    }

    /// The route to a thread or topic of the same chat.
    #[must_use]
    pub fn with_thread(mut self, thread_id: impl Into<String>) -> Self {
        self.thread_id = Some(thread_id.into());
        self
    }

    /// The bot that sends.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// The platform's id for the chat.
    pub fn chat_id(&self) -> &str {
        &self.chat_id
    }

    /// The platform's id for the thread or topic.
    pub fn thread_id(&self) -> Option<&str> {
        self.thread_id.as_deref()
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} chat {}", self.account, self.chat_id)?;
        if let Some(thread) = &self.thread_id {
            write!(f, " thread {thread}")?;
        }
        Ok(())
    }
}
