//! What each event looks like as JSON. `docs/hooks.md` lists the keys, and which of them Hermes
//! lacks.

use std::time::{SystemTime, UNIX_EPOCH};

use lanegate_core::{
    Attachment, ButtonPress, Change, ChatType, CommandCall, FinalizeReason, MessageChange,
    MessageEvent, Outcome, Part, SendEvent, SendStatus, Session, SessionFinalize, SessionId,
    SessionKey, SessionReset, SessionSource, Startup, Timer, TurnEnd, TurnStart, UserErase,
};
use lanegate_hooks::json::with;
use serde_json::{Value, json};

/// Gateway hooks get only the start of a message or an answer.
const PREVIEW_CHARS: usize = 500;

/// The keys that say in which chat and session something happens.
fn place(key: &SessionKey, source: &SessionSource) -> Value {
    json!({
        "session_key": key,
        "platform": source.platform(),
        "source": source,
        "route": source.route(),
    })
}

/// The keys that every event about a message has.
pub(super) fn about(message: &MessageEvent) -> Value {
    with(
        place(message.session_key(), message.source()),
        json!({ "inbox_id": message.inbox_id() }),
    )
}

pub(super) fn seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

/// For `pre_gateway_dispatch` and `on_unauthorized`.
pub(crate) fn message(message: &MessageEvent) -> Value {
    let quote = message.quote();
    let event = json!({
        "text": message.text(),
        "message_type": message_type(message),
        "source": message.source(),
        "is_bot": message.source().is_bot(),
        "message_id": message.message_id(),
        "reply_to_message_id": quote.map(|quote| quote.message_id()),
        "reply_to_text": quote.map(|quote| quote.text()),
        "reply_to_author_name": quote.and_then(|quote| quote.author()),
        "internal": message.is_internal(),
        "metadata": {
            "addressed": message.is_addressed(),
            "forwarded": message.is_forwarded(),
            "attachments": attachments(message.all_attachments()),
            "parts": parts(message),
        },
        "timestamp": seconds(message.sent_at()),
    });
    with(
        about(message),
        json!({ "event": with(event, media(message)) }),
    )
}

fn message_type(message: &MessageEvent) -> &str {
    if let Some(attachment) = message.attachments().first() {
        attachment.kind()
    } else if message.text().starts_with('/') && !message.is_forwarded() {
        "command"
    } else {
        "text"
    }
}

pub(crate) fn admission(message: &MessageEvent) -> Value {
    let more = json!({
        "message_id": message.message_id(),
        "text": message.text(),
        "is_reminder": message.is_reminder(),
        "attachments": attachments(message.all_attachments()),
        "parts": parts(message),
    });
    with(with(about(message), more), media(message))
}

/// The paths and types of the files that have been downloaded, including those of the message that
/// this one replies to.
fn media(message: &MessageEvent) -> Value {
    let mut paths = Vec::new();
    let mut types = Vec::new();
    for attachment in message.all_attachments() {
        if let Some(path) = attachment.path() {
            paths.push(path.to_string_lossy());
            types.push(attachment.media_type());
        }
    }
    json!({ "media_urls": paths, "media_types": types })
}

fn parts(message: &MessageEvent) -> Value {
    let describe = |part: &Part| {
        json!({
            "kind": part.kind(),
            "text": part.text(),
            "author": part.author(),
            "attachments": attachments(part.attachments().iter()),
        })
    };
    message.parts().iter().map(describe).collect()
}

fn attachments<'a>(attachments: impl Iterator<Item = &'a Attachment>) -> Value {
    let describe = |attachment: &Attachment| {
        let path = attachment.path().map(|path| path.to_string_lossy());
        json!({
            "kind": attachment.kind(),
            "name": attachment.name(),
            "media_type": attachment.media_type(),
            "size": attachment.size(),
            "path": path,
        })
    };
    attachments.map(describe).collect()
}

pub(crate) fn press(press: &ButtonPress) -> Value {
    let session = press.session();
    let more = json!({
        "label": press.button().label(),
        "value": press.button().value(),
        "is_admin": press.is_admin(),
        "session_id": session.map(Session::id),
        "session_key": session.map(Session::key),
    });
    with(about(press.message()), more)
}

