//! The stand-in's side of Discord's gateway.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{State, WebSocketUpgrade};
use axum::http::Uri;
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
const INVALID_SHARD: u16 = 4010;
const SHARDING_REQUIRED: u16 = 4011;

const DEFAULT_HEARTBEAT: Duration = Duration::from_millis(41_250);
const IDENTIFY_GAP: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Gateway {
    /// By shard.
    sessions: BTreeMap<u64, Session>,
    /// When each bucket of shards last identified.
    identified_at: HashMap<u64, Instant>,
    pub(super) sharding: Sharding,
    pub(super) heartbeat: Option<Duration>,
    pub(super) refusal: Option<Cut>,
    pub(super) identifies: usize,
    pub(super) resumes: usize,
    pub(super) sessions_today: usize,
}

pub(super) struct Sharding {
    pub(super) shards: u64,
    pub(super) max_concurrency: u64,
}

impl Default for Sharding {
    fn default() -> Self {
        Self {
            shards: 1,
            max_concurrency: 1,
        }
    }
}

struct Session {
    id: String,
    socket: Option<Socket>,
    events: Vec<Value>,
}

impl Session {
    fn dispatch(&mut self, kind: &str, data: Value) {
        let frame = json!({ "op": DISPATCH, "s": self.events.len() + 1, "t": kind, "d": data });
        if let Some(socket) = &self.socket {
            socket.send(&frame);
        }
        self.events.push(frame);
    }
}

impl Gateway {
    /// Writes to the first shard's socket.
    pub(super) fn send(&self, frame: &str) {
        if let Some(session) = self.sessions.get(&0)
            && let Some(socket) = &session.socket
        {
            socket.send(frame);
        }
    }

    /// Gives an event to the shard of its server, if that shard has a session.
    pub(super) fn dispatch(&mut self, kind: &str, data: Value) {
        let shard = self.shard_of(data["guild_id"].as_str().unwrap_or_default());
        if let Some(session) = self.sessions.get_mut(&shard) {
            session.dispatch(kind, data);
        }
    }

    pub(super) fn cut(&mut self, how: Cut) {
        let shards: Vec<u64> = self.sessions.keys().copied().collect();
        for shard in shards {
            self.cut_shard(shard, how);
        }
    }

    pub(super) fn cut_shard(&mut self, shard: u64, how: Cut) {
        if let Some(session) = self.sessions.get_mut(&shard)
            && let Some(socket) = session.socket.take()
        {
            socket.cut(how);
        }
        if matches!(how, Cut::Code(SESSION_TIMED_OUT)) {
            self.sessions.remove(&shard);
        }
    }

    fn shard_of(&self, guild: &str) -> u64 {
        (guild.parse::<u64>().unwrap_or(0) >> 22) % self.sharding.shards
    }

    /// How to end a socket that identifies or resumes with `data`, if it is not accepted.
    fn refusal_for(&self, data: &Value) -> Option<Cut> {
        let token = data["token"].as_str().unwrap_or_default();
        if token.trim_start_matches("Bot ") != FakeDiscord::TOKEN {
            return Some(Cut::Code(AUTHENTICATION_FAILED));
        }
        self.refusal
    }

    /// Whether the shard's bucket may begin a session now. A lone shard always may, so that a test
    /// can restart its bot at once.
    fn admits(&mut self, shard: u64) -> bool {
        let bucket = shard % self.sharding.max_concurrency;
        let last = self.identified_at.get(&bucket);
        if self.sharding.shards > 1 && last.is_some_and(|last| last.elapsed() < IDENTIFY_GAP) {
            return false;
        }
        self.identified_at.insert(bucket, Instant::now());
        true
    }
}

pub(super) async fn upgrade(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    request: WebSocketUpgrade,
) -> Response {
    let may_resume = uri.path().ends_with(wire::RESUME_PATH);
    request.on_upgrade(move |stream| {
        socket::serve(stream, move |socket, event| {
            change(&shared.state, |discord| {
                handle(discord, socket, event, may_resume);
            });
        })
    })
}

fn handle(discord: &mut Discord, socket: &Socket, event: SocketEvent, may_resume: bool) {
    match event {
        SocketEvent::Opened => {
            let interval = discord.gateway.heartbeat.unwrap_or(DEFAULT_HEARTBEAT);
            let hello = json!({ "heartbeat_interval": interval.as_millis() });
            socket.send(json!({ "op": HELLO, "d": hello }));
        }
        SocketEvent::Frame(frame) => match frame["op"].as_u64() {
            Some(HEARTBEAT) => socket.send(json!({ "op": HEARTBEAT_ACK })),
            Some(IDENTIFY) => identify(discord, socket, &frame["d"]),
            Some(RESUME) if may_resume => resume(&mut discord.gateway, socket, &frame["d"]),
            Some(RESUME) => invalidate(socket),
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
    let shard = data["shard"][0].as_u64().unwrap_or(0);
    let count = data["shard"][1].as_u64().unwrap_or(1);
    if count < gateway.sharding.shards {
        return socket.cut(Cut::Code(SHARDING_REQUIRED));
    }
    if count > gateway.sharding.shards || shard >= count {
        return socket.cut(Cut::Code(INVALID_SHARD));
    }
    if !gateway.admits(shard) {
        return invalidate(socket);
    }

    let mut guilds = vec![FakeDiscord::GUILD];
    guilds.extend(discord.other_guilds.iter().map(String::as_str));
    guilds.retain(|guild| gateway.shard_of(guild) == shard);
    let mut session = Session {
        id: format!("session{}", gateway.identifies),
        socket: Some(socket.clone()),
        events: Vec::new(),
    };
    let ready = wire::ready(&discord.socket_url, &session.id, &guilds);
    session.dispatch("READY", ready);
    for guild in guilds {
        session.dispatch(
            "GUILD_CREATE",
            wire::guild(guild, discord.channels.values()),
        );
    }
    gateway.sessions.insert(shard, session);
}

fn resume(gateway: &mut Gateway, socket: &Socket, data: &Value) {
    gateway.resumes += 1;
    if let Some(how) = gateway.refusal_for(data) {
        return socket.cut(how);
    }
    let mut sessions = gateway.sessions.values_mut();
    let Some(session) = sessions.find(|session| data["session_id"] == session.id) else {
        return invalidate(socket);
    };
    for event in &session.events {
        if event["s"].as_u64() > data["seq"].as_u64() {
            socket.send(event);
        }
    }
    session.socket = Some(socket.clone());
    session.dispatch("RESUMED", json!({}));
}

fn invalidate(socket: &Socket) {
    socket.send(json!({ "op": INVALID_SESSION, "d": false }));
}
