//! The JSON forms that the command line and the listener share.

use lanegate_store::{Explanation, NodeListing, OutboxRow, PairedUser};
use lanegate_util::Millis;
use serde_json::{Value, json};

/// A message, with its stages and sends.
pub fn message(message: &Explanation) -> Value {
    json!({
        "inbox_id": message.inbox_id,
        "message_id": message.message_id,
        "outcome": message.outcome,
        "ended_by": message.ended_by,
        "platform": message.route.account().platform(),
        "account": message.route.account().name(),
        "chat_id": message.route.chat_id(),
        "thread_id": message.route.thread_id(),
        "user_id": message.user_id,
        "session_key": message.session_key,
        "excerpt": message.excerpt,
        "accepted_at": json_time(message.accepted_at),
        "finished_at": json_time(message.finished_at),
        "stages": message.steps,
        "sends": message.sends.iter().map(send).collect::<Value>(),
    })
}

/// A row of the outbox.
pub fn send(send: &OutboxRow) -> Value {
    json!({
        "id": send.id,
        "state": send.state,
        "kind": send.kind,
        "route": send.route,
        "inbox_id": send.inbox_id,
        "attempts": send.attempts,
        "queued_at": json_time(send.queued_at),
        "not_before": json_time(Some(send.not_before).filter(|time| *time > Millis::now())),
        "settled_at": json_time(send.settled_at),
        "message_id": send.receipt,
        "progress": send.progress,
        "error": send.error,
        "text": Some(&send.text).filter(|text| !text.is_empty()),
    })
}

/// A paired user, or with `request_id`, one who waits for approval.
pub fn paired_user(user: &PairedUser, request_id: Option<&str>) -> Value {
    json!({
        "platform": user.account.platform(),
        "account": user.account.name(),
        "user_id": user.user_id,
        "user_name": user.user_name,
        "since": json_time(user.at),
        "request_id": request_id,
    })
}

/// A time in RFC 3339, or null.
pub fn json_time(at: impl Into<Option<Millis>>) -> Value {
    let Some(at) = at.into() else {
        return Value::Null;
    };
    let time = humantime::format_rfc3339_millis(at.min(Millis::FOREVER).into());
    Value::String(time.to_string())
}

/// A node of the cluster.
pub fn node(node: &NodeListing) -> Value {
    json!({
        "id": node.id,
        "process": node.name,
        "state": node.state,
        "joined_at": json_time(node.joined_at),
        "lease_left_ms": node.lease_left_ms,
        "lanes": node.lanes,
        "unfinished": node.messages,
        "accounts": node.accounts.iter().map(ToString::to_string).collect::<Value>(),
    })
}
