//! A WebSocket client that connects through [`HttpClient`], and so uses the same proxies and
//! certificates.

use std::time::Duration;

use futures_util::{FutureExt, SinkExt, StreamExt};
use lanegate_util::{MAX_JSON_VALUES, has_too_many_values};
use reqwest::header::{
    CONNECTION, HeaderMap, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use reqwest::{StatusCode, Upgraded, Url};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Bytes, Error};
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;

use crate::{Failure, HttpClient};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Only pings and pongs wait in this buffer.
const MAX_WRITE_BUFFER_BYTES: usize = 1 << 20;
const MAX_UNANSWERED_PINGS: u32 = 4;

/// One WebSocket connection. It does not reconnect, and dropping it closes it.
///
/// ```
/// use lanegate_adapter::reqwest::{Url, header::HeaderMap};
/// use lanegate_adapter::{Failure, HttpClient, Message, WebSocket};
///
/// async fn listen(http: &HttpClient, url: &Url) -> Result<(), Failure> {
///     let mut socket = WebSocket::connect(http, url, HeaderMap::new()).await?;
///     socket.send(r#"{"subscribe": "messages"}"#).await?;
///     while let Message::Text(event) = socket.receive().await? {
///         println!("{event}");
///     }
///     Ok(())
/// }
/// ```
///
/// # Logs
///
/// The URL, the headers and the messages that you send are never logged, so they may contain
/// secrets. The tungstenite library logs *received* messages through the `log` crate at trace
/// level. Those are hidden from `tracing` subscribers. If your program installs another kind of
/// logger, such as `env_logger`, turn off the target `tungstenite` there.
pub struct WebSocket {
    platform: &'static str,
    stream: WebSocketStream<Upgraded>,
    ping_timer: Option<Interval>,
    unanswered_pings: u32,
}

/// What a [`WebSocket`] has received.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// A text message.
    Text(String),
    /// A binary message.
    Binary(Vec<u8>),
    /// The server has closed the connection, with this close code if it gave one.
    Closed(Option<u16>),
}

impl WebSocket {
    /// Connects to a `wss://` or `ws://` URL, and adds `headers` to the upgrade request. It times
    /// out after 15 s.
    ///
    /// `wss://` goes through `HTTPS_PROXY`, and `ws://` through `HTTP_PROXY`.
    pub async fn connect(
        http: &HttpClient,
        url: &Url,
        headers: HeaderMap,
    ) -> Result<Self, Failure> {
        let connection = upgrade(http, url, headers)
            .await
            .map_err(Failure::safe_to_repeat)?;
        let config = WebSocketConfig::default()
            .max_frame_size(Some(MAX_MESSAGE_BYTES))
            .max_message_size(Some(MAX_MESSAGE_BYTES))
            .max_write_buffer_size(MAX_WRITE_BUFFER_BYTES);
        Ok(Self {
            platform: http.platform(),
            stream: WebSocketStream::from_raw_socket(connection, Role::Client, Some(config)).await,
            ping_timer: None,
            unanswered_pings: 0,
        })
    }

    /// Makes [`receive`](Self::receive) ping the server this often, and fail after four pings
    /// without an answer. Use it to notice a dead connection, if the platform has no heartbeat.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[must_use]
    pub fn with_pings(mut self, period: Duration) -> Self {
        let mut timer = interval_at(Instant::now() + period, period);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.ping_timer = Some(timer);
        self
    }

    /// Waits for the next message, and answers the server's pings meanwhile. A message of more than
    /// 16 MiB is a failure, and so is JSON with over 500,000 values. Drop the socket after any
    /// failure.
    ///
    /// No message is lost if the future is dropped, so it can be used in `tokio::select!`.
    pub async fn receive(&mut self) -> Result<Message, Failure> {
        loop {
            let next = tokio::select! {
                // An answer that has arrived already counts before the timer does.
                biased;
                next = self.stream.next().with_subscriber(Dispatch::none()) => next,
                () = tick(&mut self.ping_timer) => {
                    self.ping().await?;
                    continue;
                }
            };
            self.unanswered_pings = 0;
            let next = next.unwrap_or(Err(Error::ConnectionClosed));
            match next.map_err(|error| self.classify(&error))? {
                tungstenite::Message::Text(text) if has_too_many_values(text.as_bytes()) => {
                    return Err(Failure::unconfirmed(format!(
                        "a message from {} has over {MAX_JSON_VALUES} values",
                        self.platform
                    )));
                }
                tungstenite::Message::Text(text) => return Ok(Message::Text(text.to_string())),
                tungstenite::Message::Binary(bytes) => return Ok(Message::Binary(bytes.into())),
                tungstenite::Message::Close(frame) => {
                    // The reply to a close frame is a courtesy, which is not worth waiting for.
                    let _ = self.stream.flush().now_or_never();
                    return Ok(Message::Closed(frame.map(|frame| frame.code.into())));
                }
                _ => {}
            }
        }
    }

