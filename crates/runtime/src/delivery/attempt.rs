//! One attempt at one row: a new message, an edit, a file or a reaction.

use lanegate_core::{Adapter, Outbound, Receipt, SendError};
use lanegate_store::{Instead, OutboxRow, Store};

pub(super) async fn attempt(
    adapter: &dyn Adapter,
    store: &Store,
    row: &OutboxRow,
) -> Result<Receipt, SendError> {
    if was_sent_and_emptied(row) {
        let reason = "it failed after it was sent, and the text of a sent message is not kept";
        return Err(SendError::Rejected(reason.to_owned()));
    }
    let message = outbound(row, 0);
    let repeatable = |error| match error {
        SendError::Unconfirmed(cause) => SendError::NotSent(cause),
        other => other,
    };
    match (
        &row.extras.instead,
        row.receipt.as_deref().zip(adapter.edits()),
    ) {
        (None, None) => adapter.send(&message).await,
        (None, Some((id, edits))) => match edits.edit(id, &message).await {
            // Someone may have deleted the draft, and the answer must still arrive.
            Err(SendError::Rejected(_)) if !row.is_draft => {
                let sent = adapter.send(&outbound(row, row.revision)).await?;
                let _ = edits.delete(&row.route, id).await;
                Ok(sent)
            }
            edited => edited.map(|()| Receipt::new(id)).map_err(repeatable),
        },
        (Some(Instead::Delete), None) => Ok(Receipt::default()),
        (Some(Instead::Delete), Some((id, edits))) => edits
            .delete(&row.route, id)
            .await
            .map(|()| Receipt::default())
            .map_err(repeatable),
        (Some(Instead::React(emoji)), _) => {
            let Some((id, reactions)) = message.in_reply_to().zip(adapter.reactions()) else {
                return adapter.send(&message).await;
            };
            match reactions.react(&row.route, id, emoji).await {
                Err(SendError::Rejected(_)) => adapter.send(&message).await,
                reacted => reacted.map(|()| Receipt::default()).map_err(repeatable),
            }
        }
        (Some(Instead::File(name)), _) => {
            let files = adapter
                .files()
                .ok_or_else(|| SendError::Rejected("the adapter takes no files".to_owned()))?;
            let content = store
                .content(row.id)
                .await
                .map_err(|error| SendError::NotSent(error.to_string()))?;
            files.send_file(&message, name, &content).await
        }
    }
}

/// Such a row is pending again after its adapter has reported a late failure, and the owner has
/// asked for a retry.
fn was_sent_and_emptied(row: &OutboxRow) -> bool {
    row.receipt.is_some()
        && row.text.is_empty()
        && row.extras.instead.is_none()
        && row.error.is_some()
}

/// The key holds the time as well, because another home that uses the same bot numbers its rows from 1 too.
fn outbound(row: &OutboxRow, generation: u32) -> Outbound {
    let key = format!(
        "{:x}-{:x}-{:x}",
        row.id, row.queued_at.0 as u32, generation as u16
    );
    Outbound::new(
        row.id,
        key,
        row.route.clone(),
        row.kind,
        row.text.clone(),
        row.extras.is_plain,
        row.extras.buttons.clone(),
        row.cause.clone(),
    )
}
