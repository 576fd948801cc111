//! One session of Discord's Gateway, the WebSocket protocol that delivers events.
//!
//! A task identifies, sends heartbeats, and resumes the session when its socket breaks. It queues
//! the events in order, so a slow store delays no heartbeat. When the session cannot be resumed,
//! the task ends with an error, and a new session is opened after a backoff.
//!
//! The protocol is described at <https://docs.discord.com/developers/events/gateway>.

mod heartbeat;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lanegate_adapter::reqwest::header::HeaderMap;
use lanegate_adapter::{Failure, Message, WebSocket};
use lanegate_core::AdapterError;
use serde::Deserialize;
use serde_json::{Value, json};
use serenity::constants::{GATEWAY_VERSION, Opcode, close_codes};
use serenity::model::gateway::GatewayIntents;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use url::Url;

use self::heartbeat::Heartbeat;
use crate::errors::{BAD_TOKEN, NO_INTENT, WRONG_SHARDS};
use crate::interaction::{Acknowledger, Unacknowledged};
use crate::rest::Rest;
use crate::shards::Shard;

const INTENTS: GatewayIntents = GatewayIntents::GUILDS
    .union(GatewayIntents::GUILD_MESSAGES)
    .union(GatewayIntents::GUILD_MESSAGE_REACTIONS)
    .union(GatewayIntents::DIRECT_MESSAGES)
    .union(GatewayIntents::DIRECT_MESSAGE_REACTIONS)
    .union(GatewayIntents::MESSAGE_CONTENT);
/// A close code that serenity has no name for.
const INVALID_API_VERSION: u16 = 4012;
const ENDED: &str = "the connection to Discord has ended";
/// With more events than this waiting, the session ends, and the next one catches up from history.
const MAX_WAITING_EVENTS: usize = 10_000;
const READY_TIMEOUT: Duration = Duration::from_secs(60);
const HELLO_TIMEOUT: Duration = Duration::from_secs(15);
/// A socket that breaks again this soon after a resume ends the session.
const MIN_RESUME_GAP: Duration = Duration::from_secs(30);

/// What a session delivers.
pub(crate) enum Event {
    Dispatch {
        name: String,
        data: Value,
    },
    /// A slash command or a press, whose acknowledgement is already on a timer.
    Interaction {
        data: Value,
        unacknowledged: Unacknowledged,
    },
    /// A frame that is not a Gateway payload.
    Malformed,
    /// The session is over. Nothing follows this.
    Ended(AdapterError),
}

/// The events of one session. Dropping it closes the socket.
pub(crate) struct Events {
    pub(crate) shard: Shard,
    pub(crate) opened_at: SystemTime,
    queue: mpsc::Receiver<Event>,
    _task: JoinSet<()>,
}

impl Events {
    /// Opens a session at `url`.
    pub(crate) fn open(rest: Arc<Rest>, url: Url, token: String, shard: Shard) -> Self {
        let opened_at = SystemTime::now();
        let (events, queue) = mpsc::channel(MAX_WAITING_EVENTS);
        let mut client = Client {
            acknowledger: Acknowledger::new(rest.clone()),
            rest,
            shard,
            token,
            url,
            session_id: None,
            sequence: None,
            is_established: false,
            events,
        };
        let mut task = JoinSet::new();
        task.spawn(async move {
            let error = client.run().await;
            let _ = client.events.send(Event::Ended(error)).await;
        });
        Self {
            shard,
            opened_at,
            queue,
            _task: task,
        }
    }

    /// Returns the data of the `READY` event.
    pub(crate) async fn wait_for_ready(&mut self) -> Result<Value, AdapterError> {
        let ready = async {
            loop {
                match self.next().await {
                    Event::Dispatch { name, data } if name == "READY" => return Ok(data),
                    Event::Ended(error) => return Err(error),
                    _ => {}
                }
            }
        };
        let too_slow = |_| AdapterError::passing("Discord has not opened the session");
        timeout(READY_TIMEOUT, ready).await.map_err(too_slow)?
    }

