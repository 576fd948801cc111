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
    /// The profile of the most specific route that matches, or else the default profile.
    pub fn profile(&self, source: &SessionSource) -> &'a Profile {
        // Among equals, `max_by_key` takes the last, but the first in the file should win.
        let rules = self
            .settings
            .routes
            .iter()
            .rev()
            .filter(|rule| self.rule_matches(rule, source));
        let best = rules.max_by_key(|rule| specificity(rule));
        let name = best.map_or(DEFAULT_PROFILE, |rule| &rule.profile);
        self.settings.profile(name)
    }

    /// The profiles that a chat could have when its server is not known: one for each server that
    /// the routes name.
    pub fn possible_profiles(&self, source: &SessionSource) -> Vec<String> {
        let mut profiles = Vec::new();
        for rule in &self.settings.routes {
            if let Some(server) = rule.guild_id.as_deref() {
                let in_server = source.clone().with_scope(server);
                profiles.push(self.profile(&in_server).name.to_string());
            }
        }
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

    /// Like [`chat_key`](Self::chat_key), but for the chat that contains a thread.
    pub fn outer_key(&self, source: &SessionSource) -> SessionKey {
        let chat_type = if source.chat_type() == ChatType::Thread {
            ChatType::Group
        } else {
            source.chat_type()
        };
        let mut chat = SessionSource::new(
            source.account().clone(),
            chat_type,
            source.parent_chat_id().unwrap_or(source.chat_id()),
        );
        if let Some(scope) = source.scope_id() {
            chat = chat.with_scope(scope);
        }
        self.chat_key(&chat.with_profile(source.profile()))
    }

    /// Whether the bot takes part in the chat at all.
    pub fn serves_chat(&self, source: &SessionSource) -> bool {
        let policy = self.settings.policy(source.account());
        let is_included =
            policy.only_chats.is_empty() || self.moves.lists_chat(&policy.only_chats, source);
        source.chat_type() == ChatType::Dm
            || (is_included && !self.moves.lists_chat(&policy.ignore_chats, source))
    }

    fn rule_matches(&self, rule: &RouteRule, source: &SessionSource) -> bool {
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

/// Ranks a rule by the fields that it sets. Each field outweighs all those after it.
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

/// Whether a message is in the chat itself, and not inside a thread. On Slack, such a message has
/// its own id as its thread id.
pub fn is_top_level(source: &SessionSource) -> bool {
    source.chat_type() != ChatType::Thread
        && (source.thread_id().is_none() || source.thread_id() == source.message_id())
}
