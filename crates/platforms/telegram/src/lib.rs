//! Lanegate's connector for Telegram, which receives by polling or by webhook. Not stable API.
//!
//! It calls the Bot API through the HTTP client of `lanegate-adapter`, and reads updates as plain
//! JSON. Telegram often adds new kinds of content, and a strictly typed message would lose the text
//! that comes with them.

mod api;
pub mod connector;
mod drafts;
mod errors;
mod examine;
mod files;
mod format;
mod gather;
mod held;
mod mentions;
mod poll;
mod receive;
mod replies;
mod send;
mod topics;
mod update;
mod webhook;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lanegate_adapter::connector::Webhook;
use lanegate_core::{
    Account, Adapter, AdapterError, Chunk, Edits, Files, Finding, Inbox, Mentions, NewThreads,
    Outbound, Pace, Reactions, Receipt, Reply, Route, SendError, Streams, async_trait,
};
use tokio::sync::OnceCell;

use crate::api::Api;
use crate::drafts::Drafts;
use crate::held::HeldUpdates;
use crate::receive::PressAnswers;
use crate::replies::Replies;
use crate::update::Me;
use crate::webhook::Registration;

// Telegram allows about one message a second in a chat, 20 a minute in a group, and 30 a second
// for the whole bot.
const CHAT_GAP: Duration = Duration::from_secs(1);
const GROUP_GAP: Duration = Duration::from_secs(3);
const ACCOUNT_GAP: Duration = Duration::from_millis(34);
const MAX_BUTTONS: usize = 100;

/// One bot's adapter.
struct Telegram {
    account: Account,
    api: Arc<Api>,
    poll_timeout: Duration,
    /// `None` if the bot polls.
    registration: Option<Registration>,
    /// The directory in which a Bot API server on this machine keeps its files.
    local_files: Option<PathBuf>,
    /// Whether the config allows rich messages.
    draws_tables: bool,
    /// Whether the server has shown that it is too old for rich messages.
    lacks_rich_messages: AtomicBool,
    me: OnceCell<Me>,
    /// Whether the command menu has been published, which a reconnection need not repeat.
    has_menu: AtomicBool,
    held: HeldUpdates,
    press_answers: PressAnswers,
    replies: Replies,
    drafts: Drafts,
}

impl Telegram {
    /// Makes the adapter, without any I/O.
    fn new(account: Account, api: Api, poll_timeout: Duration) -> Self {
        Self {
            account,
            api: Arc::new(api),
            poll_timeout,
            registration: None,
            local_files: None,
            draws_tables: false,
            lacks_rich_messages: AtomicBool::new(false),
            me: OnceCell::new(),
            has_menu: AtomicBool::new(false),
            held: HeldUpdates::default(),
            press_answers: PressAnswers::default(),
            replies: Replies::default(),
            drafts: Drafts::default(),
        }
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
        self.send_text(message).await
    }

    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        if self.draws_tables {
            format::render_with_tables(reply)
        } else {
            format::render(reply, format::MAX_LENGTH)
        }
    }

    fn pace(&self, route: &Route) -> Pace {
        let is_group = route.chat_id().starts_with('-');
        let chat_gap = if is_group { GROUP_GAP } else { CHAT_GAP };
        Pace::new(chat_gap, ACCOUNT_GAP)
    }

    async fn typing(&self, route: &Route) {
        tokio::join!(self.api.typing(route), self.refresh_draft(route));
    }

    fn max_buttons(&self) -> usize {
        MAX_BUTTONS
    }

    fn edits(&self) -> Option<&dyn Edits> {
        Some(self)
    }

    fn streams(&self, route: &Route) -> Option<&dyn Streams> {
        self.drafts.are_possible_at(route).then_some(self)
    }

    fn files(&self) -> Option<&dyn Files> {
        Some(self)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(&*self.api)
    }

    fn mentions(&self) -> Option<&dyn Mentions> {
        Some(&*self.api)
    }

    fn new_threads(&self) -> Option<&dyn NewThreads> {
        Some(&*self.api)
    }

    /// A bot that polls has a webhook too, for requests that were stored before it began to poll.
    fn webhook(&self) -> Option<&dyn Webhook> {
        Some(self)
    }

    async fn examine(&self) -> Vec<Finding> {
        examine::examine(self).await
    }
}
