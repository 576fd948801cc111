//! The stand-in's `/audio/transcriptions`, with OpenAI's rules for a request.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Multipart, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{FakeModel, Model, Script};
use crate::server::{change, status};

pub(super) const MAX_BYTES: usize = 25 << 20;
const EXTENSIONS: [&str; 9] = [
    "flac", "m4a", "mp3", "mp4", "mpeg", "mpga", "ogg", "wav", "webm",
];
/// Comes before the words in a voice note.
const MARKER: &str = "words:";

impl FakeModel {
    /// A file that begins like Ogg Opus, and in which this server hears `words`. A
    /// [script](Self::script) for one of the words applies to its transcription, if it is an
    /// [`Answer`](Script::Answer), a [`Body`](Script::Body) or a [`Fail`](Script::Fail).
    pub fn voice_note(words: &str) -> Vec<u8> {
        let header = [&b"OggS"[..], &[0; 24], b"OpusHead"].concat();
        [&header, MARKER.as_bytes(), words.as_bytes()].concat()
    }

    /// Each request for a transcription so far, as an object with its `authorization` header and
    /// its form's fields. `file` is the file's name.
    pub fn transcriptions(&self) -> Vec<Value> {
        self.state.borrow().transcriptions.clone()
    }
}

pub(super) async fn answer(
    State(state): State<Arc<watch::Sender<Model>>>,
    headers: HeaderMap,
    mut form: Multipart,
) -> Response {
    let authorization = headers.get("authorization");
    let mut request = json!({ "authorization": authorization.and_then(|key| key.to_str().ok()) });
    let mut words = String::new();
    while let Ok(Some(field)) = form.next_field().await {
        let name = field.name().unwrap_or_default().to_owned();
        let file_name = field.file_name().map(str::to_owned);
        let Ok(bytes) = field.bytes().await else {
            return refusal(413, "Maximum content size limit exceeded");
        };
        let text = String::from_utf8_lossy(&bytes);
        if name == "file" {
            let (_, heard) = text.split_once(MARKER).unwrap_or_default();
            words = heard.to_owned();
            request["file"] = json!(file_name);
        } else {
            request[name] = json!(text);
        }
    }
    change(&state, |model| model.transcriptions.push(request.clone()));

    if !request["model"].is_string() {
        return refusal(400, "you must provide a model parameter");
    }
    let file_name = request["file"].as_str().unwrap_or_default();
    let (_, extension) = file_name.rsplit_once('.').unwrap_or_default();
    if !EXTENSIONS.contains(&extension) {
        return refusal(400, &format!("Unsupported file format {extension}"));
    }
    let text = match change(&state, |model| model.take_script(&words)) {
        Some(Script::Fail(code, message)) => return refusal(code, &message),
        Some(Script::Body(body)) => return Json(body).into_response(),
        Some(Script::Answer(text)) => text,
        _ => words,
    };
    let usage =
        json!({ "type": "tokens", "input_tokens": 14, "output_tokens": 4, "total_tokens": 18 });
    Json(json!({ "text": text, "usage": usage })).into_response()
}

fn refusal(code: u16, message: &str) -> Response {
    let error = json!({ "error": { "message": message } });
    (status(code), Json(error)).into_response()
}
