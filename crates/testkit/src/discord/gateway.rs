//! The stand-in's side of Discord's gateway.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{State, WebSocketUpgrade};
use axum::response::Response;
use serde_json::{Value, json};

use super::{Discord, FakeDiscord, Shared, wire};
use crate::Cut;
use crate::server::change;
use crate::socket::{Line, converse};

const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const SESSION_TIMED_OUT: u16 = 4009;

#[derive(Default)]
pub(super) struct Gateway {
    pub(super) line: Option<Line>,
    /// The session's events, while there is one.
    events: Option<Vec<Value>>,
    pub(super) heartbeat: Option<Duration>,
    pub(super) refusal: Option<Cut>,
    pub(super) identifies: usize,
    pub(super) resumes: usize,
    pub(super) sessions_today: usize,
}

impl Gateway {
    pub(super) fn dispatch(&mut self, kind: &str, data: Value) {
        let Some(events) = &mut self.events else {
            return;
        };
        let frame = json!({ "op": 0, "s": events.len() + 1, "t": kind, "d": data });
        self.line.iter().for_each(|line| line.send(&frame));
        events.push(frame);
    }

    pub(super) fn cut(&mut self, how: Cut) {
        self.events
            .take_if(|_| matches!(how, Cut::Code(SESSION_TIMED_OUT)));
        self.line.take().into_iter().for_each(|line| line.cut(how));
    }
}

pub(super) async fn upgrade(
    State(shared): State<Arc<Shared>>,
    request: WebSocketUpgrade,
) -> Response {
    request.on_upgrade(move |socket| {
        converse(socket, move |line, frame| {
            change(&shared.state, |it| hear(it, line, frame))
        })
    })
}

fn hear(discord: &mut Discord, line: &Line, frame: Option<Value>) {
    let Some(frame) = frame else {
        let interval = discord
            .gateway
            .heartbeat
            .map_or(41_250, |interval| interval.as_millis());
        return line.send(json!({ "op": 10, "d": { "heartbeat_interval": interval } }));
    };
    let (gateway, op) = (
        &mut discord.gateway,
        frame["op"].as_u64().unwrap_or_default(),
    );
    gateway.identifies += usize::from(op == IDENTIFY);
    gateway.sessions_today += usize::from(op == IDENTIFY);
    gateway.resumes += usize::from(op == RESUME);
    let is_known = frame["d"]["token"]
        .as_str()
        .is_some_and(|token| token.trim_start_matches("Bot ") == FakeDiscord::TOKEN);
    match (op, gateway.refusal, &gateway.events) {
        (HEARTBEAT, ..) => line.send(json!({ "op": 11 })),
        (IDENTIFY | RESUME, ..) if !is_known => line.cut(Cut::Code(4004)),
        (IDENTIFY | RESUME, Some(how), _) => line.cut(how),
        (IDENTIFY, ..) => {
            (gateway.line, gateway.events) = (Some(line.clone()), Some(Vec::new()));
            gateway.dispatch("READY", wire::ready(&discord.socket_url));
            gateway.dispatch("GUILD_CREATE", wire::guild(discord.channels.values()));
        }
        (RESUME, _, Some(events)) => {
            events
                .iter()
                .filter(|event| event["s"].as_u64() > frame["d"]["seq"].as_u64())
                .for_each(|event| line.send(event));
            gateway.line = Some(line.clone());
            gateway.dispatch("RESUMED", json!({}));
        }
        (RESUME, _, None) => line.send(json!({ "op": 9, "d": false })),
        _ => {}
    }
}
