//! Following and editing a plugin's sends, and posting to its webhooks.

use std::time::Duration;

use lanegate_core::host::Caller;
use lanegate_core::{ContextError, Reply, SendKind, SendStatus};
use lanegate_hooks::Filtered;
use lanegate_pipeline::{Outgoing, Services};
use lanegate_store::{DeliveryState, OutboxRow, RETENTION, Store};
use tokio::time::{Instant, sleep};

use super::{Result, hook_context, profiles_key, store_error};

const MAX_WAIT: Duration = Duration::from_secs(60);
/// Another node may be the one that delivers, so a wait looks at the store.
const FIRST_LOOK: Duration = Duration::from_millis(10);
const LAST_LOOK: Duration = Duration::from_millis(500);

pub(super) async fn status(
    store: &Store,
    key: String,
    wait: Duration,
) -> Result<Option<SendStatus>> {
    let deadline = Instant::now() + wait.min(MAX_WAIT);
    let mut pause = FIRST_LOOK;
    loop {
        let rows = store.keyed_send(key.clone()).await.map_err(store_error)?;
        let status = status_of(rows);
        let left = deadline - Instant::now();
        if status != Some(SendStatus::Waiting) || left.is_zero() {
            return Ok(status);
        }
        sleep(pause.min(left)).await;
        pause = (pause * 2).min(LAST_LOOK);
    }
}

fn status_of(rows: Vec<OutboxRow>) -> Option<SendStatus> {
    if rows.is_empty() {
        return None;
    }
    let mut message_ids = Vec::new();
    for row in rows {
        let reason = match row.state {
            DeliveryState::Pending | DeliveryState::Held => return Some(SendStatus::Waiting),
            DeliveryState::Failed => row.error.unwrap_or_default(),
            DeliveryState::Dropped => "it has been dropped".to_owned(),
            DeliveryState::Sent => {
                message_ids.extend(row.receipt);
                continue;
            }
        };
        return Some(SendStatus::failed(reason));
    }
    Some(SendStatus::delivered(message_ids))
}

pub(super) async fn edit(
    services: &Services,
    caller: &Caller,
    key: &str,
    reply: Reply,
) -> Result<()> {
    let refusal = |why: &str| ContextError::Invalid(format!("`{key}` cannot be edited: {why}"));
    let store = &services.store;
    let rows = store.keyed_send(profiles_key(caller, key)?).await;
    let rows = rows.map_err(store_error)?;
    let row = match rows.as_slice() {
        [] => {
            return Err(refusal(
                "no text has been sent with this key in the last 7 days",
            ));
        }
        [row] if row.extras.held.is_some() => return Err(refusal("it is held for a send hook")),
        [row] => row,
        _ => return Err(refusal("it took more than one message")),
    };
    if reply.text().trim().is_empty() {
        return Err(refusal("the new text is blank"));
    }

    let hook_context = hook_context(caller);
    let outbox = services.outbox();
    let outgoing = Outgoing::new(SendKind::Plugin, reply.owned_by(&caller.plugin));
    let filtered = outbox.filter(&hook_context, &row.route, &outgoing).await;
    if let Filtered::Held(plugin) = filtered {
        return Err(refusal(&format!("the send hook of {plugin} has failed")));
    }
    let edit = outbox.rows_for(&hook_context, row.route.clone(), outgoing, filtered);
    // As with a send, it is no error that a hook has dropped it.
    let Some(edit) = edit.await else {
        return Ok(());
    };
    if edit.parts.len() > 1 {
        return Err(refusal("the new reply does not fit in one message"));
    }
    if !store.edit_send(row.id, edit).await.map_err(store_error)? {
        return Err(refusal("it has been dropped"));
    }
    services.post.wake(&row.route);
    Ok(())
}

pub(super) async fn post_webhook(
    services: &Services,
    caller: &Caller,
    name: &str,
    json: &str,
    key: Option<&str>,
) -> Result<()> {
    let Some((id, body)) = services.hooks.own_webhook(caller, name, json) else {
        return Err(ContextError::Invalid(format!(
            "there is no webhook `{name}`; give it a url under [plugins.settings.{}.webhooks.{name}]",
            caller.plugin
        )));
    };
    let mut send = services.webhooks().row(&hook_context(caller), id, body);
    if let Some(key) = key {
        send.once = Some((
            format!("webhook {name} {}", profiles_key(caller, key)?),
            RETENTION,
        ));
    }
    services
        .outbox()
        .queue(vec![send])
        .await
        .map_err(store_error)
}
