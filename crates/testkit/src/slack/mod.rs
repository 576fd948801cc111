mod api;
mod stand_in;

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use axum::Router;
use axum::extract::{State, WebSocketUpgrade};
use axum::response::Response;
use axum::routing::{any, get, post};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::server::{Server, change, now, overlaid, patiently, when};
use crate::socket::{Line, converse};
use crate::{Cut, Posted, Record};

/// Slack's Web API and Socket Mode, for one app in the workspace `T1`. It sends each new socket the envelopes that
/// have not been acknowledged, and tells the bot of its own messages. Channels whose ids begin with `D` are DMs.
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
    counter: u32,
    line: Option<Line>,
    sockets: usize,
    unacknowledged: Vec<Value>,
    last_said: Value,
    deleted_threads: Vec<String>,
    uploads: HashMap<String, Vec<u8>>,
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
            .route("/api/{method}", any(api::call));
        let server = Server::start(routes.with_state(shared.clone())).await;
        let socket_url = format!(
            "{}/link?ticket=CANARY-ticket",
            server.url.replace("http", "ws")
        );
        change(&shared.state, |slack| {
            (slack.url, slack.socket_url) = (server.url.clone(), socket_url)
        });
        Self { server, shared }
    }

    /// The value for `slack.api_url`.
    pub fn url(&self) -> String {
        format!("{}/api", self.server.url)
    }

    /// `user` writes. A mention outside a DM comes as two events. Gives the `message` event.
    pub fn say(&self, user: &str, channel: &str, thread: Option<&str>, text: &str) -> Value {
        self.say_with(user, channel, text, json!({ "thread_ts": thread }))
    }

    /// Like [`say`](Self::say), with `fields` laid over the event. A null removes a field.
    pub fn say_with(&self, user: &str, channel: &str, text: &str, fields: Value) -> Value {
        let event = json!({ "type": "message", "user": user, "channel": channel, "text": text, "ts": self.next_ts() });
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
        json!({ "name": name, "mimetype": media_type, "size": content.len(), "url_private_download": url })
    }

    /// `user` gives a slash command, such as `/new`.
    pub fn command(&self, user: &str, channel: &str, command: &str, text: &str) {
        let payload = json!({
            "team_id": "T1", "user_id": user, "channel_id": channel, "command": command, "text": text, "trigger_id": self.next_ts(),
        });
        self.deliver("slash_commands", payload);
    }

    /// `user` presses the button with this label.
    pub fn press(&self, user: &str, under: &Posted, label: &str) {
        let payload = json!({
            "type": "block_actions", "team": { "id": "T1" }, "user": { "id": user }, "channel": { "id": under.chat_id },
            "message": { "ts": under.id, "thread_ts": under.thread_id },
            "actions": [{ "action_ts": self.next_ts(), "value": under.token_of(label).expect("such a button") }],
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
        self.with_state(|slack| slack.line.iter().for_each(|line| line.send(text)));
    }

    /// Ends the newest socket.
    pub fn cut(&self, how: Cut) {
        self.with_state(|slack| slack.line.take())
            .into_iter()
            .for_each(|line| line.cut(how));
    }

    /// Gives the bot another address for its socket.
    pub fn announce_socket(&self, url: &str) {
        self.with_state(|slack| slack.socket_url = url.to_owned());
    }

    /// Waits until the bot has opened this many sockets.
    pub async fn opened(&self, sockets: usize) {
        patiently(
            "a socket",
            when(&self.shared.state, |it| {
                (it.sockets >= sockets).then_some(())
            }),
        )
        .await;
    }

    /// How many envelopes the bot has not acknowledged.
    pub fn unacknowledged(&self) -> usize {
        self.shared.state.borrow().unacknowledged.len()
    }

    /// Waits until the bot has acknowledged every envelope.
    pub async fn all_acknowledged(&self) {
        patiently(
            "acknowledgements",
            when(&self.shared.state, |it| {
                it.unacknowledged.is_empty().then_some(())
            }),
        )
        .await;
    }

    fn with_state<T>(&self, edit: impl FnOnce(&mut Slack) -> T) -> T {
        change(&self.shared.state, edit)
    }
}

impl Slack {
    fn next_ts(&mut self) -> String {
        self.counter += 1;
        format!("{}.{:06}", now().as_secs(), self.counter)
    }

    fn push(&mut self, event: Value) {
        let payload = json!({ "type": "event_callback", "team_id": "T1", "event_id": format!("Ev{}", self.next_ts()), "event": event });
        self.deliver("events_api", payload);
    }

    fn deliver(&mut self, kind: &str, payload: Value) {
        let envelope = json!({ "type": kind, "envelope_id": self.next_ts(), "payload": payload });
        self.line.iter().for_each(|line| line.send(&envelope));
        self.unacknowledged.push(envelope);
    }

    fn hear(&mut self, line: &Line, frame: Option<Value>) {
        if let Some(frame) = frame {
            return self
                .unacknowledged
                .retain(|envelope| envelope["envelope_id"] != frame["envelope_id"]);
        }
        line.send(json!({ "type": "hello" }));
        self.unacknowledged
            .iter()
            .for_each(|envelope| line.send(envelope));
        (self.line, self.sockets) = (Some(line.clone()), self.sockets + 1);
    }
}

async fn upgrade(State(shared): State<Arc<Shared>>, request: WebSocketUpgrade) -> Response {
    request.on_upgrade(move |socket| {
        converse(socket, move |line, frame| {
            change(&shared.state, |it| it.hear(line, frame))
        })
    })
}
