//! The Telegram adapter. Not stable API.

mod api;
mod fault;
mod format;
mod poll;
mod send;
mod update;

use std::time::Duration;

use lanegate_core::{
    Account, Adapter, AdapterError, Chunk, Inbox, Outbound, Pace, Receipt, Reply, Route, SendError,
    async_trait,
};
use url::Url;

use crate::api::Api;

/// Telegram allows about a message a second in a chat, 20 a minute in a group, and 30 a second in all.
const CHAT_GAP: Duration = Duration::from_secs(1);
const GROUP_GAP: Duration = Duration::from_secs(3);
const ACCOUNT_GAP: Duration = Duration::from_millis(34);

pub struct Telegram {
    account: Account,
    api: Api,
    poll_timeout: Duration,
}

impl Telegram {
    /// Connects to nothing yet.
    pub fn new(account: Account, token: String, api_url: Url, poll_timeout: Duration) -> Self {
        Self { account, api: Api::new(token, api_url), poll_timeout }
    }
}

#[async_trait]
impl Adapter for Telegram {
    fn account(&self) -> Account {
        self.account.clone()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        poll::run(self, &inbox).await
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        send::message(&self.api, message).await
    }

    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        format::render(reply).into_iter().map(Chunk::new).collect()
    }

    fn pace(&self, route: &Route) -> Pace {
        Pace::new(if route.chat_id().starts_with('-') { GROUP_GAP } else { CHAT_GAP }, ACCOUNT_GAP)
    }

    async fn typing(&self, route: &Route) {
        send::typing(&self.api, route).await;
    }
}
