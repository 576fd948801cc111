//! The Slack adapter, in Socket Mode. Not stable API.

mod api;
pub mod connector;
mod envelope;
mod examine;
mod fault;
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

/// No `Debug` here, which would print the tokens.
pub struct Settings {
    pub bot_token: String,
    pub app_token: String,
    pub api_url: Url,
    /// Whether a message at the top of a channel begins a thread, and so a session.
    pub reply_in_thread: bool,
    /// The same for DMs.
    pub thread_dms: bool,
}

pub struct Slack {
    account: Account,
    settings: Settings,
    api: Api,
}

impl Slack {
    /// Connects to nothing yet.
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
        25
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
        examine::examine(self).await
    }
}
