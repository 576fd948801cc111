//! What the runtime's tasks share.

use std::sync::Arc;

use dashmap::DashMap;
use lanegate_core::{Adapter, InboxId};
use lanegate_pipeline::Services;
use lanegate_store::{Scope, Store, StoreError};
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::accounts::Accounts;
use crate::runtime::POLL;

pub(crate) struct Shared {
    services: RwLock<Arc<Services>>,
    pub(crate) store: Store,
    /// The same, but on a node its calls wait while the database is away.
    pub(crate) patient_store: Store,
    pub(crate) scope: Scope,
    pub(crate) accounts: Arc<Accounts>,
    /// The adapters that are to receive. Each reload sets them.
    pub(crate) receiving: watch::Sender<Vec<Arc<dyn Adapter>>>,
    /// A message has been accepted, or one has left room.
    pub(crate) schedule: Notify,
    /// A message or a send has ended.
    pub(crate) progress: Notify,
    /// The same for single messages, so that a crowd of waiting requests is not woken by each.
    pub(crate) watched: DashMap<InboxId, watch::Sender<()>>,
    /// A webhook's request has been stored, on this node or another.
    pub(crate) relayed: Notify,
    /// Shared while a prompt's delivery is being stored. Ingest waits for it, so that no answer overtakes that.
    pub(crate) prompt_receipts: tokio::sync::RwLock<()>,
    pub(crate) deliveries: TaskTracker,
    pub(crate) expiries: TaskTracker,
    /// Everything that holds a lane or waits for one.
    pub(crate) turns: TaskTracker,
    pub(crate) cancel_turns: CancellationToken,
}

impl Shared {
    pub(crate) fn new(services: Arc<Services>, store: Store, accounts: Arc<Accounts>) -> Self {
        Self {
            store,
            patient_store: services.store.clone(),
            scope: services.scope.clone(),
            services: RwLock::new(services),
            accounts,
            receiving: watch::Sender::default(),
            schedule: Notify::new(),
            progress: Notify::new(),
            watched: DashMap::new(),
            relayed: Notify::new(),
            prompt_receipts: Default::default(),
            deliveries: TaskTracker::new(),
            expiries: TaskTracker::new(),
            turns: TaskTracker::new(),
            cancel_turns: CancellationToken::new(),
        }
    }

    /// Those in force. Holding them keeps the plugins running that a reload has replaced.
    pub(crate) fn services(&self) -> Arc<Services> {
        self.services.read().clone()
    }

    pub(crate) fn replace_services(&self, services: Arc<Services>) {
        *self.services.write() = services;
    }

    pub(crate) async fn learn_chat_moves(&self) -> Result<(), StoreError> {
        let (moves, services) = (self.store.chat_moves().await?, self.services());
        moves.iter().for_each(|moved| services.moves.note(moved));
        Ok(())
    }

    pub(crate) async fn wait_while<F>(&self, busy: impl Fn() -> F) -> Result<(), StoreError>
    where
        F: Future<Output = Result<bool, StoreError>>,
    {
        loop {
            let progress = self.progress.notified();
            if !busy().await? {
                return Ok(());
            }
            let _ = timeout(POLL, progress).await;
        }
    }

    pub(crate) fn note_progress(&self, of: Option<InboxId>) {
        self.progress.notify_waiters();
        if let Some(watchers) = of.and_then(|id| self.watched.get(&id)) {
            watchers.send_replace(());
        }
    }
}
