//! The stand-in's side of Discord's REST API.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Discord, FakeDiscord, Shared, wire};
use crate::server::{change, items, parameters, status, text};
use crate::{Fault, Posted, Record};

const MAX_CONTENT: usize = 2000;
const MAX_NONCE: usize = 25;
const SESSIONS_A_DAY: usize = 1000;
const MESSAGE_CONTENT_FLAG: u32 = 1 << 19;
const UNKNOWN_CHANNEL: Refusal = (404, 10003);
const UNKNOWN_MESSAGE: Refusal = (404, 10008);
const INVALID_FORM: Refusal = (400, 50035);
const THREAD_EXISTS: Refusal = (400, 160_004);
const UNKNOWN_ROUTE: Refusal = (404, 0);

/// An HTTP status and an error code.
type Refusal = (u16, u32);

struct Call<'a> {
    /// The method and the path, with `N` for each id, as in `POST /channels/N/messages`.
    route: &'a str,
    ids: Vec<&'a str>,
    parameters: &'a Value,
    file: Option<(String, Vec<u8>)>,
}

pub(super) async fn call(
    State(shared): State<Arc<Shared>>,
    Path(path): Path<String>,
    request: Request,
) -> Response {
    let expected = format!("Bot {}", FakeDiscord::TOKEN);
    let authorization = request.headers().get("authorization");
    if authorization.is_none_or(|given| *given != expected) {
        return refusal(Fault::Refuse(401, "0".to_owned()));
    }
    let (pattern, ids) = split_path(&path);
    let route = format!("{} {pattern}", request.method());
    let (parameters, file) = parameters(request).await;
    let call = Call {
        route: &route,
        ids,
        parameters: &parameters,
        file,
    };
    let answer = async {
        let result = change(&shared.state, |discord| {
            answer(discord, &shared.record, call)
        });
        match result {
            Ok(Value::Null) => StatusCode::NO_CONTENT.into_response(),
            Ok(body) => Json(body).into_response(),
            Err((status, code)) => refusal(Fault::Refuse(status, code.to_string())),
        }
    };
    shared
        .record
        .serve(&route, &parameters, refusal, answer)
        .await
}

/// Returns a path with `N` in place of each id, and those ids.
fn split_path(path: &str) -> (String, Vec<&str>) {
    let mut pattern = String::new();
    let mut ids = Vec::new();
    for segment in path.split('/') {
        let is_word = segment.chars().all(|c| c.is_ascii_lowercase() || c == '@');
        pattern.push('/');
        if is_word || segment == "oauth2" {
            pattern.push_str(segment);
        } else {
            pattern.push('N');
            ids.push(segment);
        }
    }
    (pattern, ids)
}

