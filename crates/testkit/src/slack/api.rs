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
    if !bears(request.headers(), token) {
        return refusal(Fault::Refuse(200, "invalid_auth".to_owned()));
    }
    let (parameters, _) = parameters(request).await;
    let answer = async {
        match change(&shared.state, |slack| {
            answer(slack, &shared.record, &method, &parameters)
        }) {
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
    let file = shared
        .record
        .download(&name)
        .filter(|_| bears(&headers, FakeSlack::BOT_TOKEN));
    file.ok_or(Html("<h1>Sign in</h1>")).into_response()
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

fn bears(headers: &HeaderMap, token: &str) -> bool {
    headers
        .get("authorization")
        .is_some_and(|given| *given == format!("Bearer {token}"))
}

fn refusal(fault: Fault) -> Response {
    let error = |code: &str| Json(json!({ "ok": false, "error": code }));
    match fault {
        Fault::Refuse(http, code) => (status(http), error(&code)).into_response(),
        Fault::RetryAfter(seconds) => (
            status(429),
            [("retry-after", seconds.to_string())],
            error("ratelimited"),
        )
            .into_response(),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn answer(
    slack: &mut Slack,
    record: &Record,
    method: &str,
    request: &Value,
) -> Result<Value, &'static str> {
    let field = |name: &str| text(&request[name]).ok_or("invalid_arguments");
    match method {
        "apps.connections.open" => return Ok(json!({ "url": slack.socket_url })),
        "auth.test" => {
            return Ok(
                json!({ "team": "Team", "user": "bot", "team_id": "T1", "user_id": FakeSlack::BOT, "bot_id": "B1" }),
            );
        }
        "users.info" => return Ok(json!({ "user": { "name": field("user")?.to_lowercase() } })),
        "conversations.info" => {
            return Ok(json!({ "channel": { "name": field("channel")?.to_lowercase() } }));
        }
        "chat.postMessage" => return post(slack, record, request),
        "chat.update" => record
            .edit(posted(field("ts")?, request)?)
            .then_some(())
            .ok_or("message_not_found")?,
        "chat.delete" => record
            .remove(&field("ts")?)
            .then_some(())
            .ok_or("message_not_found")?,
        "reactions.add" => record.react(
            field("timestamp")?,
            Some(field("name")?)
                .filter(|it| it.is_ascii())
                .ok_or("invalid_name")?,
        ),
        "files.getUploadURLExternal" => {
            let id = format!("F{}", slack.next_ts());
            return Ok(
                json!({ "upload_url": format!("{}/upload/{id}", slack.url), "file_id": id }),
            );
        }
        "files.completeUploadExternal" => {
            let file = &request["files"][0];
            let (name, content) = text(&file["title"])
                .zip(text(&file["id"]).and_then(|id| slack.uploads.remove(&id)))
                .ok_or("file_not_found")?;
            let shared = Posted::new(slack.next_ts(), "").with_file(name, content);
            record.post(Posted {
                chat_id: field("channel_id")?,
                thread_id: field("thread_ts").ok(),
                ..shared
            });
        }
        _ => return Err("unknown_method"),
    }
    Ok(json!({}))
}

fn post(slack: &mut Slack, record: &Record, request: &Value) -> Result<Value, &'static str> {
    let mut posted = posted(slack.next_ts(), request)?;
    posted
        .thread_id
        .take_if(|thread| slack.deleted_threads.contains(thread));
    let message = json!({ "type": "message", "user": FakeSlack::BOT, "bot_id": "B1", "text": request["text"], "ts": posted.id });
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
    if source.chars().count()
        > if request["blocks"][0].is_null() {
            MAX_TEXT
        } else {
            MAX_SECTION
        }
    {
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
            .map(|it| text(&it["text"]["text"]).zip(text(&it["value"])))
            .collect::<Option<_>>()
            .ok_or("invalid_blocks")?,
        file: None,
        request: request.clone(),
    })
}
