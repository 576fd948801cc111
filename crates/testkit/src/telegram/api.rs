//! The stand-in's side of the Bot API.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Fault, Posted, Telegram};
use crate::server::{change, when};

pub(super) const BOT_ID: i64 = 4242;
const MAX_TEXT: usize = 4096;

type Shared = Arc<watch::Sender<Telegram>>;

pub(super) async fn call(
    State(state): State<Shared>,
    Path((bot, method)): Path<(String, String)>,
    Json(parameters): Json<Value>,
) -> Response {
    let method = method.to_lowercase();
    if bot != format!("bot{}", state.borrow().token) {
        return refusal(401, "Unauthorized", Value::Null);
    }
    let fault = change(&state, |telegram| {
        telegram.calls.push((method.clone(), parameters.clone()));
        telegram.faults.iter().position(|(name, _)| *name == method).map(|at| telegram.faults.remove(at).1)
    });
    match &fault {
        Some(Fault::Refuse(code, description)) => return refusal(*code, description, Value::Null),
        Some(Fault::RetryAfter(seconds)) => {
            return refusal(429, "Too Many Requests", json!({ "retry_after": seconds }));
        }
        Some(Fault::Migrated(chat)) => {
            return refusal(
                400,
                "Bad Request: group chat was upgraded to a supergroup chat",
                json!({ "migrate_to_chat_id": chat }),
            );
        }
        Some(Fault::Stall) => return std::future::pending().await,
        Some(Fault::Reset) => break_connection(),
        Some(Fault::LoseAnswer) | None => {}
    }

    let result = match method.as_str() {
        "getme" => Ok(json!({ "id": BOT_ID, "is_bot": true, "first_name": "Test", "username": "test_bot" })),
        "getupdates" => Ok(updates(&state, &parameters).await),
        "sendmessage" => change(&state, |telegram| send(telegram, parameters)),
        _ => Ok(true.into()),
    };
    if fault.is_some() {
        break_connection();
    }
    match result {
        Ok(result) => Json(json!({ "ok": true, "result": result })).into_response(),
        Err(reason) => refusal(400, &format!("Bad Request: {reason}"), Value::Null),
    }
}

/// Unwinding ends the connection's task, and this way prints nothing.
fn break_connection() -> ! {
    std::panic::resume_unwind(Box::new(()))
}

fn refusal(code: u16, description: &str, parameters: Value) -> Response {
    let body =
        json!({ "ok": false, "error_code": code, "description": description, "parameters": parameters });
    (StatusCode::from_u16(code).expect("an HTTP status"), Json(body)).into_response()
}

async fn updates(state: &Shared, parameters: &Value) -> Value {
    let offset = parameters["offset"].as_i64();
    change(state, |telegram| telegram.unconfirmed.retain(|update| update["update_id"].as_i64() >= offset));
    let some = when(state, |it| {
        (!it.unconfirmed.is_empty()).then(|| it.unconfirmed.iter().take(100).cloned().collect())
    });
    let hold = Duration::from_secs(parameters["timeout"].as_u64().unwrap_or(0));
    Value::Array(tokio::time::timeout(hold, some).await.unwrap_or_default())
}

fn send(telegram: &mut Telegram, request: Value) -> Result<Value, &'static str> {
    let source = request["text"].as_str().unwrap_or_default();
    let text = if request["parse_mode"] == "HTML" {
        visible(source).ok_or("can't parse entities")?
    } else {
        source.to_owned()
    };
    if text.trim().is_empty() {
        return Err("message text is empty");
    }
    if text.encode_utf16().count() > MAX_TEXT {
        return Err("message is too long");
    }
    if request["message_thread_id"] == 1 {
        return Err("message thread not found");
    }
    telegram.posted.push(Posted { request, text });
    Ok(json!({ "message_id": telegram.next_id() }))
}

/// `None` unless every tag is one of Telegram's, and is closed in order.
fn visible(html: &str) -> Option<String> {
    let (mut pieces, mut open) = (html.split('<'), Vec::new());
    let mut text = pieces.next()?.to_owned();
    for piece in pieces {
        let (tag, rest) = piece.split_once('>')?;
        match (tag.strip_prefix('/'), tag.split(' ').next()?) {
            (Some(name), _) if open.pop() == Some(name) => {}
            (None, name @ ("b" | "i" | "u" | "s" | "a" | "code" | "pre" | "blockquote")) => open.push(name),
            _ => return None,
        }
        text += rest;
    }
    open.is_empty()
        .then(|| text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&"))
}
