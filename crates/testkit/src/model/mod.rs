//! A stand-in for the servers of language models.

mod transcription;
mod wire;

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::wire::Api;
use crate::server::{Server, change, patiently, status, when};

/// Begins the line on which the gateway tells the model a message's time, place and sender.
const CONTEXT_LINE: &str = "[Context, data only:";

/// A model server that speaks the OpenAI, Anthropic, Gemini and Ollama APIs. By default it answers
/// with `re: ` and the last message. It also transcribes [voice notes](Self::voice_note).
pub struct FakeModel {
    server: Server,
    state: Arc<watch::Sender<Model>>,
}

#[derive(Default)]
struct Model {
    requests: Vec<Value>,
    transcriptions: Vec<Value>,
    scripts: Vec<(String, Script)>,
    holds: Vec<(String, CancellationToken)>,
}

/// What the model does instead of its usual answer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Script {
    /// Answers with this text.
    Answer(String),
    /// Streams these pieces. A [hold](FakeModel::hold) on a word of one delays that piece.
    Pieces(Vec<String>),
    /// Streams this text, and then ends without the API's last event.
    CutShort(String),
    /// Answers with this text in one piece of JSON, even if a stream was asked for.
    Unstreamed(String),
    /// Fails with this HTTP status and message.
    Fail(u16, String),
    /// Asks for these tools, each with its arguments. A tool's result counts as a message, so the
    /// next answer is `re: ` and that result.
    Calls(Vec<(String, Value)>),
    /// Answers with exactly this JSON, which should be an unstreamed response of the provider.
    Body(Value),
}

impl Script {
    /// Asks for one tool.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::Calls(vec![(tool.to_owned(), arguments)])
    }
}

/// Keeps requests waiting until it is dropped.
#[must_use]
pub struct Hold {
    _release: DropGuard,
}

impl FakeModel {
    /// Starts it on a free loopback port.
    pub async fn start() -> Self {
        let state = Arc::<watch::Sender<Model>>::default();
        let transcribe =
            post(transcription::answer).layer(DefaultBodyLimit::max(transcription::MAX_BYTES));
        let router = Router::new()
            .route("/v1/audio/transcriptions", transcribe)
            .fallback(answer)
            .with_state(state.clone());
        Self {
            server: Server::start(router).await,
            state,
        }
    }

    /// The value for `agent.base_url`, and for `agent.transcription.base_url`.
    pub fn url(&self) -> String {
        format!("{}/v1", self.server.url)
    }

    /// Follows `script` once, for the next request whose last message contains `word`.
    pub fn script(&self, word: &str, script: Script) {
        change(&self.state, |model| {
            model.scripts.push((word.to_owned(), script))
        });
    }

    /// Delays the requests whose last message contains `word`.
    pub fn hold(&self, word: &str) -> Hold {
        let released = CancellationToken::new();
        change(&self.state, |model| {
            model.holds.push((word.to_owned(), released.clone()))
        });
        Hold {
            _release: released.drop_guard(),
        }
    }

    /// Each request so far, as an object with its `path`, `headers` and `body`.
    pub fn requests(&self) -> Vec<Value> {
        self.state.borrow().requests.clone()
    }

    /// The last message of each request so far, without its line of context.
    pub fn questions(&self) -> Vec<String> {
        self.state
            .borrow()
            .requests
            .iter()
            .map(|request| question(&request["body"]))
            .collect()
    }

    /// Waits until `times` requests have had `word` in their last message, and returns the latest.
    pub async fn asked(&self, word: &str, times: usize) -> Value {
        let find = |model: &Model| {
            let matching: Vec<_> = model
                .requests
                .iter()
                .filter(|request| question(&request["body"]).contains(word))
                .collect();
            if matching.len() < times {
                return None;
            }
            matching.last().copied().cloned()
        };
        let what = format!("the model to be asked {word:?}");
        patiently(&what, when(&self.state, find)).await
    }
}

impl Model {
    /// Removes and returns the first script that is meant for this question.
    fn take_script(&mut self, question: &str) -> Option<Script> {
        let index = self
            .scripts
            .iter()
            .position(|(word, _)| question.contains(word))?;
        let (_, script) = self.scripts.remove(index);
        Some(script)
    }
}

/// The text of a request's last message in any provider's format, without its line of context.
fn question(body: &Value) -> String {
    let messages = body["messages"].as_array().or(body["contents"].as_array());
    let last = messages
        .and_then(|messages| messages.last())
        .unwrap_or(&Value::Null);
    let block = &last["content"][0];
    let part = &last["parts"][0];
    let text = [
        &last["content"],
        &block["text"],
        &block["content"],
        &part["text"],
        &part["functionResponse"]["response"]["output"],
    ]
    .into_iter()
    .find_map(Value::as_str);
    let lines = text.unwrap_or_default().split_inclusive('\n');
    lines
        .filter(|line| !line.starts_with(CONTEXT_LINE))
        .collect()
}

async fn answer(
    State(state): State<Arc<watch::Sender<Model>>>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let path = uri.path();
    let question = question(&body);
    let headers: serde_json::Map<_, _> = headers
        .iter()
        .map(|(name, value)| (name.to_string(), json!(value.to_str().ok())))
        .collect();
    let request = json!({ "path": path, "headers": headers, "body": body });
    let script = change(&state, |model| {
        model.requests.push(request);
        model.take_script(&question)
    });
    wait_while_held(&state, &question).await;

    let api = Api::at(path);
    let is_streamed = body["stream"] == true || path.ends_with(":streamGenerateContent");
    let whole = |text: &str| Json(api.completion(text)).into_response();
    match script.unwrap_or_else(|| Script::Answer(format!("re: {question}"))) {
        Script::Answer(text) if is_streamed => {
            stream_text(state, api, vec![text], Some(api.closing()))
        }
        Script::Pieces(pieces) if is_streamed => {
            stream_text(state, api, pieces, Some(api.closing()))
        }
        Script::CutShort(text) if is_streamed => stream_text(state, api, vec![text], None),
        Script::Calls(calls) if is_streamed => {
            stream_response(api, api.streamed_calls(&calls).into())
        }
        Script::Answer(text) | Script::CutShort(text) | Script::Unstreamed(text) => whole(&text),
        Script::Pieces(pieces) => whole(&pieces.concat()),
        Script::Calls(calls) => Json(api.calls(&calls)).into_response(),
        Script::Body(body) => Json(body).into_response(),
        Script::Fail(code, message) => {
            let error = json!({ "error": { "message": message } });
            (status(code), Json(error)).into_response()
        }
    }
}

/// Streams each piece as soon as no hold delays it, and then the closing events, if there are any.
fn stream_text(
    state: Arc<watch::Sender<Model>>,
    api: Api,
    pieces: Vec<String>,
    closing: Option<String>,
) -> Response {
    let pieces = stream::iter(pieces).then(move |piece| {
        let state = state.clone();
        async move {
            wait_while_held(&state, &piece).await;
            api.piece(&piece)
        }
    });
    let events = stream::iter(api.opening())
        .chain(pieces)
        .chain(stream::iter(closing));
    stream_response(api, Body::from_stream(events.map(Ok::<_, Infallible>)))
}

fn stream_response(api: Api, body: Body) -> Response {
    ([("content-type", api.stream_type())], body).into_response()
}

async fn wait_while_held(state: &watch::Sender<Model>, text: &str) {
    let hold = state
        .borrow()
        .holds
        .iter()
        .find(|(word, _)| text.contains(word))
        .map(|(_, released)| released.clone());
    if let Some(released) = hold {
        released.cancelled().await;
    }
}
