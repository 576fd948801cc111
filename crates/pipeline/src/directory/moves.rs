//! Chats whose id has changed.

use dashmap::DashMap;
use lanegate_core::{Account, KeyRules, SessionKey, SessionSource};
use lanegate_store::ChatMove;

use crate::Services;

#[derive(Default)]
pub(crate) struct Moves {
    former: DashMap<(Account, String), String>,
    later: DashMap<(Account, String), String>,
}

impl Services {
    pub fn note_move(&self, moved: &ChatMove) {
        self.moves.former.insert(
            (moved.account.clone(), moved.new_id.clone()),
            moved.old_id.clone(),
        );
        self.moves.later.insert(
            (moved.account.clone(), moved.old_id.clone()),
            moved.new_id.clone(),
        );
    }

    /// A chat keeps the keys of its first id, so a move carries its sessions, lanes and pauses along.
    pub(super) fn key_under(&self, source: &SessionSource, rules: KeyRules) -> SessionKey {
        let former = self
            .moves
            .former
            .get(&(source.account().clone(), source.chat_id().to_owned()));
        rules.key_in_chat(
            source,
            former.as_deref().map_or(source.chat_id(), String::as_str),
        )
    }

    /// Whether any of a chat's names matches: its id, its parent's, or its id before or after a move.
    pub(super) fn is_known_as(
        &self,
        source: &SessionSource,
        matches: impl Fn(&str) -> bool,
    ) -> bool {
        let chat = (source.account().clone(), source.chat_id().to_owned());
        matches(source.chat_id())
            || source.parent_chat_id().is_some_and(&matches)
            || [&self.moves.former, &self.moves.later]
                .iter()
                .any(|ids| ids.get(&chat).is_some_and(|id| matches(&id)))
    }
}
