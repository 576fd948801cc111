//! One attempt at one row: a new message, a stream, an edit, a file, a reaction or a ping.

use lanegate_core::{Adapter, Edits, Outbound, OutboundFields, Receipt, SendError, SendKind};
use lanegate_store::{Instead, OutboxRow, PostKind, STREAM_PREFIX, Store};

/// A hand-off's card waits behind its thread, and matters more than the thread does.
const THREAD_ATTEMPTS: u32 = 3;

pub(super) async fn attempt(
    adapter: &dyn Adapter,
    store: &Store,
    row: &OutboxRow,
) -> Result<Receipt, SendError> {
    let Some(part) = &row.extras.handoff else {
        return attempt_at_route(adapter, store, row).await;
    };
    if part.kind == PostKind::Thread {
        return open_thread(adapter, row).await;
    }

    let thread = store
        .handoff_thread(part.id.clone(), (&row.route).into())
        .await;
    if let Some(thread) = thread.map_err(|error| SendError::NotSent(error.to_string()))? {
        let mut in_thread = row.clone();
        in_thread.route = row.route.clone().with_thread(thread);
        match attempt_at_route(adapter, store, &in_thread).await {
            // Staff may have deleted or closed the thread, and must still get the message.
            Err(SendError::Rejected(_)) => {}
            result => return result,
        }
    }
    attempt_at_route(adapter, store, row).await
}

/// The receipt has the thread's id, or none if the chat can have no thread.
async fn open_thread(adapter: &dyn Adapter, row: &OutboxRow) -> Result<Receipt, SendError> {
    let Some(threads) = adapter.new_threads() else {
        return Ok(Receipt::default());
    };
    match threads.open(&outbound(row, 0)).await {
        Ok(thread) => Ok(Receipt::new(thread)),
        Err(error @ (SendError::RetryAfter(_) | SendError::ChatMoved(_))) => Err(error),
        Err(error @ SendError::NotSent(_)) if row.attempts < THREAD_ATTEMPTS => Err(error),
        Err(error) => {
            tracing::info!(
                "{}: a hand-off gets no thread of its own: {error}",
                row.route
            );
            Ok(Receipt::default())
        }
    }
}

async fn attempt_at_route(
    adapter: &dyn Adapter,
    store: &Store,
    row: &OutboxRow,
) -> Result<Receipt, SendError> {
    let message = outbound(row, 0);
    let receipt = row.receipt.as_deref();
    if let Some(stream_id) = receipt.and_then(|receipt| receipt.strip_prefix(STREAM_PREFIX)) {
        return continue_stream(adapter, row, stream_id, &message).await;
    }
    match (&row.extras.instead, receipt.zip(adapter.edits())) {
        (None, None) if row.extras.is_growing => start_stream(adapter, &message).await,
        (None, None) => adapter.send(&message).await,
        (None, Some((id, edits))) => edit(adapter, edits, row, id, &message).await,
        (Some(Instead::Delete | Instead::Amend), None) => Ok(Receipt::default()),
        (Some(Instead::Delete), Some((id, edits))) => {
            edits.delete(&row.route, id).await.map_err(safe_to_repeat)?;
            Ok(Receipt::default())
        }
        (Some(Instead::Amend), Some((id, edits))) => match edits.edit(id, &message).await {
            // The message was delivered, and someone may have deleted it since.
            Ok(()) | Err(SendError::Rejected(_)) => Ok(Receipt::new(id)),
            Err(error) => Err(safe_to_repeat(error)),
        },
        (Some(Instead::React(emoji)), _) => react(adapter, &message, emoji).await,
        (Some(Instead::Mention(ids)), _) => mention(adapter, &message, ids).await,
        (Some(Instead::File(name)), _) => {
            let Some(files) = adapter.files() else {
                return Err(SendError::Rejected(
                    "the adapter cannot send files".to_owned(),
                ));
            };
            let content = store
                .content(row.id)
                .await
                .map_err(|error| SendError::NotSent(error.to_string()))?;
            files.send_file(&message, name, &content).await
        }
    }
}

/// Begins a stream, or else sends an ordinary message, which is then edited.
async fn start_stream(adapter: &dyn Adapter, message: &Outbound) -> Result<Receipt, SendError> {
    let Some(streams) = adapter.streams(message.route()) else {
        return adapter.send(message).await;
    };
    match streams.start(message).await {
        Ok(stream_id) => Ok(stream_receipt(&stream_id)),
        Err(SendError::Rejected(_)) => adapter.send(message).await,
        Err(error) => Err(error),
    }
}

