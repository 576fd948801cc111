//! Whether `/pause here`, or a plugin, has silenced a chat or a session.

use lanegate_core::{SessionKey, SessionSource};
use lanegate_store::StoreError;

use crate::Services;

/// The keys whose pause silences a source: its session, its chat or thread, and the chat around
/// that thread.
pub(crate) fn pause_keys(services: &Services, source: &SessionSource) -> Vec<SessionKey> {
    let mut keys = vec![
        services.router().session_key(source),
        services.router().chat_key(source),
        services.router().outer_key(source),
    ];
    keys.dedup();
    keys
}

pub(crate) async fn is_paused_here(
    services: &Services,
    source: &SessionSource,
) -> Result<bool, StoreError> {
    for key in pause_keys(services, source) {
        if services.store.is_paused(key.as_str()).await? {
            return Ok(true);
        }
    }
    Ok(false)
}
