//! The Discord adapter. Not stable API.

mod backlog;
pub mod connector;
mod directory;
mod examine;
mod fault;
mod format;
mod interaction;
mod limits;
mod message;
mod receive;
mod rest;
mod send;
mod socket;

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

/// No `Debug` here, which would print the token.
pub struct Settings {
    pub token: String,
    pub api_url: Url,
    pub auto_thread: bool,
    /// Channels in which no thread is opened.
    pub free_response: Vec<String>,
    /// History does not tell roles, so they are looked up where these could matter.
    pub allow_roles: Vec<String>,
}

pub struct Discord {
    account: Account,
    settings: Settings,
    rest: Arc<Rest>,
    has_menu: AtomicBool,
}

impl Discord {
    /// Connects to nothing yet.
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
