//! Commits updates, and stores those that wait for the rest of their message.
//!
//! An update that waits is kept in a cursor, where a restart or another node finds it, and is
//! confirmed to Telegram like any other. Leaving it unconfirmed would not work. Telegram gives only
//! one update to a poll that soon repeats its offset, and may hold a webhook's next request back
//! until the last one is answered.

use lanegate_core::{AdapterError, Inbox};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout_at};

use crate::gather::Gatherer;
use crate::receive::sign_in;
use crate::{Telegram, update};

/// The cursor with the updates that wait, whether they came by webhook or by polling.
const HELD_CURSOR: &str = "webhook_held";
/// The cursor that lists the most recently committed parts of albums and pastes.
const PARTS_CURSOR: &str = "album_parts";

#[derive(Default)]
pub(crate) struct HeldUpdates {
    /// This lock is held from reading the cursors until they are written again.
    state: Mutex<State>,
    /// Notified when a webhook's update has been held back.
    added: Notify,
}

#[derive(Default)]
struct State {
    gatherer: Gatherer,
    /// A copy of the cursor, which saves a read for each poll. `None` if it may be out of date.
    held: Option<Vec<Value>>,
}

impl HeldUpdates {
    /// Makes the next commit read the cursors again, because another node may have changed them.
    pub(crate) async fn forget(&self) {
        self.state.lock().await.held = None;
    }
}

/// Commits an update that has come by webhook, or stores it among those that wait.
pub(crate) async fn add(
    telegram: &Telegram,
    inbox: &Inbox,
    update: Value,
) -> Result<(), AdapterError> {
    telegram.held.forget().await;
    let due = commit(telegram, inbox, vec![update], Instant::now()).await?;
    if due.is_some() {
        telegram.held.added.notify_one();
    }
    Ok(())
}

/// Commits each message from the webhook once it has stopped growing. It ends only with an error.
pub(crate) async fn keep_releasing(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    let added = &telegram.held.added;
    // A bot that polls leaves what was stored earlier to its polls, which may bring the rest.
    if telegram.registration.is_none() {
        added.notified().await;
    }
    loop {
        telegram.held.forget().await;
        match commit(telegram, inbox, Vec::new(), Instant::now()).await? {
            Some(due) => {
                let _ = timeout_at(due, added.notified()).await;
            }
            None => added.notified().await,
        }
    }
}

/// Commits every update that is ready and stores the others, in one transaction. Returns when the
/// first of those is due. See [`Gatherer::select`] for `heard_until`.
pub(crate) async fn commit(
    telegram: &Telegram,
    inbox: &Inbox,
    new: Vec<Value>,
    heard_until: Instant,
) -> Result<Option<Instant>, AdapterError> {
    let me = sign_in(telegram, inbox).await?;
    let mut state = telegram.held.state.lock().await;
    // The copy is put back only after a success, so a failure leads to a fresh read.
    let was_held = match state.held.take() {
        Some(held) => held,
        None => {
            let parts = inbox.cursor(PARTS_CURSOR).await?.unwrap_or_default();
            state.gatherer.reload(&parts);
            stored(inbox).await?
        }
    };

    let mut updates = was_held.clone();
    updates.extend(new);
    let selection = state.gatherer.select(updates, heard_until);
    let mut batch = update::batch(&telegram.account, me, &selection.ready);
    if let Some(parts) = selection.committed_parts {
        batch.set_cursor(PARTS_CURSOR, parts);
    }
    if selection.held != was_held {
        batch.set_cursor(HELD_CURSOR, json!(selection.held).to_string());
    }
    telegram.replies.note(&selection.ready);
    if !batch.is_empty() {
        inbox.accept(batch).await?;
    }
    state.held = Some(selection.held);
    telegram
        .press_answers
        .start(&telegram.api, &selection.ready);
    Ok(selection.due)
}

pub(crate) async fn is_any_stored(inbox: &Inbox) -> Result<bool, AdapterError> {
    Ok(!stored(inbox).await?.is_empty())
}

async fn stored(inbox: &Inbox) -> Result<Vec<Value>, AdapterError> {
    let json = inbox.cursor(HELD_CURSOR).await?.unwrap_or_default();
    Ok(serde_json::from_str(&json).unwrap_or_default())
}
