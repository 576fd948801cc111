//! Where a message belongs: the profile that `[[routes]]` gives it, and the keys of its session and
//! its chat.

use lanegate_core::{ChatType, DEFAULT_PROFILE, KeyRules, SessionKey, SessionSource};

use crate::Moves;
use crate::{Profile, RouteRule, Settings};

/// Finds a source's profile and keys. It reads nothing from the store.
pub struct Router<'a> {
    pub settings: &'a Settings,
    pub moves: &'a Moves,
}

impl<'a> Router<'a> {
    pub fn profile(&self, source: &SessionSource) -> &'a Profile {
        // Of equals `max_by_key` takes the last, and the first in the file should win.
        let rules = self
            .settings
            .routes
            .iter()
            .rev()
            .filter(|rule| self.follows(rule, source));
        self.settings.profile(
            rules
                .max_by_key(|rule| specificity(rule))
                .map_or(DEFAULT_PROFILE, |rule| &rule.profile),
        )
    }

    /// For a chat whose server is not known: the profile that each server of the routes would give it.
    pub fn possible_profiles(&self, source: &SessionSource) -> Vec<String> {
        let servers = self
            .settings
            .routes
            .iter()
            .filter_map(|rule| rule.guild_id.as_deref());
        let mut profiles = Vec::from_iter(servers.map(|server| {
            self.profile(&source.clone().with_scope(server))
                .name
                .to_string()
        }));
        profiles.sort();
        profiles.dedup();
        profiles
    }

    pub fn session_key(&self, source: &SessionSource) -> SessionKey {
        let profile = self.profile(source);
        self.moves.key_under(
            &source.clone().with_profile(&profile.name),
            profile.key_rules,
        )
    }

    /// The key that the whole chat or thread would share. `/pause here` is stored under it.
    pub fn chat_key(&self, source: &SessionSource) -> SessionKey {
        self.moves
            .key_under(source, KeyRules::default().group_sessions_per_user(false))
    }

    /// The same for the chat around a thread.
    pub fn outer_key(&self, source: &SessionSource) -> SessionKey {
        let chat_type = if source.chat_type() == ChatType::Thread {
            ChatType::Group
        } else {
            source.chat_type()
        };
        let chat = SessionSource::new(
            source.account().clone(),
            chat_type,
            source.parent_chat_id().unwrap_or(source.chat_id()),
        );
        self.chat_key(
            &source
                .scope_id()
                .into_iter()
                .fold(chat, SessionSource::with_scope)
                .with_profile(source.profile()),
        )
    }

    /// Whether the bot takes part in the chat at all.
    pub fn serves_chat(&self, source: &SessionSource) -> bool {
        let policy = self.settings.policy(source.account());
        let is_included =
            policy.only_chats.is_empty() || self.moves.lists_chat(&policy.only_chats, source);
        source.chat_type() == ChatType::Dm
            || (is_included && !self.moves.lists_chat(&policy.ignore_chats, source))
    }

    fn follows(&self, rule: &RouteRule, source: &SessionSource) -> bool {
        let fits = |wanted: &Option<String>, actual: Option<&str>| {
            wanted.is_none() || wanted.as_deref() == actual
        };
        rule.platform == *source.platform()
            && fits(&rule.account, Some(source.account().name()))
            && fits(&rule.guild_id, source.scope_id())
            && fits(&rule.thread_id, source.thread_id())
            && fits(&rule.user_id, source.user_id())
            && rule
                .chat_id
                .as_deref()
                .is_none_or(|chat| self.moves.is_known_as(source, |id| id == chat))
    }
}

/// Each field outweighs all those after it.
fn specificity(rule: &RouteRule) -> [bool; 5] {
    [
        &rule.user_id,
        &rule.thread_id,
        &rule.chat_id,
        &rule.guild_id,
        &rule.account,
    ]
    .map(Option::is_some)
}

/// Whether a message stands in its chat itself. On Slack such a one has a thread of its own.
pub fn is_top_level(source: &SessionSource) -> bool {
    source.chat_type() != ChatType::Thread
        && (source.thread_id().is_none() || source.thread_id() == source.message_id())
}