pub(crate) fn platform_event(changed: &MessageChange) -> Value {
    let message = changed.message();
    let source = message.source();
    let (event_type, more) = match changed.change() {
        Change::ReactionAdded(emoji) => (
            "reaction",
            json!({ "emojis": [emoji], "removed_emojis": [], "custom_emoji_ids": [] }),
        ),
        Change::ReactionRemoved(emoji) => (
            "reaction",
            json!({ "emojis": [], "removed_emojis": [emoji], "custom_emoji_ids": [] }),
        ),
        Change::Edited => (
            "message_edited",
            json!({ "text": message.text(), "edited_at": seconds(message.sent_at()) }),
        ),
        _ => ("message_deleted", Value::Null),
    };
    let ids = json!({
        "chat_id": source.chat_id(),
        "message_id": message.message_id(),
        "thread_id": source.thread_id(),
    });
    with(
        about(message),
        json!({ "event_type": event_type, "payload": with(ids, more) }),
    )
}

/// Hermes has reaction events only on Slack, so their keys are Slack's.
pub(crate) fn gateway_reaction(changed: &MessageChange, emoji: &str) -> Value {
    let message = changed.message();
    let source = message.source();
    let more = json!({
        "reaction": emoji,
        "item_user_id": changed.author_id(),
        "item_type": "message",
        "channel_id": source.chat_id(),
        "message_ts": message.message_id(),
        "team_id": source.scope_id(),
        "event_ts": format!("{:.6}", seconds(message.sent_at())),
        "raw_event": null,
    });
    with(gateway_base(message.session_key(), source), more)
}

pub(crate) fn send(send: &SendEvent) -> Value {
    json!({
        "text": send.text(),
        "kind": send.kind(),
        "part": send.part(),
        "route": send.route(),
        "platform": send.route().account().platform(),
        "buttons": send.reply().buttons().iter().map(|button| button.label()).collect::<Vec<_>>(),
        "files": send.reply().files().iter().map(|file| file.name()).collect::<Vec<_>>(),
    })
}

pub(crate) fn command(call: &CommandCall) -> Value {
    with(
        about(call.message()),
        json!({ "args": call.args(), "is_admin": call.is_admin() }),
    )
}

pub(crate) fn session_start(session: &Session, model: &str) -> Value {
    with(
        place(session.key(), session.source()),
        json!({ "session_id": session.id(), "model": model }),
    )
}

fn turn(message: &MessageEvent, session_id: &SessionId, model: &str) -> Value {
    let ids = json!({
        "session_id": session_id,
        "task_id": session_id,
        "turn_id": message.inbox_id().to_string(),
        "model": model,
    });
    with(about(message), ids)
}

pub(crate) fn turn_start(start: &TurnStart, model: &str) -> Value {
    with(
        turn(start.message(), start.session_id(), model),
        media(start.message()),
    )
}

pub(crate) fn turn_end(end: &TurnEnd) -> Value {
    let more = json!({
        "completed": matches!(end.outcome(), Outcome::Replied | Outcome::Withheld),
        "interrupted": matches!(end.outcome(), Outcome::Cancelled | Outcome::Interrupted),
        "failed": end.outcome() == Outcome::Failed,
        "turn_exit_reason": end.outcome(),
        "usage": end.usage(),
    });
    with(turn(end.message(), end.session_id(), end.agent()), more)
}

/// For `on_session_finalize` and `on_session_close`.
pub(crate) fn finalize(end: &SessionFinalize) -> Value {
    let session = end.session();
    let more = json!({
        "session_id": session.id(),
        "reason": end.reason(),
        "final": end.is_final(),
        "turns": session.turns(),
        "usage": session.usage(),
    });
    let by_reason = match end.reason() {
        FinalizeReason::NewSession => {
            json!({ "old_session_id": session.id(), "new_session_id": end.new_session_id() })
        }
        FinalizeReason::Shutdown if !end.is_final() => json!({ "platform": "gateway" }),
        _ => Value::Null,
    };
    with(
        with(place(session.key(), session.source()), more),
        by_reason,
    )
}

pub(crate) fn reset(reset: &SessionReset) -> Value {
    let old = reset.old_session_id();
    let new = reset.new_session_id();
    let ids = json!({
        "session_id": new,
        "reason": FinalizeReason::NewSession,
        "old_session_id": old,
        "new_session_id": new,
    });
    with(about(reset.message()), ids)
}

pub(crate) fn startup(startup: &Startup) -> Value {
    json!({
        "platforms": startup.platforms(),
        "is_console": startup.is_console(),
        "after_crash": startup.after_crash(),
        "is_plugin_restart": startup.is_plugin_restart(),
    })
}

