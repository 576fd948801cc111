//! The Discord adapter. Not stable API.
//!
//! `gateway` keeps the WebSocket session alive, `receive` stores its events in order, and `backlog`
//! reads from history what was written while no session was open. `rest` makes every HTTP request.

mod backlog;
pub mod connector;
mod directory;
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

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lanegate_core::{
    Account, Adapter, AdapterError, Chunk, Edits, Files, Finding, Inbox, Outbound, Pace, Reactions,
    Receipt, Reply, Route, SendError, async_trait,
};
use url::Url;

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
            has_menu: AtomicBool::new(false),
        }
    }
}

#[async_trait]
impl Adapter for Discord {
    fn account(&self) -> Account {
        self.account.clone()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        receive::run(self, &inbox).await
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.rest.send(message).await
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
        Some(&*self.rest)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(&*self.rest)
    }

    async fn examine(&self) -> Vec<Finding> {
        examine::examine(&self.rest).await
    }
}
