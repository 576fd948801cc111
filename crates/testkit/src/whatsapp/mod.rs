//! A stand-in for WhatsApp.

mod api;
mod messages;
mod stand_in;

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use aws_lc_rs::hmac;
use axum::Router;
use axum::routing::{any, get};
use lanegate::connector::Request;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::conformance::WebhookSender;
use crate::server::{Server, change, now, overlaid, text};
use crate::{Posted, Record};

/// Meta's Cloud API and its webhook, for one business number.
///
/// Point its [`sender`](Self::sender) at the gateway's listener. A person is named by their phone
/// number, or by an id such as `US.7` if they hide it.
///
/// It enforces the limits on lengths and buttons. Each send is reported as sent and delivered, or as
/// failed if its recipient has not written for 24 hours. Its methods are `messages`, `typing`,
/// `media`, `number`, `debug_token`, `subscriptions`, `phone_numbers`, `subscribed_apps`,
/// `message_templates` and `media_url`.
pub struct FakeWhatsApp {
    server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    record: Record,
    sender: WebhookSender,
    state: watch::Sender<WhatsApp>,
}

#[derive(Default)]
struct WhatsApp {
    url: String,
    last_id: u64,
    /// When each chat last wrote, in seconds.
    heard_at: HashMap<String, u64>,
    last_said: Value,
    uploads: HashMap<String, (String, Vec<u8>)>,
    is_silent: bool,
    answers: HashMap<String, Value>,
}

impl Deref for FakeWhatsApp {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.shared.record
    }
}

impl FakeWhatsApp {
    /// The value for `whatsapp.phone_number_id`.
    pub const NUMBER_ID: &str = "1001";
    /// The bot's phone number.
    pub const NUMBER: &str = "4930100";
    /// The value for `whatsapp.token`.
    pub const TOKEN: &str = "EAA-CANARY-token";
    /// The value for `whatsapp.app_secret`.
    pub const APP_SECRET: &str = "CANARY-app-secret";
    /// A value for `whatsapp.verify_token`.
    pub const VERIFY_TOKEN: &str = "CANARY-verify-0123456789";
    /// The one approved template. Its language is `en`, and its body is `News: {{1}}`.
    pub const TEMPLATE: &str = "news";

    /// Starts it on a free loopback port.
    pub async fn start() -> Self {
        let shared = Arc::new(Shared {
            record: Record::new("whatsapp"),
            sender: WebhookSender::new("/platforms/whatsapp"),
            state: watch::Sender::default(),
        });
        let routes = Router::new()
            .route("/files/{name}", get(api::download))
            .route("/{version}/{*path}", any(api::call));
        let server = Server::start(routes.with_state(shared.clone())).await;
        change(&shared.state, |state| state.url = server.url.clone());
        Self { server, shared }
    }

    /// The value for `whatsapp.api_url`.
    pub fn url(&self) -> String {
        self.server.url.clone()
    }

    /// What sends the webhook's requests.
    pub fn sender(&self) -> &WebhookSender {
        &self.shared.sender
    }

    /// Has a person write to the bot, and returns the message.
    pub fn say(&self, person: &str, text: &str) -> Value {
        self.say_with(person, "text", json!({ "body": text }), json!({}))
    }

    /// Has a person send a message of any kind, with `fields` merged into it. A null removes a field.
    pub fn say_with(&self, person: &str, kind: &str, content: Value, fields: Value) -> Value {
        let (phone, scoped_id) = ids_of(person);
        let message = json!({
            "id": self.shared.next_id(),
            "from": phone,
            "from_user_id": scoped_id,
            "timestamp": now().as_secs().to_string(),
            "type": kind,
            kind: content,
        });
        let message = overlaid(message, fields);
        let profile = json!({ "profile": { "name": format!("Person {person}") } });
        let ids = json!({ "wa_id": message["from"], "user_id": message["from_user_id"] });
        let value = json!({ "contacts": [overlaid(profile, ids)], "messages": [message] });

        let at: Option<u64> = text(&message["timestamp"]).and_then(|at| at.parse().ok());
        let chats = match text(&message["group_id"]) {
            Some(group) => vec![group],
            None => ["from", "from_user_id"]
                .iter()
                .filter_map(|key| text(&message[key]))
                .collect(),
        };
        change(&self.shared.state, |state| {
            for chat in chats {
                let heard_at = state.heard_at.entry(chat).or_default();
                *heard_at = at.unwrap_or_default().max(*heard_at);
            }
            state.last_said = value.clone();
        });
        self.push("messages", value);
        message
    }

