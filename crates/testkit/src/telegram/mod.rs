//! A stand-in for Telegram, and what a test can make its users do.

mod api;
mod messages;
mod stand_in;

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::{get, post};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::server::{Server, change, now, overlaid, patiently, text, when};
use crate::{Posted, Record};

const MENTION: &str = "@test_bot";
const DRAFT_LIFETIME: Duration = Duration::from_secs(30);

/// A Bot API server for one bot, `@test_bot`. Like the real one, it keeps updates until they are
/// confirmed, and refuses broken HTML, texts that are blank or too long, and General's thread id.
/// It also refuses an edit that changes nothing, a reply to a message that is gone, and a send to
/// a channel's direct messages that names no topic. A poll that soon repeats its offset gets one
/// update only.
///
/// Like an older server, it has no [drafts](Self::enable_drafts) and no
/// [rich messages](Self::enable_rich_messages) until they are turned on.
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
    /// The offset of the last poll, and when it began.
    last_poll: Option<(i64, Instant)>,
    webhook: String,
    stalls_empty_polls: bool,
    has_drafts: bool,
    has_rich_messages: bool,
    local_files: Option<PathBuf>,
    /// The last draft in each chat, by the chat's id.
    drafts: HashMap<String, Draft>,
    /// The ids of the chat and the message, for each message that a person has sent.
    written: HashSet<(String, String)>,
    /// The ids of the chats that hold a channel's direct messages.
    direct_chats: HashSet<String>,
    /// The ids of the forums in which someone has written.
    forums: HashSet<String>,
}

struct Draft {
    text: String,
    request: Value,
    shown_at: Instant,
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
            telegram.note(&update["message"]);
            telegram.note(&update["message"]["reply_to_message"]);
            telegram.note(&update["channel_post"]);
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

    /// Someone deletes a message that [`say`](Self::say) has returned. Telegram does not tell bots.
    pub fn delete(&self, message: &Value) {
        if let Some(key) = key_of(message) {
            change(&self.shared.state, |telegram| telegram.written.remove(&key));
        }
    }

    /// Makes `sendMessageDraft` work. An answer in a DM then grows as a [draft](Self::draft), which
    /// is not among the [posted](Record::posted) messages.
    #[doc(hidden)]
    pub fn enable_drafts(&self) {
        change(&self.shared.state, |telegram| telegram.has_drafts = true);
    }

    /// Makes `sendRichMessage` work. In the text of such a message, tabs divide a table's cells.
    #[doc(hidden)]
    pub fn enable_rich_messages(&self) {
        change(&self.shared.state, |telegram| {
            telegram.has_rich_messages = true
        });
    }

    /// Makes `getFile` answer with a path in `folder`, as a server in `--local` mode does. The path
    /// ends with the `file_id`, and the test must put the file there.
    #[doc(hidden)]
    pub fn enable_local_mode(&self, folder: impl Into<PathBuf>) {
        change(&self.shared.state, |telegram| {
            telegram.local_files = Some(folder.into())
        });
    }

    /// The draft that `user` sees. It lasts for 30 seconds, or until the bot sends them a message.
    pub fn draft(&self, user: i64) -> Option<String> {
        let telegram = self.shared.state.borrow();
        Some(telegram.draft(user)?.text.clone())
    }

    /// Waits until `user` sees a draft that contains `text`.
    #[doc(hidden)]
    pub async fn wait_for_draft(&self, user: i64, text: &str) {
        let shown = when(&self.shared.state, |telegram| {
            telegram.draft(user)?.text.contains(text).then_some(())
        });
        patiently(&format!("a draft with {text:?}"), shown).await;
    }

    /// `user` presses the stop button of the draft that they see.
    #[doc(hidden)]
    pub fn stop_draft(&self, user: i64) {
        let draft = change(&self.shared.state, |telegram| {
            telegram.drafts.remove(&user.to_string())
        });
        let request = draft.map(|draft| draft.request).unwrap_or_default();
        assert_eq!(request["can_stop"], true, "a draft with a stop button");
        let stopped = overlaid(
            json!({ "chat": { "id": user, "type": "private" }, "draft_id": request["draft_id"] }),
            json!({ "message_thread_id": request["message_thread_id"] }),
        );
        self.push(json!({ "stopped_message_generation": stopped }));
    }

    /// Registers a webhook as another program would, so that polls fail. An empty `url` removes it.
    pub fn set_webhook(&self, url: &str) {
        change(&self.shared.state, |telegram| {
            url.clone_into(&mut telegram.webhook)
        });
    }

    /// Makes a poll that finds no update stay open past its timeout, until one comes. The gateway
    /// then goes on waiting for the rest of an album, however slow the test is.
    #[doc(hidden)]
    pub fn stall_polls_when_empty(&self, stalls: bool) {
        change(&self.shared.state, |telegram| {
            telegram.stalls_empty_polls = stalls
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

    /// Remembers a person's message, and what kind of chat it is in.
    fn note(&mut self, message: &Value) {
        let Some(key) = key_of(message) else {
            return;
        };
        if message["chat"]["is_direct_messages"] == true {
            self.direct_chats.insert(key.0.clone());
        }
        if message["chat"]["is_forum"] == true {
            self.forums.insert(key.0.clone());
        }
        self.written.insert(key);
    }

    fn draft(&self, user: i64) -> Option<&Draft> {
        let draft = self.drafts.get(&user.to_string())?;
        (draft.shown_at.elapsed() < DRAFT_LIFETIME).then_some(draft)
    }
}

/// The ids of a message's chat and of the message.
fn key_of(message: &Value) -> Option<(String, String)> {
    text(&message["chat"]["id"]).zip(text(&message["message_id"]))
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