/// Updates, finishes or discards the stream that a row has begun.
async fn continue_stream(
    adapter: &dyn Adapter,
    row: &OutboxRow,
    stream_id: &str,
    message: &Outbound,
) -> Result<Receipt, SendError> {
    let is_deletion = row.extras.instead == Some(Instead::Delete);
    let streams = match adapter.streams(&row.route) {
        Some(streams) => streams,
        // A reload has replaced the adapter with one that does not stream.
        None if is_deletion => return Ok(Receipt::default()),
        None => return adapter.send(message).await,
    };
    if is_deletion {
        let discarded = streams.discard(&row.route, stream_id).await;
        discarded.map_err(safe_to_repeat)?;
        return Ok(Receipt::default());
    }
    if row.extras.is_growing {
        match streams.update(stream_id, message).await {
            Ok(()) => return Ok(stream_receipt(stream_id)),
            Err(SendError::Rejected(_)) => {}
            Err(error) => return Err(safe_to_repeat(error)),
        }
    }
    match streams.finish(stream_id, message).await {
        Err(SendError::Rejected(_)) => {
            let sent = adapter.send(&outbound(row, row.revision)).await?;
            let _ = streams.discard(&row.route, stream_id).await;
            Ok(sent)
        }
        result => result,
    }
}

fn stream_receipt(stream_id: &str) -> Receipt {
    Receipt::new(format!("{STREAM_PREFIX}{stream_id}"))
}

async fn edit(
    adapter: &dyn Adapter,
    edits: &dyn Edits,
    row: &OutboxRow,
    message_id: &str,
    message: &Outbound,
) -> Result<Receipt, SendError> {
    match edits.edit(message_id, message).await {
        Ok(()) => Ok(Receipt::new(message_id)),
        // Someone may have deleted the draft, and the answer must still arrive.
        Err(SendError::Rejected(_)) if !row.is_draft => {
            let sent = adapter.send(&outbound(row, row.revision)).await?;
            let _ = edits.delete(&row.route, message_id).await;
            Ok(sent)
        }
        Err(error) => Err(safe_to_repeat(error)),
    }
}

/// Puts the emoji on the message that is being answered. If that is impossible, sends it as text.
async fn react(
    adapter: &dyn Adapter,
    message: &Outbound,
    emoji: &str,
) -> Result<Receipt, SendError> {
    let (Some(id), Some(reactions)) = (message.in_reply_to(), adapter.reactions()) else {
        return adapter.send(message).await;
    };
    match reactions.react(message.route(), id, emoji).await {
        Ok(()) => Ok(Receipt::default()),
        Err(SendError::Rejected(_)) => adapter.send(message).await,
        Err(error) => Err(safe_to_repeat(error)),
    }
}

/// Pings people. If that is impossible, sends their ids as text.
async fn mention(
    adapter: &dyn Adapter,
    message: &Outbound,
    ids: &[String],
) -> Result<Receipt, SendError> {
    let Some(mentions) = adapter.mentions() else {
        return adapter.send(message).await;
    };
    match mentions.mention(message, ids).await {
        Err(SendError::Rejected(_)) => adapter.send(message).await,
        result => result,
    }
}

/// Repeating an edit, a deletion or a reaction does no harm, so an unconfirmed one counts as not
/// sent.
fn safe_to_repeat(error: SendError) -> SendError {
    match error {
        SendError::Unconfirmed(cause) => SendError::NotSent(cause),
        other => other,
    }
}

/// The row as an adapter gets it.
fn outbound(row: &OutboxRow, generation: u32) -> Outbound {
    Outbound::new(OutboundFields {
        id: row.id,
        idempotency_key: row.idempotency_key(generation),
        queued_at: row.queued_at.into(),
        revision: row.revision,
        route: row.route.clone(),
        kind: row.kind,
        text: row.text.clone(),
        format: row.extras.format.clone(),
        is_plain: row.extras.is_plain,
        // This is the message that names a turn's running tool.
        is_silent: row.is_draft && row.kind == SendKind::Notice,
        buttons: row.extras.buttons.clone(),
        cause: row.cause.clone(),
    })
}
