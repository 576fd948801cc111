mod api;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use axum::Router;
use axum::routing::post;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::server::{Server, change, patiently, when};

/// A Bot API server for one bot, `@test_bot`. Like the real one, it keeps updates until they are confirmed, and
/// refuses broken HTML, texts that are blank or too long, and General's thread id.
pub struct FakeTelegram {
    server: Server,
    state: Arc<watch::Sender<Telegram>>,
}

#[derive(Default)]
struct Telegram {
    token: String,
    last_id: i64,
    unconfirmed: VecDeque<Value>,
    calls: Vec<(String, Value)>,
    faults: Vec<(String, Fault)>,
    posted: Vec<Posted>,
}

/// What a call does instead of succeeding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// An error with this code and description.
    Refuse(u16, String),
    /// A 429 with this many seconds.
    RetryAfter(u32),
    /// The error of a group that has become this supergroup.
    Migrated(i64),
    /// No effect and no answer, as on a half-open connection.
    Stall,
    /// No effect, and the connection breaks.
    Reset,
    /// The call takes effect, and then the connection breaks.
    LoseAnswer,
}

/// A message from the bot.
#[derive(Clone, Debug)]
pub struct Posted {
    request: Value,
    text: String,
}

impl Posted {
    /// The text as people see it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The chat.
    pub fn chat_id(&self) -> i64 {
        self.request["chat_id"].as_i64().unwrap_or_default()
    }

    /// The topic, unless it went to General or a chat without topics.
    pub fn thread_id(&self) -> Option<i64> {
        self.request["message_thread_id"].as_i64()
    }

    /// The `sendMessage` parameters.
    pub fn request(&self) -> &Value {
        &self.request
    }
}

impl FakeTelegram {
    /// Starts it on a free loopback port, with a token of its own.
    pub async fn start() -> Self {
        let state = Arc::<watch::Sender<Telegram>>::default();
        let server =
            Server::start(Router::new().route("/{bot}/{method}", post(api::call)).with_state(state.clone()))
                .await;
        let port = server.url.rsplit(':').next().unwrap_or_default();
        change(&state, |telegram| {
            telegram.token = format!("{}:CANARYtokenCANARYtokenCANARYtoken{port}", api::BOT_ID)
        });
        Self { server, state }
    }

    /// The value for `telegram.api_url`.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The value for `telegram.token`.
    pub fn token(&self) -> String {
        self.state.borrow().token.clone()
    }

    /// `user` writes in a DM. Gives the message.
    pub fn say(&self, user: i64, text: &str) -> Value {
        self.say_with(user, text, json!({}))
    }

    /// `user` writes in a forum: in a topic, or with `None` in General.
    pub fn say_in_forum(&self, user: i64, chat: i64, topic: Option<i64>, text: &str) -> Value {
        let chat = json!({ "id": chat, "type": "supergroup", "title": "Team", "is_forum": true });
        self.say_with(
            user,
            text,
            json!({ "chat": chat, "message_thread_id": topic, "is_topic_message": topic.map(|_| true) }),
        )
    }

    /// Like [`say`](Self::say), with `fields` laid over the message. A null removes a field.
    pub fn say_with(&self, user: i64, text: &str, fields: Value) -> Value {
        let mut message = json!({
            "message_id": change(&self.state, Telegram::next_id),
            "date": SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            "chat": { "id": user, "type": "private", "first_name": format!("User{user}") },
            "from": { "id": user, "is_bot": false, "first_name": format!("User{user}") },
            "text": text,
        });
        if let Some((before, _)) = text.split_once("@test_bot") {
            message["entities"] =
                json!([{ "type": "mention", "offset": before.encode_utf16().count(), "length": 9 }]);
        }
        let own = message.as_object_mut().expect("an object");
        own.extend(fields.as_object().cloned().expect("`fields` is an object"));
        own.retain(|_, value| !value.is_null());
        self.push(json!({ "message": message }));
        message
    }

    /// Queues any update, and gives it an `update_id`.
    pub fn push(&self, mut update: Value) {
        change(&self.state, |telegram| {
            update["update_id"] = telegram.next_id().into();
            telegram.unconfirmed.push_back(update);
        });
    }

    /// Spoils the next call of a method, such as `sendMessage`, that no earlier fault is meant for.
    pub fn fail_next(&self, method: &str, fault: Fault) {
        change(&self.state, |telegram| telegram.faults.push((method.to_lowercase(), fault)));
    }

    /// Everything that the bot has posted.
    pub fn posted(&self) -> Vec<Posted> {
        self.state.borrow().posted.clone()
    }

    /// Waits for a message from the bot that contains `text`.
    pub async fn wait_for(&self, text: &str) -> Posted {
        let find =
            |telegram: &Telegram| telegram.posted.iter().find(|posted| posted.text.contains(text)).cloned();
        patiently(&format!("a message with {text:?}"), when(&self.state, find)).await
    }

    /// Waits until a method has been called `times` times, and gives the parameters of all its calls.
    pub async fn called(&self, method: &str, times: usize) -> Vec<Value> {
        let find = |telegram: &Telegram| {
            let calls = telegram.calls.iter().filter(|(name, _)| name.eq_ignore_ascii_case(method));
            Some(calls.map(|(_, parameters)| parameters.clone()).collect::<Vec<_>>())
                .filter(|calls| calls.len() >= times)
        };
        patiently(&format!("{times} calls of {method}"), when(&self.state, find)).await
    }

    /// How many updates the bot has not confirmed.
    pub fn unconfirmed(&self) -> usize {
        self.state.borrow().unconfirmed.len()
    }

    /// Waits until the bot has confirmed every update.
    pub async fn all_confirmed(&self) {
        patiently(
            "every update to be confirmed",
            when(&self.state, |it| it.unconfirmed.is_empty().then_some(())),
        )
        .await;
    }
}

impl Telegram {
    fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }
}