    pub(crate) async fn next(&mut self) -> Event {
        let next = self.queue.recv().await;
        next.unwrap_or_else(|| Event::Ended(AdapterError::passing(ENDED)))
    }

    /// Takes no more events. Those that have arrived can still be read.
    pub(crate) fn close(&mut self) {
        self.queue.close();
    }

    /// The next event, if it has arrived already.
    pub(crate) fn try_next(&mut self) -> Option<Event> {
        self.queue.try_recv().ok()
    }
}

/// The envelope of everything that Discord sends.
#[derive(Deserialize)]
struct Payload {
    op: Opcode,
    #[serde(rename = "d", default)]
    data: Value,
    #[serde(rename = "s")]
    sequence: Option<u64>,
    #[serde(rename = "t")]
    name: Option<String>,
}

/// Why a socket can no longer be used.
enum Disconnect {
    /// The session may go on over a new socket.
    Resumable(AdapterError),
    /// The session is over. The error says whether a new one is worth trying.
    Final(AdapterError),
}

impl Disconnect {
    fn resumable(reason: &str) -> Self {
        Self::Resumable(AdapterError::passing(reason))
    }

    fn from_close_code(code: Option<u16>) -> Self {
        let Some(code) = code else {
            return Self::resumable(ENDED);
        };
        let fatal = |reason| Self::Final(AdapterError::fatal(reason));
        let ended = AdapterError::passing(format!("{ENDED} (close code {code})"));
        match code {
            close_codes::AUTHENTICATION_FAILED => fatal(BAD_TOKEN),
            close_codes::INVALID_GATEWAY_INTENTS | close_codes::DISALLOWED_GATEWAY_INTENTS => {
                fatal(NO_INTENT)
            }
            close_codes::INVALID_SHARD | close_codes::SHARDING_REQUIRED => fatal(WRONG_SHARDS),
            INVALID_API_VERSION => {
                fatal("Discord no longer supports this version of its API. Update Lanegate")
            }
            close_codes::INVALID_SEQUENCE | close_codes::SESSION_TIMEOUT => Self::Final(ended),
            _ => Self::Resumable(ended),
        }
    }
}

impl From<Failure> for Disconnect {
    fn from(failure: Failure) -> Self {
        Self::Resumable(failure.into())
    }
}

/// The state of a session, which outlives its sockets.
struct Client {
    rest: Arc<Rest>,
    acknowledger: Acknowledger,
    shard: Shard,
    token: String,
    /// Where the next socket connects. `READY` replaces it with the address for resuming.
    url: Url,
    session_id: Option<String>,
    /// The number of the last dispatch that was received.
    sequence: Option<u64>,
    /// Whether Discord has accepted the session on the current socket.
    is_established: bool,
    events: mpsc::Sender<Event>,
}

impl Client {
    /// Keeps the session going for as long as it can be resumed, and returns why it has ended.
    async fn run(&mut self) -> AdapterError {
        let mut resumed_at: Option<Instant> = None;
        loop {
            self.is_established = false;
            let error = match self.run_socket().await {
                Err(Disconnect::Resumable(error)) => error,
                Err(Disconnect::Final(error)) => return error,
            };
            let is_too_soon = resumed_at.is_some_and(|time| time.elapsed() < MIN_RESUME_GAP);
            if !self.is_established || self.session_id.is_none() || is_too_soon {
                return error;
            }
            tracing::debug!("resuming the Discord session: {error}");
            resumed_at = Some(Instant::now());
        }
    }

    /// Opens one socket, and serves it until it disconnects.
    async fn run_socket(&mut self) -> Result<Infallible, Disconnect> {
        let mut url = self.url.clone();
        url.set_query(Some(&format!("v={GATEWAY_VERSION}&encoding=json")));
        let mut socket = WebSocket::connect(&self.rest.http, &url, HeaderMap::new()).await?;
        let Ok(hello) = timeout(HELLO_TIMEOUT, wait_for_hello(&mut socket)).await else {
            return Err(Disconnect::resumable("Discord's socket does not answer"));
        };
        let mut heartbeat = Heartbeat::new(hello?);
        socket.send(&self.identify_or_resume()).await?;

        loop {
            tokio::select! {
                // An acknowledgement that has arrived already counts before the timer does.
                biased;
                message = socket.receive() => match parse(message?)? {
                    Some(payload) => self.handle(payload, &mut socket, &mut heartbeat).await?,
                    None => self.deliver(Event::Malformed)?,
                },
                due = heartbeat.wait_until_due() => {
                    due?;
                    socket.send(&self.heartbeat()).await?;
                }
            }
        }
    }