    /// The content of a message that brings this file.
    pub fn file(&self, name: &str, media_type: &str, content: &[u8]) -> Value {
        json!({ "id": self.host(content), "mime_type": media_type, "filename": name })
    }

    /// Has a person press a button or choose from a list, and returns their message.
    pub fn press(&self, person: &str, under: &Posted, label: &str) -> Value {
        let id = under.token_of(label).expect("a button with that label");
        let kind = format!(
            "{}_reply",
            text(&under.request["interactive"]["type"]).unwrap_or_default()
        );
        let content = json!({ "type": kind, &kind: { "id": id, "title": label } });
        let group = (under.request["recipient_type"] == "group").then_some(&under.chat_id);
        let fields =
            json!({ "context": { "from": Self::NUMBER, "id": under.id }, "group_id": group });
        self.say_with(person, "interactive", content, fields)
    }

    /// Has the owner answer a person in the Business app, and returns the message.
    #[doc(hidden)]
    pub fn answer_by_hand(&self, person: &str, text: &str) -> Value {
        let echo = json!({
            "id": self.shared.next_id(),
            "from": Self::NUMBER,
            "timestamp": now().as_secs().to_string(),
            "type": "text",
            "text": { "body": text },
        });
        let (phone, scoped_id) = ids_of(person);
        let echo = overlaid(echo, json!({ "to": phone, "to_user_id": scoped_id }));
        self.push("smb_message_echoes", json!({ "message_echoes": [echo] }));
        echo
    }

    /// Stops the statuses that follow each send, so that a test can [`report`](Self::report) its own.
    #[doc(hidden)]
    pub fn stop_statuses(&self) {
        change(&self.shared.state, |state| state.is_silent = true);
    }

    /// Sends a status of one of the bot's messages, such as `read`, or `failed` with an error's code.
    pub fn report(&self, message: &Posted, status: &str, error: Option<u32>) {
        self.shared
            .report(&message.id, &message.request, status, error);
    }

    /// Makes it forget that a person has written, as if that was more than a day ago.
    #[doc(hidden)]
    pub fn close_window(&self, person: &str) {
        change(&self.shared.state, |state| state.heard_at.remove(person));
    }

    /// Replaces the answer of a method that only reads, such as `debug_token`.
    #[doc(hidden)]
    pub fn set_answer(&self, method: &str, answer: Value) {
        change(&self.shared.state, |state| {
            state.answers.insert(method.to_owned(), answer)
        });
    }

    /// Sends a change of any field. `value` gets the number's `metadata`, unless it has its own.
    pub fn push(&self, field: &str, value: Value) {
        self.shared.push(field, value);
    }

    /// A request with this body, signed as Meta signs it.
    pub fn signed(body: &[u8]) -> Request {
        let key = hmac::Key::new(hmac::HMAC_SHA256, Self::APP_SECRET.as_bytes());
        let signature = hex::encode(hmac::sign(&key, body));
        Request::post(body).with_header("X-Hub-Signature-256", format!("sha256={signature}"))
    }
}

/// A person's phone number, unless they hide it, and their business-scoped id.
fn ids_of(person: &str) -> (Option<&str>, String) {
    if person.contains('.') {
        (None, person.to_owned())
    } else {
        (Some(person), format!("DE.{person}"))
    }
}

impl Shared {
    fn next_id(&self) -> String {
        change(&self.state, |state| {
            state.last_id += 1;
            format!("wamid.{}==", state.last_id)
        })
    }

    fn push(&self, field: &str, value: Value) {
        let metadata = json!({
            "display_phone_number": FakeWhatsApp::NUMBER,
            "phone_number_id": FakeWhatsApp::NUMBER_ID,
        });
        let own = json!({ "messaging_product": "whatsapp", "metadata": metadata });
        let change = json!({ "field": field, "value": overlaid(own, value) });
        let entry = json!({ "id": api::BUSINESS_ACCOUNT, "changes": [change] });
        let body = json!({ "object": "whatsapp_business_account", "entry": [entry] });
        self.sender
            .queue(FakeWhatsApp::signed(body.to_string().as_bytes()));
    }

    fn report(&self, id: &str, request: &Value, status: &str, error: Option<u32>) {
        let status =
            json!({ "id": id, "status": status, "timestamp": now().as_secs().to_string() });
        let details = json!({
            "recipient_id": request["to"],
            "recipient_user_id": request["recipient"],
            "recipient_type": (request["recipient_type"] == "group").then_some("group"),
            "biz_opaque_callback_data": request["biz_opaque_callback_data"],
            "errors": error.map(|code| json!([{ "code": code, "title": "Not delivered" }])),
        });
        self.push(
            "messages",
            json!({ "statuses": [overlaid(status, details)] }),
        );
    }
}
