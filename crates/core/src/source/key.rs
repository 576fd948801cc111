//! The rules that turn a source into a session key.

use super::{ChatType, SessionSource};
use crate::{DEFAULT_PROFILE, Platform, SessionKey};

/// Which people in one chat share a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyRules {
    group_per_user: bool,
    thread_per_user: bool,
}

impl Default for KeyRules {
    fn default() -> Self {
        Self {
            group_per_user: true,
            thread_per_user: false,
        }
    }
}

impl KeyRules {
    /// Whether each member of a group has a session of their own. On by default.
    #[must_use]
    pub fn group_sessions_per_user(self, on: bool) -> Self {
        Self {
            group_per_user: on,
            ..self
        }
    }

    /// Whether that holds inside threads too. Off by default.
    #[must_use]
    pub fn thread_sessions_per_user(self, on: bool) -> Self {
        Self {
            thread_per_user: on,
            ..self
        }
    }

    /// The key of the source's session.
    pub fn key(self, source: &SessionSource) -> SessionKey {
        self.key_in_chat(source, &source.0.chat_id)
    }

    /// The key as if the source were in the chat `chat_id`. A chat whose id has changed keeps the
    /// keys of its first id.
    pub fn key_in_chat(self, source: &SessionSource, chat_id: &str) -> SessionKey {
        source.key_in_chat(chat_id, self)
    }

    /// Whether several people speak in the source's session.
    pub fn is_shared(self, source: &SessionSource) -> bool {
        source.0.chat_type != ChatType::Dm && source.key_user(self).is_none()
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl SessionKey {
    /// How the keys of a profile begin. As in Hermes, `main` stands for the default profile.
    pub fn prefix_of(profile: &str) -> String {
        match profile {
            DEFAULT_PROFILE => "agent:main:".to_owned(),
            "main" => "agent:main~:".to_owned(),
            name => format!("agent:{name}:"),
        }
    }

    /// The reverse of [`prefix_of`](Self::prefix_of).
    pub fn profile(&self) -> &str {
        match self.as_str().split(':').nth(1) {
            None | Some("main") => DEFAULT_PROFILE,
            Some("main~") => "main",
            Some(name) => name,
        }
    }
}

impl SessionSource {
    /// Its key by Hermes's rules, as if it were in the chat `chat_id`.
    fn key_in_chat(&self, chat_id: &str, rules: KeyRules) -> SessionKey {
        let kind = match self.0.chat_type {
            ChatType::Dm => "dm",
            ChatType::Group | ChatType::Forum => "group",
            ChatType::Channel => "channel",
            ChatType::Thread => "thread",
        };
        let workspace = if *self.platform() == Platform::SLACK {
            self.scope_id()
        } else {
            None
        };
        let chat = match chat_id {
            "" if self.0.chat_type == ChatType::Dm => self.participant(),
            "" => None,
            chat_id => Some(chat_id),
        };
        let prefix = SessionKey::prefix_of(self.profile());
        let mut key = format!("{prefix}{}:{kind}", self.account());
        let parts = [workspace, chat, self.thread_id(), self.key_user(rules)];
        for part in parts.into_iter().flatten() {
            key.push(':');
            key.push_str(part);
        }
        SessionKey::new(key)
    }

    fn participant(&self) -> Option<&str> {
        self.0.passthrough.user_id_alt.as_deref().or(self.user_id())
    }

    /// The sender's id, if each sender has a separate session here.
    fn key_user(&self, rules: KeyRules) -> Option<&str> {
        let is_per_user = self.0.chat_type != ChatType::Dm
            && rules.group_per_user
            && (self.0.thread_id.is_none() || rules.thread_per_user);
        if is_per_user {
            self.participant()
        } else {
            None
        }
    }
}
