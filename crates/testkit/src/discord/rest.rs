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

/// An HTTP status and an error code.
type Refusal = (u16, u32);

struct Call<'a> {
    /// With `N` for each id, as in `POST /channels/N/messages`.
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
    if request
        .headers()
        .get("authorization")
        .is_none_or(|given| *given != format!("Bot {}", FakeDiscord::TOKEN))
    {
        return refusal(Fault::Refuse(401, "0".to_owned()));
    }
    let is_word = |segment: &str| {
        segment.chars().all(|c| c.is_ascii_lowercase() || c == '@') || segment == "oauth2"
    };
    let segments: Vec<_> = path
        .split('/')
        .map(|segment| if is_word(segment) { segment } else { "N" })
        .collect();
    let route = format!("{} /{}", request.method(), segments.join("/"));
    let (parameters, file) = parameters(request).await;
    let call = Call {
        route: &route,
        ids: path.split('/').filter(|it| !is_word(it)).collect(),
        parameters: &parameters,
        file,
    };
    let answer = async {
        match change(&shared.state, |discord| {
            answer(discord, &shared.record, call)
        }) {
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

/// Files are on a host that must not see the token.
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
        Fault::Refuse(http, code) => (
            status(http),
            Json(json!({ "code": code.parse::<u32>().ok(), "message": "Refused" })),
        )
            .into_response(),
        Fault::RetryAfter(seconds) => (
            status(429),
            Json(json!({ "retry_after": seconds, "global": false })),
        )
            .into_response(),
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
    if call.route.contains(" /channels/") {
        channel.clone()?;
    }
    let holds = |channel: &str, id: &str| {
        discord
            .history
            .iter()
            .any(|it| it["channel_id"] == channel && it["id"] == id)
    };
    match (call.route, call.ids.as_slice()) {
        ("GET /gateway/bot", _) => {
            let remaining = SESSIONS_A_DAY.saturating_sub(discord.gateway.sessions_today);
            let limit = json!({ "total": SESSIONS_A_DAY, "remaining": remaining, "reset_after": 86_400_000 });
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
            record.edit(edited).then_some(()).ok_or(UNKNOWN_MESSAGE)?;
            message["edited_timestamp"] = message["timestamp"].clone();
            discord.gateway.dispatch("MESSAGE_UPDATE", message.clone());
            Ok(message)
        }
        ("DELETE /channels/N/messages/N", [_, id]) => record
            .remove(id)
            .then_some(Value::Null)
            .ok_or(UNKNOWN_MESSAGE),
        ("POST /channels/N/messages/N/threads", [_, id]) if discord.channels.contains_key(*id) => {
            Err((400, 160_004))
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
        _ => Err((404, 0)),
    }
}

/// Newest first.
fn page(discord: &Discord, channel: &str, query: &Value) -> Value {
    let number = |value: &Value| value.as_str()?.parse::<u64>().ok();
    let (after, limit) = (
        number(&query["after"]),
        number(&query["limit"]).unwrap_or(50).min(100) as usize,
    );
    let mut found: Vec<_> = discord
        .history
        .iter()
        .filter(|it| it["channel_id"] == channel && number(&it["id"]) > after)
        .collect();
    found.truncate(if after.is_some() { limit } else { usize::MAX });
    found.into_iter().rev().take(limit).cloned().collect()
}

fn create(discord: &mut Discord, record: &Record, call: Call) -> Result<Value, Refusal> {
    let (channel, nonce) = (
        call.ids.concat(),
        text(&call.parameters["nonce"]).unwrap_or_default(),
    );
    if let Some(first) = discord
        .by_nonce
        .get(&nonce)
        .filter(|_| call.parameters["enforce_nonce"] == true)
    {
        return Ok(first.clone());
    }
    let posted = Some(posted("", &channel, call.parameters, call.file)?)
        .filter(|_| nonce.len() <= MAX_NONCE)
        .ok_or(INVALID_FORM)?;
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
        .map(|it| text(&it["label"]).zip(text(&it["custom_id"])))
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
