//! WhatsApp, through Meta's Cloud API. Messages and the fates of sends come by webhook.

mod api;
pub mod connector;
mod contacts;
mod errors;
mod examine;
mod files;
mod format;
mod ingest;
mod json;
mod message;
mod send;
mod statuses;
mod webhook;
mod window;

use std::time::{Duration, Instant};

use hashlink::LruCache;
use lanegate_core::webhook::Webhook;
use lanegate_core::{
    Account, Adapter, AdapterError, Chunk, Files, Finding, Health, Inbox, Outbound, Pace,
    Reactions, Receipt, Reply, Route, SendError, async_trait,
};
use parking_lot::Mutex;

use crate::api::Api;
use crate::connector::Config;
use crate::contacts::Contacts;

/// One person may get a message every 6 s, but in bursts of 45. An answer's parts are such a burst.
const CHAT_GAP: Duration = Duration::from_secs(1);
/// A number may send 80 messages a second.
const ACCOUNT_GAP: Duration = Duration::from_millis(13);

pub(crate) struct WhatsApp {
    account: Account,
    config: Config,
    api: Api,
    contacts: Contacts,
    /// When the typing indicator was last shown, by the id of the message that it is for.
    typed_at: Mutex<LruCache<String, Instant>>,
}

#[async_trait]
impl Adapter for WhatsApp {
    fn account(&self) -> Account {
        self.account.clone()
    }

    /// There is no connection to keep, so this only watches the token.
    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        loop {
            match self.api.get(&self.config.phone_number_id, &[]).await {
                // A token may be allowed to send, and not to read the number's details.
                Err(failure) if errors::is_lack_of_permission(&failure) => {}
                result => drop(result?),
            }
            inbox.report(Health::Connected);
            self.api.token_refused.notified().await;
        }
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.send_text(message).await
    }

    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        format::render(reply)
    }

    fn pace(&self, _: &Route) -> Pace {
        Pace::new(CHAT_GAP, ACCOUNT_GAP)
    }

    async fn typing(&self, route: &Route) {
        if let Err(error) = self.show_typing(route).await {
            tracing::debug!("{route}: no typing indicator: {error}");
        }
    }

    fn max_buttons(&self) -> usize {
        send::MAX_LIST_ROWS
    }

    fn reports_delivery(&self) -> bool {
        true
    }

    fn files(&self) -> Option<&dyn Files> {
        Some(self)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(self)
    }

    fn webhook(&self) -> Option<&dyn Webhook> {
        Some(self)
    }

    async fn examine(&self) -> Vec<Finding> {
        examine::examine(&self.api, &self.config).await
    }
}