    /// Sends a text message, and times out after 10 s. Drop the socket if this fails or is
    /// cancelled, because a part of the message may have been written.
    pub async fn send(&mut self, text: &str) -> Result<(), Failure> {
        match timeout(WRITE_TIMEOUT, self.write_text(text)).await {
            Ok(written) => written.map_err(|error| self.classify(&error)),
            Err(_) => Err(self.unresponsive()),
        }
    }

    /// The stream's own `send` logs each message at trace level, and a message may contain a token.
    /// So tungstenite only encodes the frame, and it is written here.
    async fn write_text(&mut self, text: &str) -> Result<(), Error> {
        let mut frame = Frame::message(text.to_owned(), OpCode::Data(Data::Text), true);
        // RFC 6455 requires a client to mask each frame with a new random key.
        frame.header_mut().mask = Some(rand::random());
        let mut bytes = Vec::with_capacity(frame.len());
        frame.format(&mut bytes)?;

        // A ping or a pong may be partly written.
        self.stream.flush().await?;
        let connection = self.stream.get_mut();
        connection.write_all(&bytes).await?;
        Ok(connection.flush().await?)
    }

    async fn ping(&mut self) -> Result<(), Failure> {
        if self.unanswered_pings >= MAX_UNANSWERED_PINGS {
            return Err(self.unresponsive());
        }
        self.unanswered_pings += 1;
        let ping = tungstenite::Message::Ping(Bytes::new());
        match timeout(WRITE_TIMEOUT, self.stream.send(ping)).await {
            Ok(written) => written.map_err(|error| self.classify(&error)),
            Err(_) => Err(self.unresponsive()),
        }
    }

    fn unresponsive(&self) -> Failure {
        Failure::unconfirmed(format!("{}'s socket has stopped responding", self.platform))
    }

    fn classify(&self, error: &Error) -> Failure {
        let platform = self.platform;
        match error {
            // These all get one message, so that an outage is reported once and not for each cause.
            Error::ConnectionClosed
            | Error::AlreadyClosed
            | Error::Io(_)
            | Error::Protocol(ProtocolError::ResetWithoutClosingHandshake) => {
                tracing::debug!("{platform}'s socket has closed: {error}");
                Failure::unconfirmed(format!("the connection to {platform} has ended"))
            }
            _ => Failure::unconfirmed(format!("{platform}'s socket has failed: {error}")),
        }
    }
}

/// Makes the opening handshake of RFC 6455, section 4.1.
async fn upgrade(http: &HttpClient, url: &Url, headers: HeaderMap) -> Result<Upgraded, Failure> {
    let cannot_open = |reason: &str| {
        Failure::unavailable(format!(
            "cannot open {}'s socket: {reason}",
            http.platform()
        ))
    };
    let url = http_url(url).ok_or_else(|| cannot_open("its URL is not wss:// or ws://"))?;
    let key = generate_key();
    let request = http
        .get(url)
        .await?
        .headers(headers)
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, &key);
    let response = http.start(request, CONNECT_TIMEOUT).await?.response;

    let status = response.status();
    if status != StatusCode::SWITCHING_PROTOCOLS {
        return Err(cannot_open(&format!("HTTP {}", status.as_u16())));
    }
    let expected = derive_accept_key(key.as_bytes());
    let accepted = response.headers().get(SEC_WEBSOCKET_ACCEPT);
    if accepted.is_none_or(|accepted| *accepted != expected) {
        return Err(cannot_open("the server is not a WebSocket server"));
    }
    response
        .upgrade()
        .await
        .map_err(|_| cannot_open("the connection closed"))
}

/// The URL to which the upgrade request for a WebSocket's URL is sent.
fn http_url(socket_url: &Url) -> Option<Url> {
    let scheme = match socket_url.scheme() {
        "wss" => "https",
        "ws" => "http",
        _ => return None,
    };
    let mut url = socket_url.clone();
    url.set_scheme(scheme).ok()?;
    Some(url)
}

/// Waits for the timer's next tick, or for ever if there is no timer.
async fn tick(timer: &mut Option<Interval>) {
    match timer {
        Some(timer) => timer.tick().await,
        None => std::future::pending().await,
    };
}
