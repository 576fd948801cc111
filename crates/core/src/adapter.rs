use std::time::Duration;

use async_trait::async_trait;

use crate::{Account, Inbox, Reply, Route, SendKind};

/// One bot account on one platform. Access, order, retries and pacing are the gateway's work, not the adapter's.
#[async_trait]
pub trait Adapter: Send + Sync + 'static {
    /// The account that it serves.
    fn account(&self) -> Account;

    /// Hands messages to `inbox` until the gateway drops the future. It acknowledges a message to the platform
    /// only after [`Inbox::accept`] succeeds, and outlasts passing faults by itself: an error is final.
    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError>;

    /// Makes one attempt to send one chunk.
    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError>;

    /// Formats a reply as the chunks that [`send`](Self::send) will be given. By default it is one chunk, unchanged.
    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        vec![Chunk::new(reply.text())]
    }

    /// How quickly the platform lets the bot send to `route`. By default there is no limit.
    fn pace(&self, _route: &Route) -> Pace {
        Pace::default()
    }

    /// Shows that an answer is on its way. It is called every 4 seconds during a turn.
    async fn typing(&self, _route: &Route) {}
}

/// A fault that ends an adapter, such as a rejected token. Its text should name the cause and the mend.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct AdapterError(String);

impl AdapterError {
    /// An error with this text.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// As much of a reply as one message holds, in the platform's own format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    text: String,
}

impl Chunk {
    /// A chunk of text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into() }
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// One chunk from the outbox.
#[derive(Clone, Debug)]
pub struct Outbound {
    pub(crate) id: i64,
    pub(crate) route: Route,
    pub(crate) kind: SendKind,
    pub(crate) text: String,
    pub(crate) in_reply_to: Option<String>,
}

impl Outbound {
    /// Its number in the outbox. That is the same on each attempt, so it can serve as an idempotency key.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// Where it goes. Never send it anywhere else.
    pub fn route(&self) -> &Route {
        &self.route
    }

    /// Why it is sent.
    pub fn kind(&self) -> SendKind {
        self.kind
    }

    /// The chunk, as [`Adapter::render`] made it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The platform's id for the message that it answers.
    pub fn in_reply_to(&self) -> Option<&str> {
        self.in_reply_to.as_deref()
    }
}

/// The platform's word that it took a chunk.
#[derive(Clone, Debug, Default)]
pub struct Receipt {
    message_id: Option<String>,
}

impl Receipt {
    /// A receipt with the platform's id for the new message.
    pub fn new(message_id: impl Into<String>) -> Self {
        Self { message_id: Some(message_id.into()) }
    }

    /// That id, if the platform gave one.
    pub fn message_id(&self) -> Option<&str> {
        self.message_id.as_deref()
    }
}

/// Why a send did not succeed, which decides what the gateway does next. Keep secrets out of the texts.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// A rate limit: the whole chat waits this long.
    #[error("rate-limited for {} s", .0.as_secs())]
    RetryAfter(Duration),
    /// It was certainly not delivered, and may be later: it is retried for 24 hours.
    #[error("{0}")]
    NotSent(String),
    /// It may have been delivered: it is sent once more at most.
    #[error("it may have arrived: {0}")]
    Unconfirmed(String),
    /// The platform will never take it: it stays in `lanegate outbox`, and later chunks go on.
    #[error("{0}")]
    Rejected(String),
    /// The chat now has this id: its sessions, settings and sends follow it.
    #[error("the chat moved to {0}")]
    ChatMoved(String),
}

/// The least time between sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    chat: Duration,
    account: Duration,
}

impl Pace {
    /// The gap between two sends to one chat, and between any two sends of the account.
    pub fn new(chat: Duration, account: Duration) -> Self {
        Self { chat, account }
    }

    /// The gap within one chat.
    pub fn chat(self) -> Duration {
        self.chat
    }

    /// The gap within the account.
    pub fn account(self) -> Duration {
        self.account
    }
}

/// A chat command, for a platform's command menu.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandInfo {
    pub(crate) name: String,
    pub(crate) description: String,
}

impl CommandInfo {
    /// Its name, without the slash.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One line about it.
    pub fn description(&self) -> &str {
        &self.description
    }
}
