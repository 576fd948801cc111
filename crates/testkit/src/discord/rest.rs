//! The stand-in's side of Discord's REST API.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Discord, FakeDiscord, Shared, messages};
use crate::server::{change, parameters, status};
use crate::{Fault, Record};

const ACKNOWLEDGEMENT_DEADLINE: Duration = Duration::from_secs(3);
const MAX_THREAD_NAME: usize = 100;
const SESSIONS_A_DAY: usize = 1000;
const MESSAGE_CONTENT_FLAG: u32 = 1 << 19;
const UNKNOWN_CHANNEL: Refusal = (404, 10003);
pub(super) const UNKNOWN_MESSAGE: Refusal = (404, 10008);
const UNKNOWN_INTERACTION: Refusal = (404, 10062);
const ALREADY_ACKNOWLEDGED: Refusal = (400, 40060);
const MISSING_ACCESS: Refusal = (403, 50001);
pub(super) const INVALID_FORM: Refusal = (400, 50035);
const THREAD_EXISTS: Refusal = (400, 160_004);
const UNKNOWN_ROUTE: Refusal = (404, 0);

/// An HTTP status and an error code.
pub(super) type Refusal = (u16, u32);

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

/// Discord keeps files on another host, which must not get the token. So a request with one fails,
/// as does one whose signature has expired.
pub(super) async fn download(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Vec<u8>, StatusCode> {
    if let Some(code) = change(&shared.state, |discord| discord.download_fault.take()) {
        return Err(status(code));
    }
    let signature = format!("hm={}&", shared.state.borrow().file_signature);
    if uri.query() != Some(&signature) {
        return Err(StatusCode::NOT_FOUND);
    }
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
    match (call.route, call.ids.as_slice()) {
        ("GET /gateway/bot", _) => {
            let remaining = SESSIONS_A_DAY.saturating_sub(discord.gateway.sessions_today);
            let limit = json!({
                "total": SESSIONS_A_DAY,
                "remaining": remaining,
                "reset_after": 86_400_000,
                "max_concurrency": discord.gateway.sharding.max_concurrency,
            });
            Ok(json!({
                "url": discord.socket_url,
                "shards": discord.gateway.sharding.shards,
                "session_start_limit": limit,
            }))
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
        ("GET /channels/N/messages", [channel]) => {
            messages::page(discord, channel, call.parameters)
        }
        ("POST /channels/N/messages", [channel]) => {
            messages::create(discord, record, channel, call.parameters, call.file)
        }
        ("GET /channels/N/messages/N", [channel, _]) if !discord.may_read_history(channel) => {
            Err(MISSING_ACCESS)
        }
        (_, [channel, message, ..])
            if call.route.contains("/messages/N")
                && discord.message(channel, message).is_none() =>
        {
            Err(UNKNOWN_MESSAGE)
        }
        ("GET /channels/N/messages/N", [channel, id]) => {
            discord.message(channel, id).cloned().ok_or(UNKNOWN_MESSAGE)
        }
        ("PATCH /channels/N/messages/N", [channel, id]) => {
            messages::edit(discord, record, channel, id, call.parameters)
        }
        ("DELETE /channels/N/messages/N", [_, id]) => {
            if !record.remove(id) {
                return Err(UNKNOWN_MESSAGE);
            }
            discord.history.retain(|message| message["id"] != *id);
            Ok(Value::Null)
        }
        ("POST /channels/N/messages/N/threads", [_, id]) if discord.channels.contains_key(*id) => {
            Err(THREAD_EXISTS)
        }
        ("POST /channels/N/messages/N/threads", [parent, id]) => {
            let name = call.parameters["name"].as_str().unwrap_or_default();
            if !(1..=MAX_THREAD_NAME).contains(&name.chars().count()) {
                return Err(INVALID_FORM);
            }
            Ok(discord.open_thread_for(parent, id, FakeDiscord::BOT))
        }
        ("PUT /channels/N/messages/N/reactions/N/@me", [_, id, emoji]) => {
            record.react((*id).to_owned(), (*emoji).to_owned());
            Ok(Value::Null)
        }
        ("PUT /applications/N/commands", _) => Ok(json!([])),
        ("POST /channels/N/typing", _) => Ok(Value::Null),
        ("POST /interactions/N/N/callback", [id, _]) => acknowledge(discord, id),
        _ => Err(UNKNOWN_ROUTE),
    }
}

/// An interaction takes one response, within 3 seconds.
fn acknowledge(discord: &mut Discord, id: &str) -> Result<Value, Refusal> {
    let sent_at = discord
        .interactions
        .get_mut(id)
        .ok_or(UNKNOWN_INTERACTION)?;
    if sent_at.ok_or(ALREADY_ACKNOWLEDGED)?.elapsed() > ACKNOWLEDGEMENT_DEADLINE {
        return Err(UNKNOWN_INTERACTION);
    }
    *sent_at = None;
    Ok(Value::Null)
}
