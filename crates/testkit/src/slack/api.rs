//! The stand-in's side of the Web API.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use serde_json::{Value, json};

use super::{FakeSlack, Shared, Slack};
use crate::server::{change, items, overlaid, parameters, status, text};
use crate::{Fault, Posted, Record};

const MAX_TEXT: usize = 4000;
const MAX_SECTION: usize = 3000;

pub(super) async fn call(
    State(shared): State<Arc<Shared>>,
    Path(method): Path<String>,
    request: Request,
) -> Response {
    let token = if method == "apps.connections.open" {
        FakeSlack::APP_TOKEN
    } else {
        FakeSlack::BOT_TOKEN
    };
    if !has_token(request.headers(), token) {
        return refusal(Fault::Refuse(200, "invalid_auth".to_owned()));
    }
    let (parameters, _) = parameters(request).await;
    let answer = async {
        let result = change(&shared.state, |slack| {
            answer(slack, &shared.record, &method, &parameters)
        });
        match result {
            Ok(fields) => Json(overlaid(json!({ "ok": true }), fields)).into_response(),
            Err(code) => refusal(Fault::Refuse(200, code.to_owned())),
        }
    };
    shared
        .record
        .serve(&method, &parameters, refusal, answer)
        .await
}

pub(super) async fn download(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Response {
    match shared.record.download(&name) {
        Some(file) if has_token(&headers, FakeSlack::BOT_TOKEN) => file.into_response(),
        // Slack answers with its sign-in page, and the status 200.
        _ => Html("<h1>Sign in</h1>").into_response(),
    }
}

pub(super) async fn upload(
    State(shared): State<Arc<Shared>>,
    Path(id): Path<String>,
    content: Bytes,
) {
    change(&shared.state, |slack| {
        slack.uploads.insert(id, content.to_vec())
    });
}

fn has_token(headers: &HeaderMap, token: &str) -> bool {
    headers
        .get("authorization")
        .is_some_and(|given| *given == format!("Bearer {token}"))
}

fn refusal(fault: Fault) -> Response {
    let error = |code: &str| Json(json!({ "ok": false, "error": code }));
    match fault {
        Fault::Refuse(http, code) => (status(http), error(&code)).into_response(),
        Fault::RetryAfter(seconds) => {
            let headers = [("retry-after", seconds.to_string())];
            (status(429), headers, error("ratelimited")).into_response()
        }
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// The fields of a successful result, or an error code.
type Answer = Result<Value, &'static str>;

fn answer(slack: &mut Slack, record: &Record, method: &str, request: &Value) -> Answer {
    let field = |name| required(request, name);
    match method {
        "apps.connections.open" => Ok(json!({ "url": slack.socket_url })),
        "auth.test" => Ok(json!({
            "team": "Team",
            "user": "bot",
            "team_id": "T1",
            "user_id": FakeSlack::BOT,
            "bot_id": "B1",
        })),
        "users.info" => Ok(json!({ "user": { "name": field("user")?.to_lowercase() } })),
        "conversations.info" => {
            Ok(json!({ "channel": { "name": field("channel")?.to_lowercase() } }))
        }
        "chat.postMessage" => post(slack, record, request),
        "chat.update" => changed_if(record.edit(posted(field("ts")?, request)?)),
        "chat.delete" => changed_if(record.remove(&field("ts")?)),
        "reactions.add" => {
            let name = field("name")?;
            if !name.is_ascii() {
                return Err("invalid_name");
            }
            record.react(field("timestamp")?, name);
            Ok(json!({}))
        }
        "files.getUploadURLExternal" => {
            let id = format!("F{}", slack.next_ts());
            Ok(json!({ "upload_url": format!("{}/upload/{id}", slack.url), "file_id": id }))
        }
        "files.completeUploadExternal" => complete_upload(slack, record, request),
        _ => Err("unknown_method"),
    }
}

fn required(request: &Value, name: &str) -> Result<String, &'static str> {
    text(&request[name]).ok_or("invalid_arguments")
}

fn changed_if(was_found: bool) -> Answer {
    if was_found {
        Ok(json!({}))
    } else {
        Err("message_not_found")
    }
}

fn complete_upload(slack: &mut Slack, record: &Record, request: &Value) -> Answer {
    let file = &request["files"][0];
    let content = slack
        .uploads
        .remove(&required(file, "id")?)
        .ok_or("file_not_found")?;
    let message = Posted::new(slack.next_ts(), "").with_file(required(file, "title")?, content);
    record.post(Posted {
        chat_id: required(request, "channel_id")?,
        thread_id: text(&request["thread_ts"]),
        ..message
    });
    Ok(json!({}))
}

fn post(slack: &mut Slack, record: &Record, request: &Value) -> Answer {
    let mut posted = posted(slack.next_ts(), request)?;
    // A reply to a deleted thread shows in the channel.
    if let Some(thread) = &posted.thread_id
        && slack.deleted_threads.contains(thread)
    {
        posted.thread_id = None;
    }
    let message = json!({
        "type": "message",
        "user": FakeSlack::BOT,
        "bot_id": "B1",
        "text": request["text"],
        "ts": posted.id,
    });
    let message = overlaid(
        message,
        json!({ "thread_ts": posted.thread_id, "channel": posted.chat_id }),
    );
    slack.push(message.clone());
    record.post(posted);
    Ok(json!({ "ts": message["ts"], "message": message }))
}

fn posted(id: String, request: &Value) -> Result<Posted, &'static str> {
    let source = request["text"]
        .as_str()
        .filter(|text| !text.is_empty())
        .ok_or("no_text")?;
    let has_blocks = !request["blocks"][0].is_null();
    let limit = if has_blocks { MAX_SECTION } else { MAX_TEXT };
    if source.chars().count() > limit {
        return Err("msg_too_long");
    }
    let buttons = items(&request["blocks"]).flat_map(|block| items(&block["elements"]));
    Ok(Posted {
        id,
        chat_id: text(&request["channel"]).ok_or("channel_not_found")?,
        thread_id: text(&request["thread_ts"]),
        text: source
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&amp;", "&"),
        buttons: buttons
            .map(|button| text(&button["text"]["text"]).zip(text(&button["value"])))
            .collect::<Option<_>>()
            .ok_or("invalid_blocks")?,
        file: None,
        request: request.clone(),
    })
}