/// Discord keeps files on another host, which must not get the token. So a request with one fails.
pub(super) async fn download(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Vec<u8>, StatusCode> {
    shared
        .record
        .download(&name)
        .filter(|_| !headers.contains_key("authorization"))
        .ok_or(StatusCode::NOT_FOUND)
}

fn refusal(fault: Fault) -> Response {
    match fault {
        Fault::Refuse(http, code) => {
            let body = json!({ "code": code.parse::<u32>().ok(), "message": "Refused" });
            (status(http), Json(body)).into_response()
        }
        Fault::RetryAfter(seconds) => {
            let body = json!({ "retry_after": seconds, "global": false });
            (status(429), Json(body)).into_response()
        }
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn answer(discord: &mut Discord, record: &Record, call: Call) -> Result<Value, Refusal> {
    let channel = call
        .ids
        .first()
        .and_then(|id| discord.channels.get(*id))
        .cloned()
        .ok_or(UNKNOWN_CHANNEL);
    if call.route.contains(" /channels/") && channel.is_err() {
        return Err(UNKNOWN_CHANNEL);
    }
    let holds = |channel: &str, id: &str| {
        discord
            .history
            .iter()
            .any(|message| message["channel_id"] == channel && message["id"] == id)
    };
    match (call.route, call.ids.as_slice()) {
        ("GET /gateway/bot", _) => {
            let remaining = SESSIONS_A_DAY.saturating_sub(discord.gateway.sessions_today);
            let limit = json!({
                "total": SESSIONS_A_DAY,
                "remaining": remaining,
                "reset_after": 86_400_000,
            });
            Ok(json!({ "url": discord.socket_url, "shards": 1, "session_start_limit": limit }))
        }
        ("GET /users/@me", _) => Ok(json!({ "id": FakeDiscord::BOT, "username": "test_bot" })),
        ("GET /users/@me/guilds", _) => {
            Ok(json!([{ "id": FakeDiscord::GUILD, "name": "Team", "permissions": "8" }]))
        }
        ("GET /oauth2/applications/@me", _) => {
            Ok(json!({ "id": FakeDiscord::BOT, "flags": MESSAGE_CONTENT_FLAG }))
        }
        ("GET /channels/N", _) => channel,
        ("GET /guilds/N/members/N", [_, user]) => Ok(discord.member(user)),
        ("GET /channels/N/messages", [channel]) => Ok(page(discord, channel, call.parameters)),
        ("POST /channels/N/messages", _) => create(discord, record, call),
        (_, [channel, message, ..])
            if call.route.contains("/messages/N") && !holds(channel, message) =>
        {
            Err(UNKNOWN_MESSAGE)
        }
        ("PATCH /channels/N/messages/N", [channel, id]) => {
            let edited = posted(id, channel, call.parameters, None)?;
            let mut message = wire::message(id, FakeDiscord::BOT, channel, &edited.text);
            if !record.edit(edited) {
                return Err(UNKNOWN_MESSAGE);
            }
            message["edited_timestamp"] = message["timestamp"].clone();
            discord.gateway.dispatch("MESSAGE_UPDATE", message.clone());
            Ok(message)
        }
        ("DELETE /channels/N/messages/N", [_, id]) => {
            if !record.remove(id) {
                return Err(UNKNOWN_MESSAGE);
            }
            Ok(Value::Null)
        }
        ("POST /channels/N/messages/N/threads", [_, id]) if discord.channels.contains_key(*id) => {
            Err(THREAD_EXISTS)
        }
        ("POST /channels/N/messages/N/threads", [parent, id]) => {
            Ok(discord.open_thread(id, parent))
        }
        ("PUT /channels/N/messages/N/reactions/N/@me", [_, id, emoji]) => {
            record.react((*id).to_owned(), (*emoji).to_owned());
            Ok(Value::Null)
        }
        ("PUT /applications/N/commands", _) => Ok(json!([])),
        ("POST /channels/N/typing" | "POST /interactions/N/N/callback", _) => Ok(Value::Null),
        _ => Err(UNKNOWN_ROUTE),
    }
}

/// One page of history, newest first. With `after`, it is the oldest messages that follow that id.
fn page(discord: &Discord, channel: &str, query: &Value) -> Value {
    let number = |value: &Value| value.as_str()?.parse::<u64>().ok();
    let after = number(&query["after"]);
    let limit = number(&query["limit"]).unwrap_or(50).min(100) as usize;
    let mut found: Vec<_> = discord
        .history
        .iter()
        .filter(|message| message["channel_id"] == channel && number(&message["id"]) > after)
        .collect();
    if after.is_some() {
        found.truncate(limit);
    }
    found.into_iter().rev().take(limit).cloned().collect()
}

fn create(discord: &mut Discord, record: &Record, call: Call) -> Result<Value, Refusal> {
    let channel = call.ids.concat();
    let nonce = text(&call.parameters["nonce"]).unwrap_or_default();
    if call.parameters["enforce_nonce"] == true
        && let Some(first) = discord.by_nonce.get(&nonce)
    {
        return Ok(first.clone());
    }
    if nonce.len() > MAX_NONCE {
        return Err(INVALID_FORM);
    }
    let posted = posted("", &channel, call.parameters, call.file)?;
    let message = discord.write(FakeDiscord::BOT, &channel, &posted.text, json!({}));
    record.post(Posted {
        id: text(&message["id"]).unwrap_or_default(),
        ..posted
    });
    discord.by_nonce.insert(nonce, message.clone());
    Ok(message)
}

fn posted(
    id: &str,
    channel: &str,
    request: &Value,
    file: Option<(String, Vec<u8>)>,
) -> Result<Posted, Refusal> {
    let content = request["content"].as_str().unwrap_or_default().trim();
    if (content.is_empty() && file.is_none()) || content.chars().count() > MAX_CONTENT {
        return Err(INVALID_FORM);
    }
    let buttons = items(&request["components"]).flat_map(|row| items(&row["components"]));
    let buttons = buttons
        .map(|button| text(&button["label"]).zip(text(&button["custom_id"])))
        .collect::<Option<_>>()
        .ok_or(INVALID_FORM)?;
    Ok(Posted {
        chat_id: channel.to_owned(),
        buttons,
        file,
        request: request.clone(),
        ..Posted::new(id, content)
    })
}
