//! Which chat a console gets. Each open console has its own, and holds a lock on it.

use std::path::Path;
use std::sync::Arc;

use lanegate_assembly::error::{Result, refuse};
use lanegate_core::FinalizeReason;
use lanegate_pipeline::finalize_abandoned;
use lanegate_store::{Commit, Ending, Scope, ScopeLock, Store};
use lanegate_util::Millis;
use sha2::{Digest, Sha256};

const MAX_CONSOLES: usize = 64;

/// The chat id of this home's first console.
///
/// Only a lock file in the home keeps two consoles out of one chat. So homes that share a store
/// must use different ids.
fn first_chat_id(store: &Store, home: &Path) -> Result<String> {
    if !store.is_shared() {
        return Ok("local".to_owned());
    }
    let hash = Sha256::new()
        .chain_update(gethostname::gethostname().as_encoded_bytes())
        .chain_update(home.canonicalize()?.as_os_str().as_encoded_bytes())
        .finalize();
    Ok(format!("local-{:.8}", hex::encode(hash)))
}

/// Locks a free chat. Each open console has its own, so that scripts can ask at the same time.
pub(super) async fn new_chat(
    store: &Store,
    home: &Path,
    notify: bool,
) -> Result<(String, ScopeLock)> {
    let first = first_chat_id(store, home)?;
    for number in 1..=MAX_CONSOLES {
        let chat_id = if number == 1 {
            first.clone()
        } else {
            format!("{first}-{number}")
        };
        if let Some(lock) = ScopeLock::try_acquire(home, &Scope::console(&chat_id))? {
            end_open_sessions(store, &chat_id, notify).await?;
            return Ok((chat_id, lock));
        }
    }
    refuse(format!(
        "{MAX_CONSOLES} consoles are open on this home already; close one"
    ))
}

/// Ends the conversations that a killed console has left open. With `notify`, the notices of their
/// finalize hooks are shown.
async fn end_open_sessions(store: &Store, chat_id: &str, notify: bool) -> Result<()> {
    let scope = Scope::console(chat_id);
    for session in store.active_sessions(scope, Millis(0), 100).await? {
        let commit = Commit {
            finalize_later: vec![finalize_abandoned(&session, notify)],
            ending: Some(Ending {
                key: session.key,
                reason: FinalizeReason::Shutdown,
                next: None,
                only: None,
            }),
            ..Commit::default()
        };
        store.commit(Arc::new(commit)).await?;
    }
    Ok(())
}

/// Locks the chat of the last conversation, and opens that conversation again.
pub(super) async fn resume_chat(
    store: &Store,
    home: &Path,
    notify: bool,
) -> Result<(String, ScopeLock)> {
    let first = first_chat_id(store, home)?;
    let Some(session) = store.last_console_session(&first).await? else {
        return new_chat(store, home, notify).await;
    };
    let chat_id = session.source.chat_id();
    let Some(lock) = ScopeLock::try_acquire(home, &Scope::console(chat_id))? else {
        return refuse("the last conversation is open in another console; leave that one first");
    };
    store.reopen_session(session.id).await?;
    Ok((chat_id.to_owned(), lock))
}
