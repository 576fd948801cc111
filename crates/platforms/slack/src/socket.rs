//! Socket Mode, the WebSocket protocol over which Slack delivers envelopes.
//!
//! Every few hours Slack announces that it will close a socket. A new one is then opened while the
//! old one is still read, so that Slack always has somewhere to send to. If a socket ends in any
//! other way, that is an error, and Lanegate connects again after its usual backoff.
//!
//! The protocol is described at <https://docs.slack.dev/apis/events-api/using-socket-mode>.

use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use lanegate_adapter::reqwest::header::HeaderMap;
use lanegate_adapter::{Failure, Message, WebSocket};
use lanegate_core::AdapterError;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::Slack;

/// A dead socket is given up after four pings, and so after 20 s.
const PING_PERIOD: Duration = Duration::from_secs(5);
const HELLO_TIMEOUT: Duration = Duration::from_secs(20);
/// If Slack asks for new sockets more often than this, Lanegate backs off.
const MIN_RENEWAL_GAP: Duration = Duration::from_secs(30);
/// The reason of a `disconnect` message when the owner has turned off Socket Mode.
const LINK_DISABLED: &str = "link_disabled";
const ENDED: &str = "the connection to Slack has ended";
const SOCKET_MODE_OFF: &str =
    "Socket Mode has been turned off. Turn it on under Socket Mode in the app's settings";

/// The connection of one app, which may be over two sockets for a while.
pub(crate) struct Connection<'a> {
    slack: &'a Slack,
    current: Current<'a>,
    /// The socket that Slack is about to close.
    old: Option<WebSocket>,
    renewed_at: Option<Instant>,
}

enum Current<'a> {
    Opening(Pin<Box<dyn Future<Output = Result<WebSocket, AdapterError>> + Send + 'a>>),
    Open(Box<WebSocket>),
}

/// A frame that carries something other than the protocol's own messages.
pub(crate) struct Envelope {
    /// Its `type`, which is empty if the frame cannot be read.
    pub(crate) kind: String,
    pub(crate) text: String,
    /// Only an envelope that has an id can be acknowledged.
    pub(crate) id: Option<String>,
    is_from_old_socket: bool,
}

/// What a socket has received.
enum Frame {
    Hello { connections: u64 },
    Disconnect { reason: String },
    Envelope(Envelope),
}

impl<'a> Connection<'a> {
    /// Opens a socket, and waits for Slack's greeting.
    pub(crate) async fn open(slack: &'a Slack) -> Result<Self, AdapterError> {
        Ok(Self {
            slack,
            current: Current::Open(Box::new(open_socket(slack).await?)),
            old: None,
            renewed_at: None,
        })
    }

    /// Waits for the next envelope from either socket.
    pub(crate) async fn next(&mut self) -> Result<Envelope, AdapterError> {
        loop {
            tokio::select! {
                // The old socket has the earlier envelopes.
                biased;
                frame = receive_if_open(&mut self.old) => match frame {
                    Ok(Frame::Envelope(mut envelope)) => {
                        envelope.is_from_old_socket = true;
                        return Ok(envelope);
                    }
                    Ok(Frame::Hello { .. } | Frame::Disconnect { .. }) => {}
                    Err(_) => self.old = None,
                },
                frame = self.current.receive() => match frame? {
                    Frame::Envelope(envelope) => return Ok(envelope),
                    Frame::Disconnect { reason } => self.renew(&reason)?,
                    Frame::Hello { .. } => {}
                },
            }
        }
    }

    /// Acknowledges the latest envelope, on the socket that it came from.
    pub(crate) async fn acknowledge(&mut self, envelope: Envelope) -> Result<(), AdapterError> {
        let Some(id) = envelope.id else {
            return Ok(());
        };
        let text = json!({ "envelope_id": id }).to_string();
        if envelope.is_from_old_socket {
            // If this fails, Slack sends the envelope again, and the copy is ignored.
            if let Some(old) = &mut self.old
                && old.send(&text).await.is_err()
            {
                self.old = None;
            }
        } else if let Current::Open(socket) = &mut self.current {
            socket.send(&text).await?;
        }
        Ok(())
    }

