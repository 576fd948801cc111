//! The stand-in's side of the Bot API.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Shared, Telegram, messages};
use crate::Fault;
use crate::server::{change, parameters, status, text, when};

pub(super) const BOT_ID: i64 = 4242;
const MAX_UPDATES: u64 = 100;
const MAX_DOWNLOAD_BYTES: usize = 20 << 20;
/// A poll that repeats the last one's offset within this time gets at most one update.
const REPEAT_GETS_ONE_UPDATE: Duration = Duration::from_millis(500);
/// A poll that repeats the last one's offset within this time waits at least as long.
const REPEAT_WAITS: Duration = Duration::from_secs(3);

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
        if !shared.state.borrow().has_method(&method.to_lowercase()) {
            return refusal(Fault::Refuse(404, "Not Found: method not found".to_owned()));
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

impl Telegram {
    fn has_method(&self, method: &str) -> bool {
        match method {
            "sendmessagedraft" => self.has_drafts,
            "sendrichmessage" => self.has_rich_messages,
            _ => true,
        }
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
        "getfile" => file_path(shared, request),
        "sendmessage" | "sendrichmessage" | "senddocument" | "sendphoto" => {
            messages::send(shared, request, file)
        }
        "sendmessagedraft" => messages::draft(shared, request).map(|()| done),
        "editmessagetext" => messages::edit(shared, request).map(|()| done),
        "deletemessage" => {
            if !record.remove(&message_id) {
                return Err("message to delete not found");
            }
            Ok(done)
        }
        "createforumtopic" => {
            let chat_id = text(&request["chat_id"]).unwrap_or_default();
            if !shared.state.borrow().forums.contains(&chat_id) {
                return Err("the chat is not a forum");
            }
            let id = change(&shared.state, Telegram::next_id);
            Ok(json!({ "message_thread_id": id, "name": request["name"] }))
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
    let offset = parameters["offset"].as_i64().unwrap_or_default();
    let mut limit = parameters["limit"].as_u64().unwrap_or(MAX_UPDATES);
    let mut timeout = Duration::from_secs(parameters["timeout"].as_u64().unwrap_or(0));
    let last_poll = change(state, |telegram| {
        telegram
            .unconfirmed
            .retain(|update| update["update_id"].as_i64() >= Some(offset));
        telegram.last_poll.replace((offset, Instant::now()))
    });
    if let Some((last_offset, began)) = last_poll
        && last_offset == offset
    {
        if began.elapsed() < REPEAT_GETS_ONE_UPDATE {
            limit = 1;
        }
        if began.elapsed() < REPEAT_WAITS {
            timeout = timeout.max(REPEAT_WAITS);
        }
    }
    let batch = when(state, |telegram| {
        let count = limit.clamp(1, MAX_UPDATES) as usize;
        let batch: Vec<_> = telegram.unconfirmed.iter().take(count).cloned().collect();
        (!batch.is_empty()).then_some(batch)
    });
    if state.borrow().stalls_empty_polls {
        return Value::Array(batch.await);
    }
    Value::Array(
        tokio::time::timeout(timeout, batch)
            .await
            .unwrap_or_default(),
    )
}

fn file_path(shared: &Shared, request: &Value) -> Result<Value, &'static str> {
    let file_id = text(&request["file_id"]).unwrap_or_default();
    let log = shared.record.log.borrow();
    let content = log.files.get(&file_id).ok_or("invalid file_id")?;
    let path = match &shared.state.borrow().local_files {
        Some(folder) => folder.join(&file_id).display().to_string(),
        None if content.len() > MAX_DOWNLOAD_BYTES => return Err("file is too big"),
        None => format!("files/{file_id}"),
    };
    Ok(json!({ "file_id": file_id, "file_path": path }))
}
