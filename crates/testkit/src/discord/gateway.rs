//! The stand-in's side of Discord's gateway.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{State, WebSocketUpgrade};
use axum::response::Response;
use serde_json::{Value, json};

use super::{Discord, FakeDiscord, Shared, wire};
use crate::Cut;
use crate::server::change;
use crate::socket::{self, Socket, SocketEvent};

// Opcodes.
const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const INVALID_SESSION: u64 = 9;
const HELLO: u64 = 10;
const HEARTBEAT_ACK: u64 = 11;

// Close codes.
const AUTHENTICATION_FAILED: u16 = 4004;
const SESSION_TIMED_OUT: u16 = 4009;

const DEFAULT_HEARTBEAT: Duration = Duration::from_millis(41_250);

#[derive(Default)]
pub(super) struct Gateway {
    socket: Option<Socket>,
    /// The session's events, while there is a session.
    events: Option<Vec<Value>>,
    pub(super) heartbeat: Option<Duration>,
    pub(super) refusal: Option<Cut>,
    pub(super) identifies: usize,
    pub(super) resumes: usize,
    pub(super) sessions_today: usize,
}

impl Gateway {
    pub(super) fn send(&self, frame: impl ToString) {
        if let Some(socket) = &self.socket {
            socket.send(frame);
        }
    }

    pub(super) fn dispatch(&mut self, kind: &str, data: Value) {
        let Some(events) = &mut self.events else {
            return;
        };
        let frame = json!({ "op": DISPATCH, "s": events.len() + 1, "t": kind, "d": data });
        events.push(frame.clone());
        self.send(frame);
    }

    pub(super) fn cut(&mut self, how: Cut) {
        if matches!(how, Cut::Code(SESSION_TIMED_OUT)) {
            self.events = None;
        }
        if let Some(socket) = self.socket.take() {
            socket.cut(how);
        }
    }

    /// How to end a socket that identifies or resumes with `data`, if it is not accepted.
    fn refusal_for(&self, data: &Value) -> Option<Cut> {
        let token = data["token"].as_str().unwrap_or_default();
        if token.trim_start_matches("Bot ") != FakeDiscord::TOKEN {
            return Some(Cut::Code(AUTHENTICATION_FAILED));
        }
        self.refusal
    }
}

pub(super) async fn upgrade(
    State(shared): State<Arc<Shared>>,
    request: WebSocketUpgrade,
) -> Response {
    request.on_upgrade(move |stream| {
        socket::serve(stream, move |socket, event| {
            change(&shared.state, |discord| handle(discord, socket, event));
        })
    })
}

fn handle(discord: &mut Discord, socket: &Socket, event: SocketEvent) {
    match event {
        SocketEvent::Opened => {
            let interval = discord.gateway.heartbeat.unwrap_or(DEFAULT_HEARTBEAT);
            let hello = json!({ "heartbeat_interval": interval.as_millis() });
            socket.send(json!({ "op": HELLO, "d": hello }));
        }
        SocketEvent::Frame(frame) => match frame["op"].as_u64() {
            Some(HEARTBEAT) => socket.send(json!({ "op": HEARTBEAT_ACK })),
            Some(IDENTIFY) => identify(discord, socket, &frame["d"]),
            Some(RESUME) => resume(&mut discord.gateway, socket, &frame["d"]),
            _ => {}
        },
    }
}

fn identify(discord: &mut Discord, socket: &Socket, data: &Value) {
    let gateway = &mut discord.gateway;
    gateway.identifies += 1;
    gateway.sessions_today += 1;
    if let Some(how) = gateway.refusal_for(data) {
        return socket.cut(how);
    }
    gateway.socket = Some(socket.clone());
    gateway.events = Some(Vec::new());
    gateway.dispatch("READY", wire::ready(&discord.socket_url));
    gateway.dispatch("GUILD_CREATE", wire::guild(discord.channels.values()));
}

fn resume(gateway: &mut Gateway, socket: &Socket, data: &Value) {
    gateway.resumes += 1;
    if let Some(how) = gateway.refusal_for(data) {
        return socket.cut(how);
    }
    let Some(events) = &gateway.events else {
        return socket.send(json!({ "op": INVALID_SESSION, "d": false }));
    };
    for event in events {
        if event["s"].as_u64() > data["seq"].as_u64() {
            socket.send(event);
        }
    }
    gateway.socket = Some(socket.clone());
    gateway.dispatch("RESUMED", json!({}));
}
