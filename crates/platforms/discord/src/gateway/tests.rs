//! The client against a scripted server, whose payloads follow Discord's documentation.

use futures_util::{SinkExt, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::{WebSocketStream, accept_async};

use super::heartbeat::MAX_HEARTBEAT;
use super::*;

struct Server {
    listener: TcpListener,
    url: Url,
}

struct Socket(WebSocketStream<TcpStream>);

impl Server {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = Url::parse(&format!("ws://{}", listener.local_addr().unwrap())).unwrap();
        Self { listener, url }
    }

    /// Accepts a socket, and sends Hello.
    async fn accept(&self, heartbeat: Duration) -> Socket {
        let accepted = timeout(Duration::from_secs(60), self.listener.accept()).await;
        let (stream, _) = accepted.expect("the client connects").unwrap();
        let mut socket = Socket(accept_async(stream).await.unwrap());
        let hello = json!({ "heartbeat_interval": heartbeat.as_millis() as u64 });
        socket.send(json!({ "op": 10, "d": hello })).await;
        socket
    }
}

impl Socket {
    async fn send(&mut self, payload: Value) {
        self.0.send(payload.to_string().into()).await.unwrap();
    }

    /// Skips to the client's next payload with this opcode, and returns its data.
    async fn expect(&mut self, op: u8) -> Value {
        loop {
            let message = self.0.next().await.unwrap().unwrap();
            let mut payload: Value = serde_json::from_str(message.to_text().unwrap()).unwrap();
            if payload["op"] == op {
                return payload["d"].take();
            }
        }
    }
}

/// Opens a session, and returns its events, its socket, and the server at which it is resumed.
async fn ready(heartbeat: Duration) -> (Events, Socket, Server) {
    let first = Server::start().await;
    let second = Server::start().await;
    let rest = Arc::new(Rest::new("token", &first.url));
    let shard = Shard { id: 1, count: 2 };
    let events = Events::open(rest, first.url.clone(), "token".into(), shard);
    let mut socket = first.accept(heartbeat).await;

    let identify = socket.expect(2).await;
    assert_eq!(identify["token"], "token");
    assert_eq!(identify["shard"], json!([1, 2]));
    assert_eq!(
        identify["intents"],
        1 | 1 << 9 | 1 << 10 | 1 << 12 | 1 << 13 | 1 << 15
    );
    let ready = json!({ "session_id": "abc", "resume_gateway_url": second.url.as_str() });
    socket
        .send(json!({ "op": 0, "s": 1, "t": "READY", "d": ready }))
        .await;
    (events, socket, second)
}

async fn end_of(events: &mut Events) -> AdapterError {
    loop {
        if let Event::Ended(error) = events.next().await {
            return error;
        }
    }
}

#[tokio::test]
async fn a_session_is_resumed_at_its_own_address_after_its_last_event() {
    for request in [json!({ "op": 7, "d": null }), json!({ "op": 9, "d": true })] {
        let (_events, mut socket, resume_server) = ready(MAX_HEARTBEAT).await;
        socket
            .send(json!({ "op": 0, "s": 2, "t": "NEW_KIND", "d": {} }))
            .await;
        socket.send(request).await;
        let resume = resume_server.accept(MAX_HEARTBEAT).await.expect(6).await;
        assert_eq!(
            resume,
            json!({ "token": "token", "session_id": "abc", "seq": 2 })
        );
    }
}

#[tokio::test]
async fn an_invalid_session_ends_so_that_a_new_one_is_opened() {
    let (mut events, mut socket, _resume_server) = ready(MAX_HEARTBEAT).await;
    socket.send(json!({ "op": 9, "d": false })).await;
    let error = end_of(&mut events).await;
    assert_eq!(error.to_string(), ENDED);
    assert!(error.retry_after().is_some());
}

#[tokio::test]
async fn a_requested_heartbeat_is_sent_at_once_with_the_last_sequence_number() {
    let (mut events, mut socket, _resume_server) = ready(MAX_HEARTBEAT).await;
    events.next().await;
    socket.send(json!({ "op": 1, "d": null })).await;
    // The first regular heartbeat comes at a random time, which may be before READY.
    let answered = async { while socket.expect(1).await != 1 {} };
    assert!(timeout(Duration::from_secs(30), answered).await.is_ok());
}

#[tokio::test]
async fn a_heartbeat_without_an_acknowledgement_leads_to_a_resume() {
    let (_events, mut socket, resume_server) = ready(Duration::from_secs(1)).await;
    for _ in 0..2 {
        socket.expect(1).await;
        socket.send(json!({ "op": 11 })).await;
    }
    assert_eq!(socket.expect(1).await, 1);
    let resume = resume_server.accept(MAX_HEARTBEAT).await.expect(6).await;
    assert_eq!(resume["session_id"], "abc");
}

#[test]
fn close_codes_are_handled_as_discord_documents_them() {
    let action = |code| match Disconnect::from_close_code(Some(code)) {
        Disconnect::Resumable(_) => "resume",
        Disconnect::Final(error) if error.retry_after().is_some() => "new session",
        Disconnect::Final(_) => "stop",
    };
    assert_eq!(
        [1001, 4000, 4001, 4002, 4003, 4005, 4008].map(action),
        ["resume"; 7]
    );
    assert_eq!([4007, 4009].map(action), ["new session"; 2]);
    assert_eq!(
        [4004, 4010, 4011, 4012, 4013, 4014].map(action),
        ["stop"; 6]
    );
}
