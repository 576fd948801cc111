//! The stand-in's side of the Bot API.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Shared, Telegram};
use crate::server::{change, items, parameters, status, text, when};
use crate::{Fault, Posted};

pub(super) const BOT_ID: i64 = 4242;
const MAX_UPDATES: usize = 100;
const MAX_TEXT: usize = 4096;
const MAX_BUTTON_BYTES: usize = 64;

pub(super) async fn call(
    State(shared): State<Arc<Shared>>,
    Path((bot, method)): Path<(String, String)>,
    request: Request,
) -> Response {
    if !shared.is_own_bot(&bot) {
        return refusal(Fault::Refuse(401, "Unauthorized".to_owned()));
    }
    let (parameters, file) = parameters(request).await;
    let answer = async {
        if method.eq_ignore_ascii_case("getUpdates") && !shared.state.borrow().webhook.is_empty() {
            return refusal(Fault::Refuse(
                409,
                "Conflict: can't use getUpdates method while webhook is active".to_owned(),
            ));
        }
        match perform(&shared, &method.to_lowercase(), &parameters, file).await {
            Ok(result) => Json(json!({ "ok": true, "result": result })).into_response(),
            Err(reason) => refusal(Fault::Refuse(400, format!("Bad Request: {reason}"))),
        }
    };
    shared
        .record
        .serve(&method, &parameters, refusal, answer)
        .await
}

pub(super) async fn download(
    State(shared): State<Arc<Shared>>,
    Path((bot, name)): Path<(String, String)>,
) -> Result<Vec<u8>, StatusCode> {
    let content = shared.record.download(&name);
    match content {
        Some(content) if shared.is_own_bot(&bot) => Ok(content),
        _ => Err(StatusCode::NOT_FOUND),
    }
}

impl Shared {
    /// Whether a path's first segment holds this bot's token.
    fn is_own_bot(&self, segment: &str) -> bool {
        segment == format!("bot{}", self.state.borrow().token)
    }
}

/// Carries out a method, whose name is in lower case. An error is the reason for a Bad Request.
async fn perform(
    shared: &Shared,
    method: &str,
    request: &Value,
    file: Option<(String, Vec<u8>)>,
) -> Result<Value, &'static str> {
    let record = &shared.record;
    let message_id = text(&request["message_id"]).unwrap_or_default();
    let done = Value::Bool(true);
    match method {
        "getme" => Ok(json!({
            "id": BOT_ID,
            "is_bot": true,
            "first_name": "Test",
            "username": "test_bot",
            "can_read_all_group_messages": false,
        })),
        "getwebhookinfo" => {
            Ok(json!({ "url": shared.state.borrow().webhook, "pending_update_count": 0 }))
        }
        "setwebhook" | "deletewebhook" => {
            let url = text(&request["url"]).unwrap_or_default();
            change(&shared.state, |telegram| telegram.webhook = url);
            Ok(done)
        }
        "getupdates" => Ok(updates(&shared.state, request).await),
        "getfile" => {
            let file_id = text(&request["file_id"]).ok_or("invalid file_id")?;
            Ok(json!({ "file_path": format!("files/{file_id}") }))
        }
        "sendmessage" | "senddocument" | "sendphoto" => {
            let id = change(&shared.state, Telegram::next_id);
            record.post(message(id.to_string(), request, file)?);
            Ok(json!({ "message_id": id }))
        }
        "editmessagetext" => {
            if !record.edit(message(message_id, request, None)?) {
                return Err("message to edit not found");
            }
            Ok(done)
        }
        "deletemessage" => {
            if !record.remove(&message_id) {
                return Err("message to delete not found");
            }
            Ok(done)
        }
        "setmessagereaction" => {
            let emoji = text(&request["reaction"][0]["emoji"]).ok_or("REACTION_INVALID")?;
            record.react(message_id, emoji);
            Ok(done)
        }
        _ => Ok(done),
    }
}

fn refusal(fault: Fault) -> Response {
    let (code, description, parameters) = match &fault {
        Fault::Refuse(code, description) => (*code, description.as_str(), Value::Null),
        Fault::RetryAfter(seconds) => (429, "Too Many Requests", json!({ "retry_after": seconds })),
        Fault::Migrated(chat) => (
            400,
            "Bad Request: group chat was upgraded to a supergroup chat",
            json!({ "migrate_to_chat_id": chat }),
        ),
        _ => (500, "Internal Server Error", Value::Null),
    };
    let body = json!({
        "ok": false,
        "error_code": code,
        "description": description,
        "parameters": parameters,
    });
    (status(code), Json(body)).into_response()
}

/// Confirms the updates before the offset, and waits up to the timeout for others.
async fn updates(state: &watch::Sender<Telegram>, parameters: &Value) -> Value {
    let offset = parameters["offset"].as_i64();
    change(state, |telegram| {
        telegram
            .unconfirmed
            .retain(|update| update["update_id"].as_i64() >= offset)
    });
    let batch = when(state, |telegram| {
        let batch: Vec<_> = telegram
            .unconfirmed
            .iter()
            .take(MAX_UPDATES)
            .cloned()
            .collect();
        (!batch.is_empty()).then_some(batch)
    });
    let timeout = Duration::from_secs(parameters["timeout"].as_u64().unwrap_or(0));
    Value::Array(
        tokio::time::timeout(timeout, batch)
            .await
            .unwrap_or_default(),
    )
}

/// The message that a request to send or edit would show, if Telegram would accept it.
fn message(
    id: String,
    request: &Value,
    file: Option<(String, Vec<u8>)>,
) -> Result<Posted, &'static str> {
    let source = request["text"].as_str().unwrap_or_default();
    let shown = if request["parse_mode"] == "HTML" {
        visible(source).ok_or("can't parse entities")?
    } else {
        source.to_owned()
    };
    if shown.trim().is_empty() && file.is_none() {
        return Err("message text is empty");
    }
    if shown.encode_utf16().count() > MAX_TEXT {
        return Err("message is too long");
    }
    if request["message_thread_id"] == 1 {
        return Err("message thread not found");
    }
    let keys = items(&request["reply_markup"]["inline_keyboard"]).flat_map(items);
    let buttons: Option<Vec<_>> = keys.map(button).collect();
    Ok(Posted {
        id,
        chat_id: text(&request["chat_id"]).ok_or("chat not found")?,
        thread_id: text(&request["message_thread_id"]),
        text: shown,
        buttons: buttons.ok_or("BUTTON_DATA_INVALID")?,
        file,
        request: request.clone(),
    })
}

/// A key's label and token, if both are valid.
fn button(key: &Value) -> Option<(String, String)> {
    let label = text(&key["text"])?;
    let token = text(&key["callback_data"])?;
    (token.len() <= MAX_BUTTON_BYTES).then_some((label, token))
}

/// The text that people see. It is `None` unless every tag is one of Telegram's and closed in
/// order.
fn visible(html: &str) -> Option<String> {
    let mut pieces = html.split('<');
    let mut open = Vec::new();
    let mut text = pieces.next()?.to_owned();
    for piece in pieces {
        let (tag, rest) = piece.split_once('>')?;
        match (tag.strip_prefix('/'), tag.split(' ').next()?) {
            (Some(name), _) if open.pop() == Some(name) => {}
            (None, name @ ("b" | "i" | "u" | "s" | "a" | "code" | "pre" | "blockquote")) => {
                open.push(name)
            }
            _ => return None,
        }
        text += rest;
    }
    if !open.is_empty() {
        return None;
    }
    let unescaped = text
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&quot;", "\"")
        .replace("&amp;", "&");
    Some(unescaped)
}
