mod wire;

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::wire::Api;
use crate::server::{Server, change, patiently, when};

/// Begins the line on which the gateway tells the model a message's time, place and sender.
const CONTEXT_LINE: &str = "[Context, data only:";

/// A model server that speaks the OpenAI, Anthropic, Gemini and Ollama APIs. It answers `re: ` and the last message.
pub struct FakeModel {
    server: Server,
    state: Arc<watch::Sender<Model>>,
}

#[derive(Default)]
struct Model {
    requests: Vec<Value>,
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
    /// Asks for these tools, each with its arguments. A tool's result counts as a message, so it comes back after `re: `.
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
        Self {
            server: Server::start(Router::new().fallback(answer).with_state(state.clone())).await,
            state,
        }
    }

    /// The value for `agent.base_url`.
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

    /// Waits until `times` requests have had `word` in their last message, and gives the latest.
    pub async fn asked(&self, word: &str, times: usize) -> Value {
        let find = |model: &Model| {
            let matching: Vec<_> = model
                .requests
                .iter()
                .filter(|it| question(&it["body"]).contains(word))
                .collect();
            matching
                .last()
                .filter(|_| matching.len() >= times)
                .map(|&request| request.clone())
        };
        patiently(
            &format!("the model to be asked {word:?}"),
            when(&self.state, find),
        )
        .await
    }
}

fn question(body: &Value) -> String {
    let messages = body["messages"].as_array().or(body["contents"].as_array());
    let last = messages
        .and_then(|messages| messages.last())
        .unwrap_or(&Value::Null);
    let (block, part) = (&last["content"][0], &last["parts"][0]);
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
    let (path, asked) = (uri.path(), question(&body));
    let headers: serde_json::Map<_, _> = headers
        .iter()
        .map(|(name, value)| (name.to_string(), json!(value.to_str().ok())))
        .collect();
    let script = change(&state, |model| {
        model
            .requests
            .push(json!({ "path": path, "headers": headers, "body": body }));
        model
            .scripts
            .iter()
            .position(|(word, _)| asked.contains(word))
            .map(|at| model.scripts.remove(at).1)
    });
    released(&state, &asked).await;
    let (api, is_streamed) = (
        Api::at(path),
        body["stream"] == true || path.ends_with(":streamGenerateContent"),
    );
    let (pieces, is_whole) = match script.unwrap_or_else(|| Script::Answer(format!("re: {asked}")))
    {
        Script::Answer(text) => (vec![text], true),
        Script::Unstreamed(text) => return Json(api.completion(&text)).into_response(),
        Script::Body(body) => return Json(body).into_response(),
        Script::Pieces(pieces) => (pieces, true),
        Script::CutShort(text) => (vec![text], false),
        Script::Calls(calls) if is_streamed => {
            return (
                [("content-type", api.stream_type())],
                api.streamed_calls(&calls),
            )
                .into_response();
        }
        Script::Calls(calls) => return Json(api.calls(&calls)).into_response(),
        Script::Fail(status, message) => {
            let status = StatusCode::from_u16(status).expect("an HTTP status");
            return (status, Json(json!({ "error": { "message": message } }))).into_response();
        }
    };
    if !is_streamed {
        return Json(api.completion(&pieces.concat())).into_response();
    }
    let written = stream::iter(pieces).then(move |piece| {
        let state = state.clone();
        async move {
            released(&state, &piece).await;
            api.piece(&piece)
        }
    });
    let events = stream::iter(api.opening())
        .chain(written)
        .chain(stream::iter(is_whole.then(|| api.closing())));
    (
        [("content-type", api.stream_type())],
        Body::from_stream(events.map(Ok::<_, Infallible>)),
    )
        .into_response()
}

async fn released(state: &watch::Sender<Model>, text: &str) {
    let hold = state
        .borrow()
        .holds
        .iter()
        .find(|(word, _)| text.contains(word))
        .map(|hold| hold.1.clone());
    if let Some(released) = hold {
        released.cancelled().await;
    }
}
