//! How the store names a person.

use std::fmt;

use lanegate_core::{Platform, SessionSource};

/// A user of a platform, on all of its bot accounts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Person {
    pub platform: Platform,
    pub user_id: String,
}

impl Person {
    pub fn new(platform: Platform, user_id: impl Into<String>) -> Self {
        Self {
            platform,
            user_id: user_id.into(),
        }
    }

    /// The sender, unless a chat has spoken as itself.
    pub fn of(source: &SessionSource) -> Option<Self> {
        Some(Self::new(source.platform().clone(), source.user_id()?))
    }

    pub(crate) fn params(&self) -> (&str, &str) {
        (self.platform.as_str(), &self.user_id)
    }
}

impl fmt::Display for Person {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.platform, self.user_id)
    }
}

/// What the store says of a message's sender. It is read together with something else, which saves
/// a read of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct SenderStatus {
    pub is_banned: bool,
    /// Whether they are paired with the account that they have written to.
    pub is_paired: bool,
}
