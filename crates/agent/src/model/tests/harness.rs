//! A server that gives scripted responses, and a gateway that only takes notes.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::stream;
use lanegate_core::host::{DraftHost, EndStep, Meter, TurnHost};
use lanegate_core::{
    Agent, AgentError, Answer, ApiCall, Attachment, ChatType, Detail, Entry, Inbound, InboxId,
    MessageContext, MessageEvent, Place, Platform, Role, SessionId, SessionKey, SessionSource,
    ToolCall, ToolResult, ToolSpec, Turn, TurnHook, async_trait,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{BackendSettings, Model, ModelSettings, Provider, Toolbox};

pub(super) const KEY: &str = "test-key";
/// The start of a PNG file.
pub(super) const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

#[derive(Clone)]
pub(super) struct Received {
    pub(super) uri: String,
    pub(super) headers: HeaderMap,
    pub(super) body: Value,
}

type Responder = Box<dyn Fn(&Value) -> Response + Send>;

#[derive(Default)]
struct Server {
    scripted: VecDeque<Response>,
    otherwise: Option<Responder>,
    received: Vec<Received>,
}

/// A model agent, connected to a scripted server on loopback.
pub(super) struct Harness {
    pub(super) model: Model,
    pub(super) host: Arc<Host>,
    pub(super) history: Vec<Entry>,
    pub(super) is_streamed: bool,
    attachments: Vec<Attachment>,
    server: Arc<Mutex<Server>>,
    folder: tempfile::TempDir,
}

impl Harness {
    pub(super) async fn new(provider: Provider) -> Self {
        Self::with(provider, |_| {}).await
    }

    pub(super) async fn with(provider: Provider, change: impl FnOnce(&mut ModelSettings)) -> Self {
        let server = Arc::<Mutex<Server>>::default();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
        let router = Router::new()
            .fallback(respond)
            .layer(DefaultBodyLimit::disable())
            .with_state(server.clone());
        tokio::spawn(axum::serve(listener, router).into_future());

        let primary = BackendSettings {
            provider,
            api: None,
            base_url: base_url.parse().unwrap(),
            model: "some-model-max".to_owned(),
            api_key: Some(KEY.to_owned()),
            max_tokens: None,
            extra_body: Default::default(),
            request_timeout: Duration::from_secs(120),
            media: provider.default_media().to_vec(),
        };
        let mut settings = ModelSettings {
            primary,
            fallbacks: Vec::new(),
            system_prompt: "Be kind.".to_owned(),
            max_steps: 10,
            toolbox: Toolbox::default(),
            secrets: Default::default(),
        };
        change(&mut settings);
        Self {
            model: Model::new(settings),
            host: Arc::default(),
            history: Vec::new(),
            is_streamed: true,
            attachments: Vec::new(),
            server,
            folder: tempfile::tempdir().unwrap(),
        }
    }

    pub(super) fn script(&self, responses: impl IntoIterator<Item = Response>) {
        self.server.lock().scripted.extend(responses);
    }

    /// Answers the requests for which nothing is scripted.
    pub(super) fn serve(&self, responder: impl Fn(&Value) -> Response + Send + 'static) {
        self.server.lock().otherwise = Some(Box::new(responder));
    }

    /// Adds a file to the next message.
    pub(super) fn attach(&mut self, name: &str, media_type: &str, bytes: &[u8]) {
        let path = self.folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        let attachment = Attachment::new("file")
            .with_name(name)
            .with_media_type(media_type);
        self.attachments
            .push(attachment.stored_at(path, bytes.len()));
    }

    /// Runs a turn, and adds it to the history if it is answered.
    pub(super) async fn ask(&mut self, text: &str) -> Result<Answer, AgentError> {
        let source = SessionSource::new(Platform::TELEGRAM, ChatType::Dm, "1");
        let inbound = Inbound::new(source, "1", text);
        let message = MessageEvent::new(
            InboxId::new(1),
            SessionKey::new("key"),
            inbound,
            true,
            false,
        );
        let message = message.with_attachments(std::mem::take(&mut self.attachments));
        let mut prompt = self.host.user_entry(text);
        let draft = self.is_streamed.then(|| self.host.clone() as _);
        let session_id = SessionId::new("session");
        let turn = Turn::new(
            message.clone(),
            session_id,
            prompt.clone(),
            self.history.clone(),
            self.host.clone(),
            draft,
        );
        let result = self.model.respond(turn).await;
        let journal = std::mem::take(&mut self.host.notes.lock().journal);
        let answer = result?;
        let mut files: Vec<_> = message.all_attachments().collect();
        files.retain(|_| !answer.has_files_unread());
        prompt.set_memory(Some(self.model.memory_of(&files, &journal)));
        self.history
            .extend([prompt, Entry::new(Role::Assistant, answer.reply().text())]);
        Ok(answer)
    }

    pub(super) async fn answer(&mut self, text: &str) -> String {
        self.ask(text).await.unwrap().reply().text().to_owned()
    }

    pub(super) fn received(&self) -> Vec<Received> {
        self.server.lock().received.clone()
    }

    pub(super) fn bodies(&self) -> Vec<Value> {
        self.received()
            .into_iter()
            .map(|request| request.body)
            .collect()
    }

    /// The latest answer's tokens: input, output, read from the cache and written to the cache.
    pub(super) fn tokens(&self) -> [u64; 4] {
        let notes = self.host.notes.lock();
        let reply = notes.api_calls.last().unwrap().reply.as_ref().unwrap();
        [
            reply.usage.input_tokens(),
            reply.usage.output_tokens(),
            reply.cache_read_tokens,
            reply.cache_write_tokens,
        ]
    }
}

async fn respond(
    State(server): State<Arc<Mutex<Server>>>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    record(uri.path(), &body);
    let mut server = server.lock();
    let response = server
        .scripted
        .pop_front()
        .or_else(|| Some(server.otherwise.as_ref()?(&body)));
    server.received.push(Received {
        uri: uri.to_string(),
        headers,
        body,
    });
    response.unwrap_or_else(|| error(418, json!({ "error": "no response is scripted" })))
}

/// Appends the request to the log that `tests/model_requests.py` checks against the SDKs.
fn record(path: &str, body: &Value) {
    if let Some(log) = std::env::var_os("LANEGATE_MODEL_REQUESTS") {
        let mut file = std::fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(log)
            .unwrap();
        file.write_all(format!("{}\n", json!({ "path": path, "body": body })).as_bytes())
            .unwrap();
    }
}

/// An answer that is not streamed.
pub(super) fn whole(body: Value) -> Response {
    Json(body).into_response()
}

pub(super) fn error(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

/// An error in OpenAI's form.
pub(super) fn refusal(status: u16, message: &str) -> Response {
    error(
        status,
        json!({ "error": { "message": message, "type": "invalid_request_error" } }),
    )
}

/// Sends `text` three bytes at a time, so that lines and characters are cut everywhere.
pub(super) fn trickle(text: &str) -> Response {
    let pieces: Vec<_> = text
        .as_bytes()
        .chunks(3)
        .map(|piece| Ok::<_, Infallible>(piece.to_vec()))
        .collect();
    (
        [("content-type", "text/event-stream")],
        Body::from_stream(stream::iter(pieces)),
    )
        .into_response()
}

/// A stream of server-sent events.
pub(super) fn events(events: &[Value]) -> Response {
    let lines = events.iter().map(|event| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\r\n\r\n"),
    });
    trickle(&lines.collect::<String>())
}

/// A chat completion with this text.
pub(super) fn says(text: &str) -> Response {
    whole(json!({
        "choices": [{
            "message": { "role": "assistant", "content": text },
            "finish_reason": "stop",
        }],
    }))
}

/// Offers the tool `weather`, which answers `sunny in` and its `city`, as often as `times` says.
#[derive(Default)]
pub(super) struct Host {
    pub(super) notes: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Notes {
    pub(super) api_calls: Vec<ApiCall>,
    /// The arguments of each tool call that ran.
    pub(super) ran: Vec<Value>,
    pub(super) lead_ins: Vec<String>,
    /// Everything that was ever written into the draft.
    pub(super) drafted: String,
    /// Whether the gateway would park a turn whose model is down.
    pub(super) parks: bool,
    journal: Vec<Value>,
    minutes: u32,
}

impl DraftHost for Host {
    fn push(&self, text: &str) {
        self.notes.lock().drafted.push_str(text);
    }

    fn clear(&self) {}
}

impl Meter for Host {
    fn api_ended(&self, call: &ApiCall) {
        self.notes.lock().api_calls.push(call.clone());
    }
}

#[async_trait]
impl TurnHost for Host {
    fn plugin_tools(&self) -> Vec<ToolSpec> {
        let properties = json!({ "city": { "type": "string" }, "times": { "type": "integer" } });
        vec![ToolSpec::new(
            "weather",
            "Looks up the weather.",
            json!({ "type": "object", "properties": properties }),
        )]
    }

    async fn run_plugin_tool(&self, call: &ToolCall) -> Result<String, String> {
        self.notes.lock().ran.push(call.args.clone());
        let times = call.args["times"].as_u64().unwrap_or(1) as usize;
        Ok(format!("sunny in {}", call.arg("city").unwrap_or("town")).repeat(times))
    }

    fn outlasts_outage(&self) -> bool {
        self.notes.lock().parks
    }

    fn add_step(&self, step: Value) {
        self.notes.lock().journal.push(step);
    }

    async fn add_result(&self, step: Value) -> Result<(), AgentError> {
        self.add_step(step);
        Ok(())
    }

    fn lead_in(&self, words: &str) {
        self.notes.lock().lead_ins.push(words.to_owned());
    }

    /// Each message comes a minute after the last.
    fn user_entry(&self, text: &str) -> Entry {
        let mut notes = self.notes.lock();
        notes.minutes += 1;
        let context = MessageContext {
            time: format!("Monday 2030-01-07 09:{:02} +00:00", notes.minutes),
            place: Place {
                platform: "telegram".to_owned(),
                chat_type: "group".to_owned(),
                ..Place::default()
            },
            sender: Some("A \"quoted\" name".to_owned()),
            handle: Some("not_for_the_model".to_owned()),
        };
        Entry::new(Role::User, text).with_context(Some(context))
    }

    async fn tool_result(&self, ended: ToolResult) -> String {
        ended.result
    }

    async fn summarize_history(&self, _: usize) -> Option<Vec<Entry>> {
        None
    }

    async fn mark_side_effects(&self) -> Result<(), AgentError> {
        Ok(())
    }

    async fn clear_tool(&self, _: &mut ToolCall, _: bool) -> Result<(), String> {
        Ok(())
    }

    async fn transform(&self, _: TurnHook, _: Detail, original: String) -> String {
        original
    }

    fn step(&self, _: &str, _: &str) -> EndStep {
        Box::new(|_, _| {})
    }

    fn take_steered(&self) -> Vec<String> {
        Vec::new()
    }

    fn observe(&self, _: TurnHook, _: Detail) {}

    fn tool_reported(&self, _: &ToolResult) {}

    async fn ask(&self, _: &str, _: &[String]) -> Result<String, String> {
        unreachable!("`clarify` is not offered")
    }

    fn for_subagent(&self) -> (Arc<dyn TurnHost>, SessionId) {
        unreachable!("`delegate_task` is not offered")
    }

    async fn brief_subagent(&self, _: &str) -> Result<Vec<String>, String> {
        unreachable!("`delegate_task` is not offered")
    }

    async fn review_subagent(&self, _: &str, _: u32) -> Option<String> {
        unreachable!("`delegate_task` is not offered")
    }

    async fn recall(&self) -> Option<String> {
        unreachable!("only an external agent keeps a value")
    }

    async fn remember(&self, _: &str) {
        unreachable!("only an external agent keeps a value")
    }
}
