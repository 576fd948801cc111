//! The HTTP client and the WebSocket, against servers on loopback.

#![allow(clippy::unwrap_used)]

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use lanegate_adapter::reqwest::Url;
use lanegate_adapter::reqwest::header::HeaderMap;
use lanegate_adapter::{Failure, FailureKind, HttpClient, Message, Response, WebSocket};
use tokio_tungstenite::tungstenite;
use tracing::subscriber::NoSubscriber;

/// Serves one connection on another thread, and returns a URL that contains a secret.
fn serve(scheme: &str, handle: impl FnOnce(TcpStream) + Send + 'static) -> Url {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || handle(listener.accept().unwrap().0));
    Url::parse(&format!("{scheme}://{address}/SECRET?ticket=SECRET")).unwrap()
}

/// Serves one request with `response`, and then closes the connection.
fn respond(scheme: &str, response: &'static str) -> Url {
    serve(scheme, |mut stream| {
        for line in BufReader::new(&stream).lines() {
            if line.unwrap().is_empty() {
                break;
            }
        }
        stream.write_all(response.as_bytes()).unwrap();
    })
}

fn wait_until_closed(mut stream: &TcpStream) {
    let _ = stream.read_to_end(&mut Vec::new());
}

async fn get(url: Url, timeout: Duration) -> Result<Response, Failure> {
    let http = HttpClient::new("Pager");
    let request = http.get(url).await?.timeout(timeout);
    http.send(request).await
}

async fn connect(url: Url) -> Result<WebSocket, Failure> {
    WebSocket::connect(&HttpClient::new("Pager"), &url, HeaderMap::new()).await
}

const PATIENCE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn only_a_request_that_found_no_connection_has_certainly_had_no_effect() {
    // This server does not speak TLS, so the connection is never established.
    let unconnected = get(serve("https", drop), PATIENCE).await.err().unwrap();
    assert_eq!(unconnected.kind(), &FailureKind::Unavailable);

    let cut_short = respond("http", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{");
    let broken = get(cut_short, PATIENCE).await.err().unwrap();
    assert_eq!(broken.kind(), &FailureKind::Unconfirmed);

    let silent = serve("http", |stream| wait_until_closed(&stream));
    let stalled = get(silent, Duration::from_secs(1)).await.err().unwrap();
    assert_eq!(stalled.kind(), &FailureKind::Unconfirmed);
    assert!(stalled.to_string().ends_with("timed out after 1 s"));

    for failure in [unconnected, broken, stalled] {
        assert!(!failure.to_string().contains("SECRET"), "{failure}");
    }
}

#[tokio::test]
async fn a_rate_limit_carries_its_wait() {
    let url = respond(
        "http",
        "HTTP/1.1 429 Slow down\r\nretry-after: 7\r\n\r\n<html>",
    );
    let failure = get(url, PATIENCE).await.unwrap().failure();
    assert_eq!(failure.kind(), &FailureKind::RateLimited);
    assert_eq!(failure.retry_after(), Some(Duration::from_secs(7)));
}

#[tokio::test]
async fn a_server_that_does_not_complete_the_handshake_is_refused() {
    let wrong_key = "HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
        sec-websocket-accept: wrong\r\n\r\n";
    let cases = [
        ("HTTP/1.1 403 Forbidden\r\n\r\n", "HTTP 403"),
        (wrong_key, "the server is not a WebSocket server"),
    ];
    for (response, reason) in cases {
        let failure = connect(respond("ws", response)).await.err().unwrap();
        assert_eq!(
            failure.to_string(),
            format!("cannot open Pager's socket: {reason}")
        );
    }
}

#[tokio::test]
async fn an_oversized_frame_is_refused_before_it_is_read() {
    let url = serve("ws", |stream| {
        let mut socket = tungstenite::accept(stream).unwrap();
        // The header of a text frame of 1 GiB.
        let header = [0x81, 127, 0, 0, 0, 0, 0x40, 0, 0, 0];
        socket.get_mut().write_all(&header).unwrap();
        wait_until_closed(socket.get_ref());
    });
    let failure = connect(url).await.unwrap().receive().await.unwrap_err();
    assert!(failure.to_string().contains("too long"), "{failure}");
}

#[tokio::test]
async fn a_server_that_answers_no_ping_is_given_up() {
    let url = serve("ws", |stream| {
        wait_until_closed(tungstenite::accept(stream).unwrap().get_ref());
    });
    let mut socket = connect(url)
        .await
        .unwrap()
        .with_pings(Duration::from_millis(10));
    let failure = socket.receive().await.unwrap_err();
    assert_eq!(failure.to_string(), "Pager's socket has stopped responding");
}

/// What the `log` crate was given on one thread.
#[derive(Default)]
struct Logged {
    all: String,
    /// The part that a bridge from `log` to `tracing` would pass to a subscriber.
    bridged: String,
}

thread_local! {
    static LOGGED: RefCell<Logged> = RefCell::default();
}

struct Recorder;

impl log::Log for Recorder {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let line = format!("{}\n", record.args());
        let is_hidden = tracing::dispatcher::get_default(|current| current.is::<NoSubscriber>());
        LOGGED.with_borrow_mut(|logged| {
            logged.all += &line;
            if !is_hidden {
                logged.bridged += &line;
            }
        });
    }

    fn flush(&self) {}
}

#[tokio::test]
async fn messages_pass_both_ways_and_no_secret_is_logged() {
    log::set_logger(&Recorder).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    let url = serve("ws", |stream| {
        let mut socket = tungstenite::accept(stream).unwrap();
        assert_eq!(socket.read().unwrap(), "SECRET token".into());
        socket.send("private words".into()).unwrap();
        socket.close(None).unwrap();
        wait_until_closed(socket.get_ref());
    });

    let mut socket = connect(url).await.unwrap();
    socket.send("SECRET token").await.unwrap();
    assert_eq!(
        socket.receive().await.unwrap(),
        Message::Text("private words".into())
    );
    assert_eq!(socket.receive().await.unwrap(), Message::Closed(None));

    let logged = LOGGED.take();
    assert!(logged.all.contains("private words"), "the recorder works");
    assert!(!logged.all.contains("SECRET"), "{}", logged.all);
    assert!(
        !logged.bridged.contains("private words"),
        "{}",
        logged.bridged
    );
}

#[tokio::test]
async fn json_that_would_fill_the_memory_is_not_read() {
    let json = format!("[{}0]", "0,".repeat(500_000));
    let response = format!("HTTP/1.1 200 OK\r\n\r\n{json}").leak();
    let response = get(respond("http", response), PATIENCE).await.unwrap();
    assert_eq!(response.body().len(), json.len());
    assert!(response.json().is_null());

    let url = serve("ws", move |stream| {
        let mut socket = tungstenite::accept(&stream).unwrap();
        socket.send(json.into()).unwrap();
        wait_until_closed(&stream);
    });
    let failure = connect(url).await.unwrap().receive().await.err().unwrap();
    assert!(
        failure.to_string().ends_with("over 500000 values"),
        "{failure}"
    );
}
