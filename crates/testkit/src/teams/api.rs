//! The connector service, and the places that hold files.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::identity::ACCESS_TOKEN;
use super::{FakeTeams, Shared, member};
use crate::server::{bearer, change, items, status, text};
use crate::{Fault, Posted};

pub(super) const THREAD: &str = ";messageid=";
const MAX_UTF16_BYTES: usize = 100_000;

pub(super) async fn call(
    State(shared): State<Arc<Shared>>,
    Path((region, conversation, path)): Path<(String, String, String)>,
    verb: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let activity: Value = serde_json::from_slice(&body).unwrap_or_default();
    let segments: Vec<_> = path.split('/').collect();
    let method = match (verb.as_str(), segments.as_slice()) {
        ("POST", ["activities"]) if activity["type"] == "typing" => "typing",
        ("POST", ["activities"]) => "send",
        ("PUT", ["activities", _]) => "update",
        ("DELETE", ["activities", _]) => "delete",
        ("PUT", ["activities", _, "reactions", _]) => "react",
        ("GET", ["members", _]) => "member",
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    let answer = async {
        if bearer(&headers) != ACCESS_TOKEN {
            return error(401, "BotNotRegistered");
        }
        let id = segments
            .get(1)
            .map_or_else(|| shared.next_id(), |id| (*id).to_owned());
        let posted = shared.read(&id, &conversation, &activity);
        if posted.text.encode_utf16().count() * 2 > MAX_UTF16_BYTES {
            return error(413, "MessageSizeTooBig");
        }
        let done = Json(json!({ "id": id }));
        match method {
            "typing" => StatusCode::ACCEPTED.into_response(),
            "send" => {
                shared.record.post(posted);
                (StatusCode::CREATED, done).into_response()
            }
            "update" if shared.record.edit(posted) => done.into_response(),
            "delete" if shared.record.remove(&id) => StatusCode::OK.into_response(),
            "react" => {
                shared.record.react(id, segments[3].to_owned());
                StatusCode::OK.into_response()
            }
            "member" => find_member(&id),
            _ => error(404, "ActivityNotFoundInConversation"),
        }
    };
    let parameters = json!({ "region": region, "conversation": conversation, "path": path, "activity": activity });
    shared
        .record
        .serve(method, &parameters, refusal, answer)
        .await
}

fn find_member(id: &str) -> Response {
    let is_it = |person: &u8| id == format!("29:{person}") || id == FakeTeams::object_id(*person);
    match (0..=u8::MAX).find(is_it) {
        Some(person) => Json(member(person)).into_response(),
        None => error(404, "MemberNotFoundInConversation"),
    }
}

impl Shared {
    fn read(&self, id: &str, conversation: &str, activity: &Value) -> Posted {
        let (chat_id, thread_id) = match conversation.split_once(THREAD) {
            Some((chat_id, thread_id)) => (chat_id, Some(thread_id.to_owned())),
            None => (conversation, None),
        };
        let attachment = &activity["attachments"][0];
        let card = &attachment["content"];
        let places = [
            &activity["text"],
            &card["body"][0]["text"],
            &card["body"][0]["inlines"][0]["text"],
            &card["description"],
        ];
        let mut words = places.into_iter().find_map(text).unwrap_or_default();
        if activity["textFormat"] == "markdown" {
            words = words.replace("&lt;", "<").replace("&amp;", "&");
        }
        let button = |action: &Value| Some((text(&action["title"])?, action["data"].to_string()));
        Posted {
            id: id.to_owned(),
            chat_id: chat_id.to_owned(),
            thread_id,
            text: words,
            buttons: items(&card["actions"]).filter_map(button).collect(),
            file: text(&attachment["name"]).zip(self.content_of(attachment)),
            request: activity.clone(),
        }
    }

    /// The content of an inline picture, or of a file that the bot has uploaded.
    fn content_of(&self, attachment: &Value) -> Option<Vec<u8>> {
        match attachment["contentUrl"].as_str()?.split_once(";base64,") {
            Some((_, encoded)) => BASE64_STANDARD.decode(encoded).ok(),
            None => {
                let id = attachment["content"]["uniqueId"].as_str()?;
                self.state.borrow().uploads.get(id).cloned()
            }
        }
    }
}

pub(super) async fn download(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Vec<u8>, StatusCode> {
    if bearer(&headers) != ACCESS_TOKEN {
        return Err(StatusCode::UNAUTHORIZED);
    }
    shared.record.download(&name).ok_or(StatusCode::NOT_FOUND)
}

pub(super) async fn upload(
    State(shared): State<Arc<Shared>>,
    Path(id): Path<String>,
    body: Bytes,
) -> Response {
    let answer = async {
        change(&shared.state, |state| {
            state.uploads.insert(id, body.to_vec())
        });
        StatusCode::CREATED.into_response()
    };
    shared
        .record
        .serve("upload", &Value::Null, refusal, answer)
        .await
}

fn error(http_status: u16, code: &str) -> Response {
    let error = json!({ "code": code, "message": "Refused" });
    (status(http_status), Json(json!({ "error": error }))).into_response()
}

pub(super) fn refusal(fault: Fault) -> Response {
    match fault {
        Fault::Refuse(http_status, code) => error(http_status, &code),
        Fault::RetryAfter(seconds) => (
            [("retry-after", seconds.to_string())],
            error(429, "Throttled"),
        )
            .into_response(),
        _ => panic!("Teams has no such fault"),
    }
}
