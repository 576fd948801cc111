//! Which profile `[[routes]]` gives a source.

use lanegate_core::{DEFAULT_PROFILE, SessionSource};

use crate::{Profile, RouteRule, Services};

impl Services {
    pub fn routed_profile(&self, source: &SessionSource) -> &Profile {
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
    pub(crate) fn possible_profiles(&self, source: &SessionSource) -> Vec<String> {
        let servers = self
            .settings
            .routes
            .iter()
            .filter_map(|rule| rule.guild_id.as_deref());
        let mut profiles = Vec::from_iter(servers.map(|server| {
            self.routed_profile(&source.clone().with_scope(server))
                .name
                .to_string()
        }));
        profiles.sort();
        profiles.dedup();
        profiles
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
                .is_none_or(|chat| self.is_known_as(source, |id| id == chat))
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
