//! Matrix, with end-to-end encryption. The bot is an ordinary user, who polls its homeserver.

mod api;
mod buttons;
pub mod connector;
mod encryption;
mod event;
mod examine;
mod files;
mod format;
mod ingest;
mod invitations;
mod late_keys;
mod login;
mod message;
mod offers;
mod rooms;
mod send;
mod sync;
mod threads;
mod timeline;

use std::collections::HashMap;
use std::sync::Arc;

use hashlink::LruCache;
use lanegate_adapter::Failure;
use lanegate_core::{
    Account, Adapter, AdapterError, Chunk, Edits, Files, Finding, Inbox, InboxError, Mentions,
    NewThreads, Outbound, Pace, Reactions, Receipt, Records, Reply, Route, SendError, Statuses,
    Threads, async_trait,
};
use parking_lot::Mutex;
use ruma::{OwnedEventId, OwnedRoomId, OwnedUserId};

use crate::api::Api;
use crate::connector::Config;
use crate::encryption::Encryption;
use crate::offers::Offers;
use crate::rooms::Rooms;
use crate::send::Rate;

pub(crate) struct Matrix {
    account: Account,
    config: Config,
    user_id: OwnedUserId,
    api: Arc<Api>,
    records: Records,
    encryption: Encryption,
    rooms: Rooms,
    rate: Rate,
    offers: Offers,
    /// How often each room has failed in the sync that is being read.
    failed_reads: Mutex<HashMap<OwnedRoomId, u32>>,
    /// The message and the emoji of recent reactions, which their removal does not name.
    reactions: Mutex<LruCache<OwnedEventId, (String, String)>>,
}

/// The code of a failure of the gateway's own store.
pub(crate) const STORE_FAILED: &str = "store";

pub(crate) fn store_failed(error: InboxError) -> Failure {
    Failure::unavailable(error.to_string()).with_code(STORE_FAILED)
}

#[async_trait]
impl Adapter for Matrix {
    fn account(&self) -> Account {
        self.account.clone()
    }

    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
        // Another node may use the account between two calls.
        let _hold = self.encryption.hold();
        self.rooms.forget_all();
        let failure = match self.connect().await {
            Ok(()) => tokio::select! {
                failure = self.keep_syncing(&inbox) => failure,
                never = self.keep_offering() => match never {},
            },
            Err(failure) => failure,
        };
        Err(self.recover_from(failure).await)
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.send_text(message).await
    }

    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        format::render(reply)
    }

    fn pace(&self, _: &Route) -> Pace {
        self.rate.pace()
    }

    fn max_buttons(&self) -> usize {
        buttons::MAX_BUTTONS
    }

    fn edits(&self) -> Option<&dyn Edits> {
        Some(self)
    }

    fn statuses(&self, _: &Route) -> Option<&dyn Statuses> {
        Some(self)
    }

    fn threads(&self) -> Option<&dyn Threads> {
        Some(self)
    }

    fn files(&self) -> Option<&dyn Files> {
        Some(self)
    }

    fn reactions(&self) -> Option<&dyn Reactions> {
        Some(self)
    }

    fn mentions(&self) -> Option<&dyn Mentions> {
        Some(self)
    }

    fn new_threads(&self) -> Option<&dyn NewThreads> {
        Some(self)
    }

    async fn examine(&self) -> Vec<Finding> {
        examine::examine(&self.config, &self.user_id).await
    }
}
