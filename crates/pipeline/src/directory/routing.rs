//! Which profile `[[routes]]` gives a source.

use lanegate_core::SessionSource;
use lanegate_core::internal::DEFAULT_PROFILE;

use crate::{Profile, RouteRule, Services};

impl Services {
    pub fn routed_profile(&self, source: &SessionSource) -> &Profile {
        // Of equals `max_by_key` takes the last, and the first in the file should win.
        let rules = self.settings.routes.iter().rev().filter(|rule| self.follows(rule, source));
        self.settings
            .profile(rules.max_by_key(|rule| specificity(rule)).map_or(DEFAULT_PROFILE, |rule| &rule.profile))
    }

    fn follows(&self, rule: &RouteRule, source: &SessionSource) -> bool {
        let fits =
            |wanted: &Option<String>, actual: Option<&str>| wanted.is_none() || wanted.as_deref() == actual;
        rule.platform == *source.platform()
            && fits(&rule.account, Some(source.account().name()))
            && fits(&rule.guild_id, source.scope_id())
            && fits(&rule.thread_id, source.thread_id())
            && fits(&rule.user_id, source.user_id())
            && rule.chat_id.as_deref().is_none_or(|chat| self.is_known_as(source, |id| id == chat))
    }
}

/// Each field outweighs all those after it.
fn specificity(rule: &RouteRule) -> [bool; 5] {
    [&rule.user_id, &rule.thread_id, &rule.chat_id, &rule.guild_id, &rule.account].map(Option::is_some)
}
