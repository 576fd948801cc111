//! A stand-in for Telegram, and what a test can make its users do.

mod api;
mod stand_in;

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::server::{Server, change, now, overlaid, patiently, when};
use crate::{Posted, Record};

const MENTION: &str = "@test_bot";

/// A Bot API server for one bot, `@test_bot`. Like the real one, it keeps updates until they are
/// confirmed, and refuses broken HTML, texts that are blank or too long, and General's thread id.
///
/// ```no_run
/// use lanegate_testkit::{FakeModel, FakeTelegram, Script};
///
/// # async fn test(home: &std::path::Path) -> Result<(), lanegate::BoxError> {
/// let telegram = FakeTelegram::start().await;
/// let model = FakeModel::start().await;
/// let config = format!(
///     "telegram = {{ token = '{}', api_url = '{}', allow_users = [7] }}
///      agent = {{ provider = 'openai', model = 'any', base_url = '{}' }}",
///     telegram.token(),
///     telegram.url(),
///     model.url(),
/// );
/// std::fs::write(home.join("config.toml"), config)?;
/// let running = lanegate::Gateway::new().start(home).await?;
///
/// model.script("weather", Script::Answer("Rain.".into()));
/// telegram.say(7, "How is the weather?");
/// telegram.wait_for("Rain.").await;
/// # Ok(running.shutdown().await?)
/// # }
/// ```
pub struct FakeTelegram {
    server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    record: Record,
    state: watch::Sender<Telegram>,
}

#[derive(Default)]
struct Telegram {
    token: String,
    last_id: i64,
    unconfirmed: VecDeque<Value>,
    last_update: Value,
    webhook: String,
}

impl Deref for FakeTelegram {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.shared.record
    }
}

impl FakeTelegram {
    /// Starts it on a free loopback port, with a token of its own.
    pub async fn start() -> Self {
        let shared = Arc::new(Shared {
            record: Record::new("telegram"),
            state: watch::Sender::default(),
        });
        let routes = Router::new()
            .route("/{bot}/{method}", post(api::call))
            .route("/file/{bot}/files/{name}", get(api::download));
        let server = Server::start(routes.with_state(shared.clone())).await;
        let port = server.url.rsplit(':').next().unwrap_or_default();
        change(&shared.state, |telegram| {
            telegram.token = format!("{}:CANARYtokenCANARYtokenCANARYtoken{port}", api::BOT_ID)
        });
        Self { server, shared }
    }

    /// The value for `telegram.api_url`.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The value for `telegram.token`.
    pub fn token(&self) -> String {
        self.shared.state.borrow().token.clone()
    }

    /// `user` writes in a DM. Returns the message as the Bot API shows it.
    pub fn say(&self, user: i64, text: &str) -> Value {
        self.say_with(user, text, json!({}))
    }

    /// `user` writes in a forum: in a topic, or with `None` in General.
    pub fn say_in_forum(&self, user: i64, chat: i64, topic: Option<i64>, text: &str) -> Value {
        let chat = json!({ "id": chat, "type": "supergroup", "title": "Team", "is_forum": true });
        let mut fields = topic_fields(topic);
        fields["chat"] = chat;
        self.say_with(user, text, fields)
    }

    /// Like [`say`](Self::say), with `fields` laid over the message. A null removes a field.
    pub fn say_with(&self, user: i64, text: &str, fields: Value) -> Value {
        let mut message = json!({
            "message_id": change(&self.shared.state, Telegram::next_id),
            "date": now().as_secs(),
            "chat": { "id": user, "type": "private", "first_name": format!("User{user}") },
            "from": person(user),
            "text": text,
        });
        if let Some((before, _)) = text.split_once(MENTION) {
            let offset = before.encode_utf16().count();
            let mention = json!({ "type": "mention", "offset": offset, "length": MENTION.len() });
            message["entities"] = json!([mention]);
        }
        let message = overlaid(message, fields);
        self.push(json!({ "message": message }));
        message
    }

    /// Queues any update, and gives it an `update_id`.
    pub fn push(&self, mut update: Value) {
        change(&self.shared.state, |telegram| {
            update["update_id"] = telegram.next_id().into();
            telegram.last_update = update.clone();
            telegram.unconfirmed.push_back(update);
        });
    }

    /// The value for a message's `document`, `voice` or the like, or for one size of its `photo`.
    pub fn file(&self, name: &str, media_type: &str, content: &[u8]) -> Value {
        json!({
            "file_id": self.host(content),
            "file_name": name,
            "mime_type": media_type,
            "file_size": content.len(),
        })
    }

    /// `user` presses the button with this label.
    pub fn press(&self, user: i64, under: &Posted, label: &str) {
        let chat_id: i64 = under.chat_id.parse().unwrap_or_default();
        let topic = under.thread_id().and_then(|topic| topic.parse().ok());
        let chat_type = if chat_id < 0 { "supergroup" } else { "private" };
        let message = json!({
            "message_id": under.id.parse::<i64>().ok(),
            "date": now().as_secs(),
            "chat": { "id": chat_id, "type": chat_type, "is_forum": topic.is_some() },
        });
        let query = json!({
            "id": change(&self.shared.state, Telegram::next_id).to_string(),
            "from": person(user),
            "message": overlaid(message, topic_fields(topic)),
            "data": under.token_of(label).expect("a button with this label"),
        });
        self.push(json!({ "callback_query": query }));
    }

    /// Registers a webhook as another program would, so that polls fail. An empty `url` removes it.
    pub fn set_webhook(&self, url: &str) {
        change(&self.shared.state, |telegram| {
            url.clone_into(&mut telegram.webhook)
        });
    }

    /// How many updates the bot has not confirmed.
    pub fn unconfirmed(&self) -> usize {
        self.shared.state.borrow().unconfirmed.len()
    }

    /// Waits until the bot has confirmed every update.
    pub async fn all_confirmed(&self) {
        let confirmed = when(&self.shared.state, |telegram| {
            telegram.unconfirmed.is_empty().then_some(())
        });
        patiently("every update to be confirmed", confirmed).await;
    }
}

impl Telegram {
    fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }
}

/// The fields that put a message into a forum's topic. A message in General has none.
fn topic_fields(topic: Option<i64>) -> Value {
    match topic {
        Some(topic) => json!({ "message_thread_id": topic, "is_topic_message": true }),
        None => json!({}),
    }
}

fn person(user: i64) -> Value {
    json!({ "id": user, "is_bot": false, "first_name": format!("User{user}") })
}