pub(crate) fn timer(timer: &Timer) -> Value {
    json!({
        "key": timer.key(),
        "value": timer.value::<Value>().unwrap_or_default(),
        "timer_id": timer.id(),
        "due_at": seconds(timer.due_at()),
        "attempt": timer.attempt(),
    })
}

pub(crate) fn user_erase(person: &UserErase) -> Value {
    json!({
        "platform": person.platform(),
        "user_id": person.user_id(),
        "session_ids": person.session_ids(),
        "session_keys": person.session_keys(),
    })
}

pub(crate) fn send_status(status: SendStatus) -> Value {
    match status {
        SendStatus::Delivered { message_ids, .. } => {
            json!({ "state": "delivered", "message_ids": message_ids, "reason": null })
        }
        SendStatus::Failed { reason, .. } => {
            json!({ "state": "failed", "message_ids": [], "reason": reason })
        }
        _ => json!({ "state": "waiting", "message_ids": [], "reason": null }),
    }
}

pub(crate) fn session(session: &Session) -> Value {
    let facts = json!({
        "session_id": session.id(),
        "turns": session.turns(),
        "created_at": seconds(session.created_at()),
        "last_active": seconds(session.last_active()),
    });
    with(
        with(place(session.key(), session.source()), facts),
        json!(session.usage()),
    )
}

/// The keys that all `HOOK.yaml` events have.
fn gateway_base(key: &SessionKey, source: &SessionSource) -> Value {
    json!({ "platform": source.platform(), "user_id": source.user_id(), "session_key": key })
}

pub(crate) fn gateway_session(session: &Session) -> Value {
    with(
        gateway_base(session.key(), session.source()),
        json!({ "session_id": session.id() }),
    )
}

pub(crate) fn gateway_session_end(end: &SessionFinalize) -> Value {
    with(
        gateway_session(end.session()),
        json!({ "reason": end.reason() }),
    )
}

pub(crate) fn gateway_reset(reset: &SessionReset) -> Value {
    gateway_base(reset.message().session_key(), reset.message().source())
}

fn gateway_agent(message: &MessageEvent, session_id: &SessionId) -> Value {
    let source = message.source();
    let thread_id = match source.thread_id() {
        // This is the General topic of a Telegram forum, which counts as no thread.
        Some("1") if source.chat_type() == ChatType::Forum => "",
        thread_id => thread_id.unwrap_or_default(),
    };
    let more = json!({
        "chat_id": source.chat_id(),
        "thread_id": thread_id,
        "chat_type": source.chat_type(),
        "session_id": session_id,
        "message": preview(message.text()),
    });
    with(gateway_base(message.session_key(), source), more)
}

pub(crate) fn gateway_agent_start(start: &TurnStart) -> Value {
    with(
        gateway_agent(start.message(), start.session_id()),
        media(start.message()),
    )
}

pub(crate) fn gateway_agent_end(end: &TurnEnd) -> Value {
    with(
        gateway_agent(end.message(), end.session_id()),
        json!({ "response": preview(end.answer().unwrap_or_default()) }),
    )
}

/// The command's name as the person has typed it, which may be an alias.
fn typed_command(call: &CommandCall) -> String {
    let text = call.message().text();
    let first_word = text.split_whitespace().next().unwrap_or_default();
    let word = first_word.trim_start_matches(['/', '!']);
    word.split('@').next().unwrap_or_default().to_lowercase()
}

pub(crate) fn pre_command(call: &CommandCall) -> Value {
    let more = json!({
        "surface": "gateway",
        "command": call.name(),
        "alias_used": typed_command(call),
        "args_raw": call.args(),
    });
    with(about(call.message()), more)
}

pub(crate) fn loop_stopped(end: &TurnEnd) -> Value {
    let reasons = json!({ "reason": end.outcome(), "invalidation_reason": end.outcome() });
    with(about(end.message()), reasons)
}

pub(crate) fn gateway_command(call: &CommandCall) -> Value {
    let more = json!({
        "command": call.name(),
        "raw_command": typed_command(call),
        "args": call.args(),
        "raw_args": call.args(),
    });
    with(gateway_base(call.session_key(), call.source()), more)
}

fn preview(text: &str) -> String {
    text.chars().take(PREVIEW_CHARS).collect()
}