    /// Starts to open a new socket, and keeps the current one as the old one.
    fn renew(&mut self, reason: &str) -> Result<(), AdapterError> {
        let is_too_soon = self
            .renewed_at
            .is_some_and(|time| time.elapsed() < MIN_RENEWAL_GAP);
        if reason == LINK_DISABLED || is_too_soon {
            return Err(disconnected(reason));
        }
        self.renewed_at = Some(Instant::now());
        let opening = Current::Opening(Box::pin(open_socket(self.slack)));
        if let Current::Open(socket) = std::mem::replace(&mut self.current, opening) {
            self.old = Some(*socket);
        }
        Ok(())
    }
}

impl Current<'_> {
    /// Finishes opening the socket if necessary. Dropping the future loses no progress.
    async fn receive(&mut self) -> Result<Frame, AdapterError> {
        loop {
            match self {
                Self::Opening(opening) => *self = Self::Open(Box::new(opening.await?)),
                Self::Open(socket) => return Ok(receive(socket).await?),
            }
        }
    }
}

async fn open_socket(slack: &Slack) -> Result<WebSocket, AdapterError> {
    let api = &slack.api;
    let url = api.socket_url().await?;
    let mut socket = WebSocket::connect(&api.http, &url, HeaderMap::new()).await?;
    let Ok(first) = timeout(HELLO_TIMEOUT, receive(&mut socket)).await else {
        return Err(AdapterError::passing("Slack's socket does not answer"));
    };
    match first? {
        Frame::Hello { connections } => {
            warn_of_rivals(slack, connections);
            Ok(socket.with_pings(PING_PERIOD))
        }
        Frame::Disconnect { reason } => Err(disconnected(&reason)),
        Frame::Envelope(_) => Err(AdapterError::passing(
            "Slack's socket did not send a greeting",
        )),
    }
}

/// Slack gives each event to only one of the app's sockets, whichever program has opened it.
fn warn_of_rivals(slack: &Slack, connections: u64) {
    // Slack still counts a socket that is being replaced, or that has broken without its knowledge.
    let had_socket = slack.has_opened_socket.swap(true, Ordering::Relaxed);
    let own = if had_socket { 2 } else { 1 };
    if connections > own {
        tracing::warn!(
            "{}: Slack counts {connections} connections for this app. Unless the gateway has only \
             just restarted, another program takes some of the messages. Stop that program, or \
             give it its own app",
            slack.account
        );
    }
}

/// The error for a `disconnect` message after which no new socket is opened at once.
fn disconnected(reason: &str) -> AdapterError {
    if reason == LINK_DISABLED {
        AdapterError::passing(SOCKET_MODE_OFF)
    } else {
        AdapterError::passing("Slack keeps closing the connection")
    }
}

async fn receive(socket: &mut WebSocket) -> Result<Frame, Failure> {
    /// Only these fields are parsed, so that a frame with an unexpected payload is still handled.
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Head {
        r#type: String,
        reason: String,
        num_connections: u64,
        envelope_id: Option<String>,
    }

    let text = match socket.receive().await? {
        Message::Text(text) => text,
        // Slack sends none, so it is recorded as a frame that cannot be read.
        Message::Binary(_) => String::new(),
        Message::Closed(_) => return Err(Failure::unavailable(ENDED)),
    };
    let head: Head = serde_json::from_str(&text).unwrap_or_default();
    Ok(match head.r#type.as_str() {
        "hello" => Frame::Hello {
            connections: head.num_connections,
        },
        "disconnect" => Frame::Disconnect {
            reason: head.reason,
        },
        _ => Frame::Envelope(Envelope {
            kind: head.r#type,
            text,
            id: head.envelope_id,
            is_from_old_socket: false,
        }),
    })
}

/// Waits for ever if there is no socket.
async fn receive_if_open(socket: &mut Option<WebSocket>) -> Result<Frame, Failure> {
    match socket {
        Some(socket) => receive(socket).await,
        None => std::future::pending().await,
    }
}
