//! The Discord adapter. Not stable API.
//!
//! `shards` opens a session for each shard. `gateway` keeps a session's WebSocket alive, `receive`
//! stores its events in order, and `backlog` reads from history what was written while no session
//! was open. `rest` makes every request to the API.

mod backlog;
pub mod connector;
mod directory;
mod download;
mod endpoint;
mod errors;
mod examine;
mod format;
mod gateway;
mod interaction;
mod json;
mod limits;
mod message;
mod receive;
mod rest;
mod send;
mod shards;
mod thread;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lanegate_core::{
    Account, Adapter, AdapterError, Chunk, Edits, Files, Finding, Inbox, Mentions, NewThreads,
    Outbound, Pace, Reactions, Receipt, Reply, Route, SendError, Threads, async_trait,
};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use url::Url;

use crate::directory::{Channel, Directory};
use crate::message::Reader;
use crate::rest::Rest;

/// Discord allows 50 requests a second in all. Each channel's own limit comes in headers.
const ACCOUNT_GAP: Duration = Duration::from_millis(25);

/// The settings of one bot. It does not implement `Debug`, which would print the token.
pub struct Settings {
    /// The bot's token.
    pub token: String,
    /// Discord's address, without `/api`.
    pub api_url: Url,
    /// Whether a message in a channel gets a thread of its own.
    pub auto_thread: bool,
    /// Channels in which no thread is opened.
    pub free_response: Vec<String>,
    /// The roles that admit a member. Messages from history do not include their author's roles, so
    /// those are looked up when this list could change the outcome.
    pub allow_roles: Vec<String>,
}

/// The adapter for one Discord bot.
pub struct Discord {
    account: Account,
    settings: Settings,
    rest: Arc<Rest>,
    directory: Directory,
    /// The bot's user id.
    bot_id: OnceCell<String>,
    /// When a session was last begun. The next must keep its distance, even after a reconnection.
    last_identify: Mutex<Option<Instant>>,
    /// Whether the slash commands have been registered since the start.
    has_menu: AtomicBool,
}

impl Discord {
    /// Makes the adapter, without connecting.
    pub fn new(account: Account, settings: Settings) -> Self {
        let rest = Arc::new(Rest::new(&settings.token, &settings.api_url));
        Self {
            account,
            settings,
            rest,
            directory: Directory::new(),
            bot_id: OnceCell::new(),
            last_identify: Mutex::new(None),
            has_menu: AtomicBool::new(false),
        }
    }

    fn reader<'a>(&'a self, bot_id: &'a str, channel: &'a Channel) -> Reader<'a> {
        Reader {
            account: &self.account,
            bot_id,
            directory: &self.directory,
            channel,
        }
    }
}

#[async_trait]
impl Adapter for Discord {
    fn account(&self) -> Account {
        self.account.clone()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        Err(shards::run(self, &inbox).await)
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.send_text(message).await
    }

    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        format::render(reply)
    }

    fn pace(&self, _: &Route) -> Pace {
        Pace::new(Duration::ZERO, ACCOUNT_GAP)
    }

    async fn typing(&self, route: &Route) {
        self.rest.typing(route).await;
    }

    fn max_buttons(&self) -> usize {
        send::MAX_BUTTONS
    }

    fn edits(&self) -> Option<&dyn Edits> {
        Some(&*self.rest)
    }

    fn files(&self) -> Option<&dyn Files> {
        Some(self)
    }

    fn mentions(&self) -> Option<&dyn Mentions> {
        Some(self)
    }

    fn new_threads(&self) -> Option<&dyn NewThreads> {
        Some(self)
    }

    fn threads(&self) -> Option<&dyn Threads> {
        Some(self)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(&*self.rest)
    }

    async fn examine(&self) -> Vec<Finding> {
        examine::examine(&self.rest).await
    }
}
