//! The stand-in's history of channels and threads.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Slack;
use super::api::{Answer, required};
use crate::server::{overlaid, text};

const DEFAULT_PAGE_SIZE: usize = 100;

/// Applies an event to the history.
pub(super) fn note(history: &mut Vec<Value>, event: &Value) {
    let is_message = |message: &Value, ts: &Value| {
        message["channel"] == event["channel"] && message["ts"] == *ts
    };
    if event["type"] != "message" || !event["channel"].is_string() {
        return;
    }
    match event["subtype"].as_str() {
        Some("message_deleted") => {
            history.retain(|message| !is_message(message, &event["deleted_ts"]));
        }
        Some("message_changed") => {
            for message in history {
                if is_message(message, &event["message"]["ts"]) {
                    *message = overlaid(message.clone(), event["message"].clone());
                }
            }
        }
        _ => {
            let is_known = history.iter().any(|known| is_message(known, &event["ts"]));
            if event["ts"].is_string() && !is_known {
                history.push(event.clone());
            }
        }
    }
}

/// `users.conversations`: the channels in which anything has been written.
pub(super) fn channels(slack: &Slack, request: &Value) -> Answer {
    let types = request["types"].as_str().unwrap_or_default();
    let lists_dms = types.split(',').any(|kind| kind == "im");
    let mut ids = BTreeSet::new();
    for message in &slack.history {
        let id = message["channel"].as_str().unwrap_or_default();
        if slack.workspace.is_member(id) && (lists_dms || !id.starts_with('D')) {
            ids.insert(id);
        }
    }
    let channels = ids.into_iter().map(|id| json!({ "id": id })).collect();
    page("channels", channels, request)
}

/// `conversations.history`: a channel's messages without their replies, newest first.
pub(super) fn top_level(slack: &Slack, request: &Value) -> Answer {
    let all = in_channel(slack, request)?;
    let mut messages = Vec::new();
    for message in all.iter().rev() {
        let is_shown = !is_reply(message) || message["subtype"] == "thread_broadcast";
        if is_shown && is_in_range(message, request) {
            messages.push(with_reply_count(message, &all));
        }
    }
    page("messages", messages, request)
}

/// `conversations.replies`: a thread's first message, and then its replies, oldest first.
pub(super) fn replies(slack: &Slack, request: &Value) -> Answer {
    let root = required(request, "ts")?;
    let all = in_channel(slack, request)?;
    let replies: Vec<&Value> = replies_to(&root, &all).collect();
    let first = match all.iter().find(|message| message["ts"] == root) {
        Some(first) => first.clone(),
        None if replies.is_empty() => return Err("thread_not_found"),
        None => json!({ "type": "message", "subtype": "tombstone", "ts": root }),
    };
    let mut messages = vec![with_reply_count(&first, &all)];
    for reply in replies {
        if is_in_range(reply, request) {
            messages.push(reply.clone());
        }
    }
    page("messages", messages, request)
}

/// A channel's messages, oldest first. In history, a message does not name its channel.
fn in_channel(slack: &Slack, request: &Value) -> Result<Vec<Value>, &'static str> {
    let channel = required(request, "channel")?;
    let mut messages = Vec::new();
    for message in &slack.history {
        if message["channel"] == channel {
            messages.push(overlaid(message.clone(), json!({ "channel": null })));
        }
    }
    messages.sort_by_key(|message| time(&message["ts"]));
    Ok(messages)
}

fn is_reply(message: &Value) -> bool {
    message["thread_ts"].is_string() && message["thread_ts"] != message["ts"]
}

fn replies_to<'a>(root: &'a str, all: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    all.iter()
        .filter(move |message| is_reply(message) && message["thread_ts"] == root)
}

fn with_reply_count(message: &Value, all: &[Value]) -> Value {
    let ts = message["ts"].as_str().unwrap_or_default();
    let replies: Vec<&Value> = replies_to(ts, all).collect();
    let Some(latest) = replies.last() else {
        return message.clone();
    };
    let count = replies.len();
    let fields = json!({ "thread_ts": ts, "reply_count": count, "latest_reply": latest["ts"] });
    overlaid(message.clone(), fields)
}

/// A `ts` as its seconds and microseconds.
fn time(ts: &Value) -> Option<(u64, u64)> {
    let (seconds, decimals) = ts.as_str()?.split_once('.')?;
    let micros = format!("{decimals:0<6}").parse().ok()?;
    Some((seconds.parse().ok()?, micros))
}

/// Neither `oldest` nor `latest` is included.
fn is_in_range(message: &Value, request: &Value) -> bool {
    let ts = time(&message["ts"]);
    ts > time(&request["oldest"]) && time(&request["latest"]).is_none_or(|latest| ts < Some(latest))
}

fn page(field: &str, items: Vec<Value>, request: &Value) -> Answer {
    let number = |name: &str| text(&request[name]).and_then(|digits| digits.parse().ok());
    let start: usize = number("cursor").unwrap_or(0);
    let end = start + number("limit").unwrap_or(DEFAULT_PAGE_SIZE);
    let has_more = end < items.len();
    let next = if has_more {
        end.to_string()
    } else {
        String::new()
    };
    let shown: Vec<Value> = items.into_iter().take(end).skip(start).collect();
    Ok(json!({ field: shown, "has_more": has_more, "response_metadata": { "next_cursor": next } }))
}
