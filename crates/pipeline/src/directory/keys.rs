//! The keys of a source's session and pauses.

use lanegate_core::{ChatType, KeyRules, SessionKey, SessionRecord, SessionSource};
use lanegate_store::{StoreError, new_session};

use crate::Services;

impl Services {
    pub fn session_key(&self, source: &SessionSource) -> SessionKey {
        let profile = self.routed_profile(source);
        self.key_under(
            &source.clone().with_profile(&profile.name),
            profile.key_rules,
        )
    }

    /// The session that a message from `source` would join, stored empty if there is none.
    pub async fn session_for(&self, source: &SessionSource) -> Result<SessionRecord, StoreError> {
        let (key, profile) = (self.session_key(source), &self.routed_profile(source).name);
        match self.store.session(key.clone()).await? {
            Some(session) => Ok(session),
            None => {
                self.store
                    .session_or(new_session(key, source.clone().with_profile(profile)))
                    .await
            }
        }
    }

    /// The key that the whole chat or thread would share. `/pause here` is stored under it.
    pub(crate) fn chat_key(&self, source: &SessionSource) -> SessionKey {
        self.key_under(source, KeyRules::default().group_sessions_per_user(false))
    }

    /// The same for the chat around a thread.
    pub(crate) fn outer_key(&self, source: &SessionSource) -> SessionKey {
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

    /// The keys under which a pause holds for a source.
    pub(crate) fn pause_keys(&self, source: &SessionSource) -> Vec<SessionKey> {
        let mut keys = vec![
            self.session_key(source),
            self.chat_key(source),
            self.outer_key(source),
        ];
        keys.dedup();
        keys
    }

    pub(crate) async fn is_paused_here(&self, source: &SessionSource) -> Result<bool, StoreError> {
        for key in self.pause_keys(source) {
            if self.store.is_paused(key.as_str()).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether a message stands in its chat itself. On Slack such a one has a thread of its own.
pub(crate) fn is_top_level(source: &SessionSource) -> bool {
    source.chat_type() != ChatType::Thread
        && (source.thread_id().is_none() || source.thread_id() == source.message_id())
}