    async fn handle(
        &mut self,
        payload: Payload,
        socket: &mut WebSocket,
        heartbeat: &mut Heartbeat,
    ) -> Result<(), Disconnect> {
        match payload.op {
            Opcode::Dispatch => self.dispatch(payload)?,
            Opcode::Heartbeat => socket.send(&self.heartbeat()).await?,
            Opcode::HeartbeatAck => heartbeat.is_acknowledged = true,
            Opcode::Reconnect => return Err(Disconnect::resumable(ENDED)),
            // The data says whether the session can be resumed.
            Opcode::InvalidSession if payload.data == true => {
                return Err(Disconnect::resumable(ENDED));
            }
            Opcode::InvalidSession => return Err(Disconnect::Final(AdapterError::passing(ENDED))),
            _ => {}
        }
        Ok(())
    }

    fn dispatch(&mut self, payload: Payload) -> Result<(), Disconnect> {
        self.sequence = payload.sequence.or(self.sequence);
        let Some(name) = payload.name else {
            return self.deliver(Event::Malformed);
        };
        let data = payload.data;
        if name == "READY" {
            self.session_id = data["session_id"].as_str().map(str::to_owned);
            if let Some(Ok(url)) = data["resume_gateway_url"].as_str().map(Url::parse) {
                self.url = url;
            }
        }
        if name == "READY" || name == "RESUMED" {
            self.is_established = true;
        }
        if name == "INTERACTION_CREATE" {
            let unacknowledged = self.acknowledger.schedule(&data);
            return self.deliver(Event::Interaction {
                data,
                unacknowledged,
            });
        }
        self.deliver(Event::Dispatch { name, data })
    }

    /// A full queue ends the session. If later events followed a lost one, their cursors would hide
    /// the gap from the next session.
    fn deliver(&self, event: Event) -> Result<(), Disconnect> {
        self.events.try_send(event).map_err(|_| {
            let reason = "Discord's events come faster than they can be stored";
            Disconnect::Final(AdapterError::passing(reason))
        })
    }

    fn identify_or_resume(&self) -> String {
        if let Some(session_id) = &self.session_id {
            let resume = json!({
                "token": self.token,
                "session_id": session_id,
                "seq": self.sequence,
            });
            return encode(Opcode::Resume, resume);
        }
        let identify = json!({
            "token": self.token,
            "intents": INTENTS.bits(),
            "shard": [self.shard.id, self.shard.count],
            "properties": {
                "os": std::env::consts::OS,
                "browser": "lanegate",
                "device": "lanegate",
            },
        });
        encode(Opcode::Identify, identify)
    }

    fn heartbeat(&self) -> String {
        encode(Opcode::Heartbeat, self.sequence.into())
    }
}

/// Waits for the first payload of a socket, and returns the heartbeat interval in it.
async fn wait_for_hello(socket: &mut WebSocket) -> Result<Duration, Disconnect> {
    if let Some(payload) = parse(socket.receive().await?)?
        && payload.op == Opcode::Hello
        && let Some(millis) = payload.data["heartbeat_interval"].as_u64()
    {
        return Ok(Duration::from_millis(millis));
    }
    // Discord may send Reconnect in place of Hello.
    Err(Disconnect::resumable(ENDED))
}

/// Returns `None` for a message that is not a payload.
fn parse(message: Message) -> Result<Option<Payload>, Disconnect> {
    match message {
        Message::Text(text) => Ok(serde_json::from_str(&text).ok()),
        Message::Binary(_) => Ok(None),
        Message::Closed(code) => Err(Disconnect::from_close_code(code)),
    }
}

fn encode(op: Opcode, data: Value) -> String {
    json!({ "op": op, "d": data }).to_string()
}
