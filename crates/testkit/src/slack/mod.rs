//! A stand-in for Slack.

mod api;
mod chat;
mod history;
mod stand_in;
mod workspace;

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use axum::Router;
use axum::extract::{State, WebSocketUpgrade};
use axum::response::Response;
use axum::routing::{any, get, post};
use serde_json::{Value, json};
use tokio::sync::watch;

use self::chat::Messages;
use self::workspace::Workspace;
use crate::server::{Server, change, now, overlaid, patiently, when};
use crate::socket::{self, Socket, SocketEvent};
use crate::{Cut, Posted, Record};

/// Slack's Web API and Socket Mode, for one app in the workspace `T1`.
///
/// Each new socket gets the envelopes that have not been acknowledged. The bot's own messages come
/// back to it as events. Channels whose ids begin with `D` are DMs.
///
/// It keeps a history, and enforces Slack's scopes, its limits on lengths and its rules for streams.
/// The text of a [`Posted`] is what people see, without escapes and zero-width spaces.
pub struct FakeSlack {
    server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    record: Record,
    state: watch::Sender<Slack>,
}

#[derive(Default)]
struct Slack {
    url: String,
    socket_url: String,
    /// The latest `ts`, in microseconds.
    clock: u128,
    /// The newest socket.
    socket: Option<Socket>,
    sockets_opened: usize,
    /// The sockets that have not ended, including those of other programs.
    connections: usize,
    unacknowledged: Vec<Value>,
    last_said: Value,
    deleted_threads: Vec<String>,
    uploads: HashMap<String, Vec<u8>>,
    /// Every message, as its event.
    history: Vec<Value>,
    messages: Messages,
    workspace: Workspace,
}

impl Deref for FakeSlack {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.shared.record
    }
}

impl FakeSlack {
    /// The value for `slack.bot_token`.
    pub const BOT_TOKEN: &str = "xoxb-CANARY-bot";
    /// The value for `slack.app_token`.
    pub const APP_TOKEN: &str = "xapp-CANARY-app";
    /// The bot's user id.
    pub const BOT: &str = "UBOT";

    /// Starts it on a free loopback port.
    pub async fn start() -> Self {
        let shared = Arc::new(Shared {
            record: Record::new("slack"),
            state: watch::Sender::default(),
        });
        let routes = Router::new()
            .route("/link", get(upgrade))
            .route("/files/{name}", get(api::download))
            .route("/upload/{id}", post(api::upload))
            .route("/respond/{id}", post(api::respond))
            .route("/api/{method}", any(api::call));
        let server = Server::start(routes.with_state(shared.clone())).await;
        let socket_url = format!(
            "{}/link?ticket=CANARY-ticket",
            server.url.replace("http", "ws")
        );
        change(&shared.state, |slack| {
            slack.url = server.url.clone();
            slack.socket_url = socket_url;
        });
        Self { server, shared }
    }

    /// The value for `slack.api_url`.
    pub fn url(&self) -> String {
        format!("{}/api", self.server.url)
    }

    /// Has `user` write a message, and returns its `message` event. A mention outside a DM also
    /// comes as an `app_mention` event.
    pub fn say(&self, user: &str, channel: &str, thread: Option<&str>, text: &str) -> Value {
        self.say_with(user, channel, text, json!({ "thread_ts": thread }))
    }

    /// Like [`say`](Self::say), with `fields` merged into the event. A null removes a field.
    pub fn say_with(&self, user: &str, channel: &str, text: &str, fields: Value) -> Value {
        let event = json!({
            "type": "message",
            "user": user,
            "channel": channel,
            "text": text,
            "ts": self.next_ts(),
        });
        let event = overlaid(event, fields);
        self.with_state(|slack| slack.last_said = event.clone());
        self.push(event.clone());
        if !channel.starts_with('D') && text.contains(&format!("<@{}>", Self::BOT)) {
            self.push(overlaid(event.clone(), json!({ "type": "app_mention" })));
        }
        event
    }

    /// A `ts` that is later than all before it.
    pub fn next_ts(&self) -> String {
        self.with_state(Slack::next_ts)
    }

    /// An item for a message's `files`.
    pub fn file(&self, name: &str, media_type: &str, content: &[u8]) -> Value {
        let url = format!("{}/files/{}", self.server.url, self.host(content));
        json!({
            "name": name,
            "mimetype": media_type,
            "size": content.len(),
            "url_private_download": url,
        })
    }

    /// Has `user` send a slash command, such as `/new`.
    pub fn command(&self, user: &str, channel: &str, command: &str, text: &str) {
        let id = format!("1.{}", self.next_ts());
        self.with_state(|slack| slack.messages.expect_responses(&id, channel));
        let payload = json!({
            "team_id": "T1",
            "user_id": user,
            "channel_id": channel,
            "command": command,
            "text": text,
            "trigger_id": id,
            "response_url": format!("{}/respond/{id}?CANARY-response", self.server.url),
        });
        self.deliver("slash_commands", payload);
    }

