//! The Telegram adapter. Not stable API.

mod album;
mod api;
mod examine;
mod fault;
mod files;
mod format;
mod poll;
mod receive;
mod send;
mod update;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lanegate_core::{
    Account, Adapter, AdapterError, Chunk, Edits, Files, Finding, Inbox, Outbound, Pace, Reactions,
    Receipt, Reply, Route, SendError, async_trait,
};
use tokio::sync::OnceCell;
use url::Url;

use crate::api::Api;
use crate::update::Me;
pub use crate::webhook::{Undelivered, Webhook};

/// Telegram allows about a message a second in a chat, 20 a minute in a group, and 30 a second in all.
const CHAT_GAP: Duration = Duration::from_secs(1);
const GROUP_GAP: Duration = Duration::from_secs(3);
const ACCOUNT_GAP: Duration = Duration::from_millis(34);

pub struct Telegram {
    account: Account,
    api: Arc<Api>,
    poll_timeout: Duration,
    webhook: Option<Arc<Webhook>>,
    me: OnceCell<Me>,
    has_menu: AtomicBool,
}

impl Telegram {
    /// Connects to nothing yet.
    pub fn new(account: Account, token: String, api_url: Url, poll_timeout: Duration) -> Self {
        let api = Arc::new(Api::new(token, api_url));
        Self {
            account,
            api,
            poll_timeout,
            webhook: None,
            me: OnceCell::new(),
            has_menu: AtomicBool::new(false),
        }
    }

    /// Has it receive through `webhook`, if there is one, instead of polling.
    #[must_use]
    pub fn with_webhook(self, webhook: Option<Arc<Webhook>>) -> Self {
        Self { webhook, ..self }
    }
}

#[async_trait]
impl Adapter for Telegram {
    fn account(&self) -> Account {
        self.account.clone()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        receive::run(self, &inbox).await
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.api.send(message).await
    }

    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        format::render(reply, format::MAX_LENGTH)
    }

    fn pace(&self, route: &Route) -> Pace {
        Pace::new(
            if route.chat_id().starts_with('-') {
                GROUP_GAP
            } else {
                CHAT_GAP
            },
            ACCOUNT_GAP,
        )
    }

    async fn typing(&self, route: &Route) {
        self.api.typing(route).await;
    }

    fn max_buttons(&self) -> usize {
        100
    }

    fn edits(&self) -> Option<&dyn Edits> {
        Some(&*self.api)
    }

    fn files(&self) -> Option<&dyn Files> {
        Some(&*self.api)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(&*self.api)
    }

    async fn examine(&self) -> Vec<Finding> {
        examine::examine(self).await
    }
}
