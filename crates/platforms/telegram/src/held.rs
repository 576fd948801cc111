//! Commits the updates that come by webhook, and holds back an album until it is whole.
//!
//! Each part of an album comes in a request of its own, and the gateway forgets a request once it
//! is ingested. So the updates that have to wait are kept in a cursor, where a restart or another
//! node finds them.

use lanegate_core::{AdapterError, Inbox};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};
use tokio::time::sleep;

use crate::album::{self, Albums};
use crate::poll::ALBUM_POLL_GAP;
use crate::receive::sign_in;
use crate::{Telegram, update};

const CURSOR: &str = "webhook_held";
const MAX_HELD: usize = 1000;

/// What the webhook's requests share with the task that releases albums.
#[derive(Default)]
pub(crate) struct HeldUpdates {
    /// This lock is held from reading the cursors until they are written again.
    albums: Mutex<Albums>,
    /// Notified when an update has been held back.
    added: Notify,
}

/// Commits `update`, or stores it among those that wait.
pub(crate) async fn add(
    telegram: &Telegram,
    inbox: &Inbox,
    update: Value,
) -> Result<(), AdapterError> {
    if commit_ready(telegram, inbox, Some(update)).await? > 0 {
        telegram.held.added.notify_one();
    }
    Ok(())
}

/// Commits each album once it has stopped growing. It ends only with an error.
pub(crate) async fn keep_releasing(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    loop {
        until_empty(telegram, inbox).await?;
        telegram.held.added.notified().await;
    }
}

/// Commits the updates that wait as they become ready, and returns when none is left.
pub(crate) async fn until_empty(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    while commit_ready(telegram, inbox, None).await? > 0 {
        sleep(ALBUM_POLL_GAP).await;
    }
    Ok(())
}

/// Commits every update that is ready, and returns how many still wait.
async fn commit_ready(
    telegram: &Telegram,
    inbox: &Inbox,
    new: Option<Value>,
) -> Result<usize, AdapterError> {
    let me = sign_in(telegram, inbox).await?;
    let mut albums = telegram.held.albums.lock().await;
    let stored = inbox.cursor(CURSOR).await?.unwrap_or_default();
    let was_held: Vec<Value> = serde_json::from_str(&stored).unwrap_or_default();

    let mut updates = was_held.clone();
    if let Some(update) = new {
        updates.push(update);
    }
    if updates.is_empty() {
        return Ok(0);
    }
    updates.sort_by_key(update::id_of);
    updates.dedup_by_key(|update| update::id_of(update));

    albums.reload(&inbox.cursor(album::CURSOR).await?.unwrap_or_default());
    let (mut ready, first_held) = albums.select_ready(updates.clone());
    let mut held = updates;
    held.retain(|update| {
        first_held.is_some() && update::id_of(update) >= first_held && !ready.contains(update)
    });
    // An album in two pieces is better than a cursor that grows without limit.
    if held.len() > MAX_HELD {
        ready.append(&mut held);
    }

    let mut batch = update::batch(&telegram.account, me, &ready);
    if let Some(parts) = albums.cursor_after(&ready) {
        batch.set_cursor(album::CURSOR, parts);
    }
    if held != was_held {
        batch.set_cursor(CURSOR, json!(held).to_string());
    }
    if !batch.is_empty() {
        inbox.accept(batch).await?;
    }
    telegram.press_answers.start(&telegram.api, &ready);
    Ok(held.len())
}