    /// Has `user` press the button with this label.
    pub fn press(&self, user: &str, under: &Posted, label: &str) {
        let button = under.token_of(label).expect("such a button");
        let payload = json!({
            "type": "block_actions",
            "team": { "id": "T1" },
            "user": { "id": user },
            "channel": { "id": under.chat_id },
            "message": { "ts": under.id, "thread_ts": under.thread_id },
            "actions": [{ "action_ts": self.next_ts(), "value": button }],
        });
        self.deliver("interactive", payload);
    }

    /// From now on, replies to this thread show in its channel.
    pub fn delete_thread(&self, ts: &str) {
        self.with_state(|slack| slack.deleted_threads.push(ts.to_owned()));
    }

    /// Delivers any event.
    pub fn push(&self, event: Value) {
        self.with_state(|slack| slack.push(event));
    }

    /// Delivers any payload, in an envelope of this type.
    pub fn deliver(&self, kind: &str, payload: Value) {
        self.with_state(|slack| slack.deliver(kind, payload));
    }

    /// Writes any text to the newest socket.
    pub fn send_frame(&self, text: &str) {
        self.with_state(|slack| slack.send(text));
    }

    /// Ends the newest socket.
    pub fn cut(&self, how: Cut) {
        if let Some(socket) = self.with_state(|slack| slack.socket.take()) {
            socket.cut(how);
        }
    }

    /// Gives the bot another address for its socket.
    pub fn announce_socket(&self, url: &str) {
        self.with_state(|slack| slack.socket_url = url.to_owned());
    }

    /// Waits until the bot has opened this many sockets.
    pub async fn opened(&self, sockets: usize) {
        let has_opened = |slack: &Slack| (slack.sockets_opened >= sockets).then_some(());
        patiently("a socket", when(&self.shared.state, has_opened)).await;
    }

    /// How many envelopes the bot has not acknowledged.
    pub fn unacknowledged(&self) -> usize {
        self.shared.state.borrow().unacknowledged.len()
    }

    /// Stops resending the envelopes that have not been acknowledged, as Slack does after about 5
    /// minutes. Their messages stay in the history.
    #[doc(hidden)]
    pub fn stop_resending(&self) {
        self.with_state(|slack| slack.unacknowledged.clear());
    }

    /// Counts another program's socket for the app from now on.
    #[doc(hidden)]
    pub fn add_foreign_socket(&self) {
        self.with_state(|slack| slack.connections += 1);
    }

    /// Ends every stream, as Slack does after about 5 minutes.
    #[doc(hidden)]
    pub fn expire_streams(&self) {
        self.with_state(|slack| slack.messages.expire_streams());
    }

    /// Waits until the bot has acknowledged every envelope.
    pub async fn all_acknowledged(&self) {
        let is_done = |slack: &Slack| slack.unacknowledged.is_empty().then_some(());
        patiently("acknowledgements", when(&self.shared.state, is_done)).await;
    }

    fn with_state<T>(&self, edit: impl FnOnce(&mut Slack) -> T) -> T {
        change(&self.shared.state, edit)
    }
}

impl Slack {
    fn next_ts(&mut self) -> String {
        self.clock = now().as_micros().max(self.clock + 1);
        format!("{}.{:06}", self.clock / 1_000_000, self.clock % 1_000_000)
    }

    fn push(&mut self, event: Value) {
        history::note(&mut self.history, &event);
        let payload = json!({
            "type": "event_callback",
            "team_id": "T1",
            "event_id": format!("Ev{}", self.next_ts()),
            "event": event,
        });
        self.deliver("events_api", payload);
    }

    fn deliver(&mut self, kind: &str, payload: Value) {
        let envelope = json!({ "type": kind, "envelope_id": self.next_ts(), "payload": payload });
        self.send(&envelope);
        self.unacknowledged.push(envelope);
    }

    fn send(&self, frame: impl ToString) {
        if let Some(socket) = &self.socket {
            socket.send(frame);
        }
    }

    fn handle(&mut self, socket: &Socket, event: SocketEvent) {
        match event {
            SocketEvent::Opened => {
                self.connections += 1;
                socket.send(json!({ "type": "hello", "num_connections": self.connections }));
                for envelope in &self.unacknowledged {
                    socket.send(envelope);
                }
                self.socket = Some(socket.clone());
                self.sockets_opened += 1;
            }
            SocketEvent::Frame(acknowledgement) => self
                .unacknowledged
                .retain(|envelope| envelope["envelope_id"] != acknowledgement["envelope_id"]),
        }
    }
}

async fn upgrade(State(shared): State<Arc<Shared>>, request: WebSocketUpgrade) -> Response {
    request.on_upgrade(move |stream| async move {
        socket::serve(stream, |socket, event| {
            change(&shared.state, |slack| slack.handle(socket, event));
        })
        .await;
        change(&shared.state, |slack| slack.connections -= 1);
    })
}
