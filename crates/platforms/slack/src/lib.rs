//! The Slack adapter, in Socket Mode. Not stable API.
//!
//! `socket` keeps a WebSocket open, `receive` stores and acknowledges what arrives on it, and `api`
//! makes every call to the Web API.

mod api;
pub mod connector;
mod envelope;
mod errors;
mod examine;
mod files;
mod message;
mod mrkdwn;
mod names;
mod receive;
mod send;
mod socket;

use std::time::Duration;

use lanegate_core::{
    Account, Adapter, AdapterError, Chunk, Edits, Files, Finding, Inbox, Outbound, Pace, Reactions,
    Receipt, Reply, Route, SendError, async_trait,
};
use url::Url;

use crate::api::Api;

/// Slack allows about a post a second in a channel, and 50 edits a minute in a workspace.
const CHAT_GAP: Duration = Duration::from_secs(1);
const EDIT_GAP: Duration = Duration::from_millis(1200);

/// The settings of one app. It does not implement `Debug`, which would print the tokens.
pub struct Settings {
    /// The token for the Web API, which begins with `xoxb-`.
    pub bot_token: String,
    /// The token for Socket Mode, which begins with `xapp-`.
    pub app_token: String,
    /// The Web API's address, which usually ends in `/api`.
    pub api_url: Url,
    /// Whether a top-level message in a channel begins a thread, and so a session.
    pub reply_in_thread: bool,
    /// Whether a top-level message in a DM begins a thread, and so a session.
    pub thread_dms: bool,
}

/// The adapter for one Slack app in one workspace.
pub struct Slack {
    account: Account,
    settings: Settings,
    api: Api,
}

impl Slack {
    /// Makes the adapter, without connecting.
    pub fn new(account: Account, settings: Settings) -> Self {
        Self {
            account,
            api: Api::new(&settings),
            settings,
        }
    }
}

#[async_trait]
impl Adapter for Slack {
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
        mrkdwn::render(reply)
    }

    fn pace(&self, _: &Route) -> Pace {
        Pace::new(CHAT_GAP, Duration::ZERO).with_edits(EDIT_GAP)
    }

    fn max_buttons(&self) -> usize {
        send::MAX_BUTTONS
    }

    fn edits(&self) -> Option<&dyn Edits> {
        Some(&self.api)
    }

    fn files(&self) -> Option<&dyn Files> {
        Some(&self.api)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(&self.api)
    }

    async fn examine(&self) -> Vec<Finding> {
        examine::examine(&self.api).await
    }
}
