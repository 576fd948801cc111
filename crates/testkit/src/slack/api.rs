//! The stand-in's side of the Web API.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use serde_json::{Value, json};

use super::{FakeSlack, Shared, Slack, chat, history};
use crate::server::{change, overlaid, parameters, status, text};
use crate::{Fault, Posted, Record};

/// Some common names of emoji that Slack does not share with GitHub.
const GITHUB_ONLY_EMOJI: [&str; 4] = ["thinking", "robot", "hugs", "roll_eyes"];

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
        let scopes = [("x-oauth-scopes", shared.state.borrow().workspace.scopes())];
        match result {
            Ok(fields) => (scopes, Json(overlaid(json!({ "ok": true }), fields))).into_response(),
            Err("ratelimited") => refusal(Fault::RetryAfter(10)),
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

/// A command's response URL, which needs no token.
pub(super) async fn respond(
    State(shared): State<Arc<Shared>>,
    Path(command): Path<String>,
    Json(body): Json<Value>,
) -> (StatusCode, &'static str) {
    let result = change(&shared.state, |slack| {
        chat::respond(slack, &shared.record, &command, &body)
    });
    match result {
        Ok(_) => (StatusCode::OK, "ok"),
        Err(code) => (StatusCode::NOT_FOUND, code),
    }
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
pub(super) type Answer = Result<Value, &'static str>;

fn answer(slack: &mut Slack, record: &Record, method: &str, request: &Value) -> Answer {
    let field = |name| required(request, name);
    slack.workspace.check_access(method, request)?;
    match method {
        "apps.connections.open" => Ok(json!({ "url": slack.socket_url })),
        "auth.test" => Ok(json!({
            "url": "https://team.slack.com/",
            "team": "Team",
            "user": "bot",
            "team_id": "T1",
            "user_id": FakeSlack::BOT,
            "bot_id": "B1",
        })),
        "users.info" => Ok(json!({ "user": slack.workspace.user(&field("user")?) })),
        "usergroups.list" => slack.workspace.groups(),
        "files.info" => slack.workspace.file(request),
        "users.conversations" => history::channels(slack, request),
        "conversations.history" => history::top_level(slack, request),
        "conversations.replies" => history::replies(slack, request),
        "conversations.info" => {
            Ok(json!({ "channel": { "name": field("channel")?.to_lowercase() } }))
        }
        "chat.postMessage" => chat::post(slack, record, request),
        "chat.update" => chat::update(slack, record, request),
        "chat.delete" => chat::delete(slack, record, request),
        "chat.startStream" => chat::start_stream(slack, record, request),
        "chat.appendStream" => chat::append_stream(slack, record, request),
        "chat.stopStream" => chat::stop_stream(slack, record, request),
        "assistant.threads.setStatus" | "agents.sessions.setStatus" => {
            for name in ["channel_id", "thread_ts", "status"] {
                field(name)?;
            }
            Ok(json!({}))
        }
        "reactions.add" => {
            let name = field("name")?;
            if !name.is_ascii() || GITHUB_ONLY_EMOJI.contains(&name.as_str()) {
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

pub(super) fn required(request: &Value, name: &str) -> Result<String, &'static str> {
    text(&request[name]).ok_or("invalid_arguments")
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
