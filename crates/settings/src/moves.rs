//! Chats whose id has changed.

use dashmap::DashMap;
use lanegate_core::{Account, ChatType, KeyRules, SessionKey, SessionSource};
use lanegate_store::ChatMove;

use crate::IdSet;

/// The old and new ids of moved chats. All code that compares chat ids goes through this.
#[derive(Default)]
pub struct Moves {
    former: DashMap<(Account, String), String>,
    later: DashMap<(Account, String), String>,
}

impl Moves {
    pub fn note(&self, moved: &ChatMove) {
        self.former.insert(
            (moved.account.clone(), moved.new_id.clone()),
            moved.old_id.clone(),
        );
        self.later.insert(
            (moved.account.clone(), moved.old_id.clone()),
            moved.new_id.clone(),
        );
    }

    /// Returns the source's session key under `rules`. A chat keeps the keys of its first id, so
    /// its sessions, lanes and pauses survive a move.
    pub fn key_under(&self, source: &SessionSource, rules: KeyRules) -> SessionKey {
        let former = self
            .former
            .get(&(source.account().clone(), source.chat_id().to_owned()));
        rules.key_in_chat(
            source,
            former.as_deref().map_or(source.chat_id(), String::as_str),
        )
    }

    /// Whether any of a chat's names matches: its id, its parent's, or its id before or after a
    /// move.
    pub fn is_known_as(&self, source: &SessionSource, matches: impl Fn(&str) -> bool) -> bool {
        let chat = (source.account().clone(), source.chat_id().to_owned());
        matches(source.chat_id())
            || source.parent_chat_id().is_some_and(&matches)
            || [&self.former, &self.later]
                .iter()
                .any(|ids| ids.get(&chat).is_some_and(|id| matches(&id)))
    }

    /// Whether `chats` includes the source's chat, under any of its ids.
    pub fn lists_chat(&self, chats: &IdSet, source: &SessionSource) -> bool {
        // `*` means every group. It must not open DMs to strangers.
        if source.chat_type() == ChatType::Dm {
            return chats.names(source.chat_id());
        }
        !chats.is_empty() && self.is_known_as(source, |id| chats.contains(id))
    }
}
