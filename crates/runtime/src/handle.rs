//! The interface that the listener, the console and `lanegate init` have to a running gateway.

use std::sync::Arc;

use lanegate_core::host::InboxHost;
use lanegate_core::webhook::{Request, Webhook};
use lanegate_core::{Account, Adapter, Health, Inbound, InboxId};
use lanegate_pipeline::Services;
use lanegate_store::{Intake, Store, StoreError};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::ingest::Ingest;
use crate::runtime::POLL;
use crate::shared::Shared;
use crate::webhook::storable;

/// A handle on a running gateway. It is cheap to clone.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

/// Waits for the progress of one message. See [`Handle::watch`].
pub struct Watch {
    shared: Arc<Shared>,
    id: InboxId,
    changes: watch::Receiver<()>,
}

impl Handle {
    /// The services of the current config.
    pub fn services(&self) -> Arc<Services> {
        self.0.services()
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The gateway's side of an account's [`Inbox`](lanegate_core::Inbox).
    pub fn ingest(&self, account: Account) -> Arc<dyn InboxHost> {
        Arc::new(Ingest {
            shared: self.0.clone(),
            account,
        })
    }

    /// Commits a message that did not come through an adapter. Returns false if it is a duplicate.
    pub async fn accept(&self, message: Inbound, is_internal: bool) -> Result<bool, StoreError> {
        let account = message.source().account().clone();
        let arrivals = vec![lanegate_pipeline::arrival(
            &self.services(),
            message,
            is_internal,
        )];
        let stored = self
            .store()
            .accept(Intake {
                arrivals,
                ..Intake::new(account)
            })
            .await?;
        self.0.schedule.notify_one();
        Ok(stored > 0)
    }

    /// Stores a request that `webhook` has accepted, for the node that holds its account. Returns
    /// false if too many are waiting.
    pub async fn relay(
        &self,
        account: Account,
        webhook: &dyn Webhook,
        request: &Request,
    ) -> Result<bool, StoreError> {
        let request = storable(request, webhook, &self.services().settings.secrets);
        let is_stored = self.store().relay(account, request).await?;
        self.0.relayed.notify_waiters();
        Ok(is_stored)
    }

    pub fn adapter(&self, account: &Account) -> Option<Arc<dyn Adapter>> {
        Some(self.0.accounts.get(account)?.adapter)
    }

    /// Whether the gateway has an adapter for the account.
    pub fn serves(&self, account: &Account) -> bool {
        self.0.accounts.get(account).is_some()
    }

    /// The health of each platform account. It is `None` until the adapter has reported.
    pub fn health(&self) -> Vec<(Account, Option<Health>)> {
        self.0.accounts.health()
    }

    pub fn is_stopping(&self) -> bool {
        self.0.turns.is_closed()
    }

    pub fn watch(&self, id: InboxId) -> Watch {
        Watch {
            shared: self.0.clone(),
            id,
            changes: self.0.watched.entry(id).or_default().subscribe(),
        }
    }
}

impl Watch {
    /// Resolves when the message or one of its sends may have ended.
    pub async fn changed(&mut self) {
        let _ = timeout(POLL, self.changes.changed()).await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // Drop this receiver before checking for others. Otherwise two watches that end together
        // could each leave the removal to the other.
        self.changes = watch::channel(()).1;
        self.shared
            .watched
            .remove_if(&self.id, |_, sender| sender.is_closed());
    }
}
