//! Parley's side of the conversation, on a loopback port, and the tests that use it.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use hmac::{Hmac, KeyInit, Mac};
use lanegate::connector::Request;
use lanegate::{Gateway, async_trait};
use lanegate_testkit::Posted;
use lanegate_testkit::conformance::{
    self, Ability, Person, Place, StandIn, Trouble, WebhookSender,
};
use serde::Deserialize;
use serde_json::json;
use sha2::Sha256;
use tokio::net::TcpListener;

use crate::adapter::{MAX_LENGTH, SIGNATURE_HEADER};
use crate::connector::ParleyConnector;

const API_KEY: &str = "test-api-key";
const SIGNING_SECRET: &str = "test-signing-secret";

/// A message that the bot has sent.
#[derive(Deserialize)]
struct Sent {
    room: String,
    thread: Option<String>,
    text: String,
}

/// What the API's handler and the suite both need to reach.
#[derive(Default)]
struct Server {
    sent: Vec<Sent>,
    /// The answer to the next send, when the suite has asked for trouble.
    next_error: Option<Response>,
    last_event: u64,
}

type Shared = Arc<Mutex<Server>>;

/// It is as strict as Parley, so that a missing key or an unsplit reply fails the test.
async fn create_message(
    State(server): State<Shared>,
    headers: HeaderMap,
    Json(message): Json<Sent>,
) -> Response {
    if headers["authorization"] != format!("Bearer {API_KEY}") {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    if message.text.chars().count() > MAX_LENGTH {
        return StatusCode::BAD_REQUEST.into_response();
    }
    let mut server = server.lock().unwrap();
    if let Some(error) = server.next_error.take() {
        return error;
    }
    server.sent.push(message);
    Json(json!({ "id": sent_id(server.sent.len() - 1) })).into_response()
}

fn sent_id(index: usize) -> String {
    format!("sent-{index}")
}

fn signed(body: String) -> Request {
    let mut mac = Hmac::<Sha256>::new_from_slice(SIGNING_SECRET.as_bytes()).unwrap();
    mac.update(body.as_bytes());
    let signature = hex::encode(mac.finalize().into_bytes());
    Request::post(body).with_header(SIGNATURE_HEADER, &signature)
}

/// The suite's threads are all in one room, and each person has a direct room of their own.
fn room_and_thread(author: &str, place: Place) -> (String, Option<String>) {
    match place.thread() {
        Some(number) => ("lobby".to_owned(), Some(format!("thread-{number}"))),
        None => (format!("direct-{author}"), None),
    }
}

struct FakeParley {
    api_url: String,
    server: Shared,
    webhook: WebhookSender,
}

impl FakeParley {
    async fn start() -> Self {
        let server = Shared::default();
        let routes = Router::new()
            .route("/messages.create", post(create_message))
            .with_state(server.clone());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let api_url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, routes).await });
        Self {
            api_url,
            server,
            webhook: WebhookSender::new("/platforms/parley"),
        }
    }

    fn next_event_id(&self) -> String {
        let mut server = self.server.lock().unwrap();
        server.last_event += 1;
        format!("event-{}", server.last_event)
    }

    fn fail_next_send(&self, error: impl IntoResponse) {
        self.server.lock().unwrap().next_error = Some(error.into_response());
    }
}

#[async_trait]
impl StandIn for FakeParley {
    fn config(&self) -> String {
        format!(
            "[parley]
             api_key = '{API_KEY}'
             signing_secret = '{SIGNING_SECRET}'
             handle = 'helper'
             api_url = '{}'
             allow_users = ['member']",
            self.api_url
        )
    }

    fn gateway(&self) -> Gateway {
        Gateway::new().connector(ParleyConnector)
    }

    fn webhook(&self) -> Option<&WebhookSender> {
        Some(&self.webhook)
    }

    async fn write(&self, person: Person, place: Place, text: &str) -> String {
        let author = match person {
            Person::Member => "member",
            _ => "stranger",
        };
        let (room, thread) = room_and_thread(author, place);
        let direct = thread.is_none();
        // The suite expects an answer, and in a shared room the bot answers only if mentioned.
        let mention = if direct { "" } else { "@helper " };
        let id = self.next_event_id();
        let event = json!({
            "type": "message",
            "id": id,
            "room": room,
            "direct": direct,
            "thread": thread,
            "author": author,
            "text": format!("{mention}{text}"),
        });
        self.webhook.send(signed(event.to_string())).await;
        id
    }

    async fn shown(&self, place: Place) -> Vec<Posted> {
        let (room, thread) = room_and_thread("member", place);
        let server = self.server.lock().unwrap();
        let mut shown = Vec::new();
        for (index, message) in server.sent.iter().enumerate() {
            if message.room == room && message.thread == thread {
                shown.push(Posted::new(sent_id(index), &message.text));
            }
        }
        shown
    }

    async fn count_shown(&self) -> usize {
        self.server.lock().unwrap().sent.len()
    }

    async fn cause(&self, trouble: Trouble) -> bool {
        match trouble {
            Trouble::Redelivery => self.webhook.repeat_last().await,
            Trouble::RateLimit => {
                self.fail_next_send((StatusCode::TOO_MANY_REQUESTS, [("Retry-After", "1")]));
            }
            Trouble::Refusal => self.fail_next_send(StatusCode::FORBIDDEN),
            _ => return false,
        }
        true
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn parley_conforms() {
    let report = conformance::run(FakeParley::start).await;
    // Without this list, a case that the suite skips would go unnoticed.
    report.require([
        Ability::Surviving(Trouble::Redelivery),
        Ability::Surviving(Trouble::RateLimit),
        Ability::Surviving(Trouble::Refusal),
    ]);
}
