//! The Slack adapter, in Socket Mode. Not stable API.
//!
//! `socket` keeps a WebSocket open, `receive` stores and acknowledges what arrives on it, and
//! `backlog` reads what was missed. `content` reads what a message shows, and `layout` decides what
//! an answer shows. `api` makes every call to the Web API.

mod api;
mod backlog;
pub mod connector;
mod content;
mod emoji;
mod envelope;
mod errors;
mod examine;
mod files;
mod history;
mod json;
mod layout;
mod markdown;
mod message;
mod mrkdwn;
mod names;
mod receive;
mod respond;
mod send;
mod socket;
mod status;
mod stream;
mod tags;
mod threads;
mod ts;

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lanegate_adapter::Failure;
use lanegate_core::{
    Account, Adapter, AdapterError, Chunk, Edits, Files, Finding, Inbox, Mentions, NewThreads,
    Outbound, Pace, Reactions, Receipt, Reply, Route, SendError, Statuses, Streams, Threads,
    async_trait,
};
use url::Url;

use crate::api::Api;
use crate::history::History;
use crate::message::Me;
use crate::names::Names;
use crate::respond::ResponseUrls;
use crate::stream::Slots;

/// Slack allows about a post a second in a channel, and 50 edits a minute in a workspace.
const CHAT_GAP: Duration = Duration::from_secs(1);
const EDIT_GAP: Duration = Duration::from_millis(1200);
/// Slack allows bursts, so answers that end at the same time need not wait for each other.
const EDIT_BURST: u32 = 25;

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
    me: OnceLock<Me>,
    names: Names,
    history: History,
    streams: Slots,
    response_urls: ResponseUrls,
    has_opened_socket: AtomicBool,
}

impl Slack {
    /// Makes the adapter, without connecting.
    pub fn new(account: Account, settings: Settings) -> Self {
        Self {
            account,
            api: Api::new(&settings),
            settings,
            me: OnceLock::new(),
            names: Names::new(),
            history: History::new(),
            streams: Slots::default(),
            response_urls: ResponseUrls::new(),
            has_opened_socket: AtomicBool::new(false),
        }
    }

    /// Checks the bot token. Returns the bot's identity, and its scopes if Slack lists them.
    async fn sign_in(&self) -> Result<(&Me, Option<String>), Failure> {
        let (identity, scopes) = self.api.test_auth().await?;
        let me = serde_json::from_value(identity).map_err(|_| errors::not_slack())?;
        Ok((self.me.get_or_init(|| me), scopes))
    }

    /// The bot's identity, which a turn may need before the socket is open.
    async fn me(&self) -> Result<&Me, Failure> {
        match self.me.get() {
            Some(me) => Ok(me),
            None => Ok(self.sign_in().await?.0),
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
        self.post(message).await
    }

    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        if reply.is_markdown() {
            markdown::render(reply.text())
        } else {
            mrkdwn::render(reply)
        }
    }

    fn pace(&self, _: &Route) -> Pace {
        Pace::new(CHAT_GAP, Duration::ZERO)
            .with_edits(EDIT_GAP)
            .with_edit_burst(EDIT_BURST)
    }

    fn mentions(&self) -> Option<&dyn Mentions> {
        Some(self)
    }

    fn new_threads(&self) -> Option<&dyn NewThreads> {
        Some(self)
    }

    fn max_buttons(&self) -> usize {
        layout::MAX_BUTTONS
    }

    fn edits(&self) -> Option<&dyn Edits> {
        Some(self)
    }

    /// Slack has streams and statuses only in threads.
    fn streams(&self, route: &Route) -> Option<&dyn Streams> {
        route.thread_id()?;
        Some(self)
    }

    fn statuses(&self, route: &Route) -> Option<&dyn Statuses> {
        route.thread_id()?;
        Some(&self.api)
    }

    fn threads(&self) -> Option<&dyn Threads> {
        Some(self)
    }

    fn files(&self) -> Option<&dyn Files> {
        Some(&self.api)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(self)
    }

    async fn examine(&self) -> Vec<Finding> {
        examine::examine(&self.api).await
    }
}
