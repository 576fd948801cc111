//! What the runtime's tasks share.

use std::sync::Arc;

use dashmap::DashMap;
use lanegate_core::InboxId;
use lanegate_pipeline::Services;
use lanegate_store::{Scope, Store};
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::outlets::Outlets;

pub(crate) struct Shared {
    services: RwLock<Arc<Services>>,
    pub(crate) store: Store,
    pub(crate) scope: Scope,
    pub(crate) outlets: Arc<Outlets>,
    /// A message has been accepted, or one has left room.
    pub(crate) schedule: Notify,
    /// A message or a send has ended.
    pub(crate) progress: Notify,
    /// The same for single messages, so that a crowd of waiting requests is not woken by each.
    pub(crate) watched: DashMap<InboxId, watch::Sender<()>>,
    /// Everything that holds a lane or waits for one.
    pub(crate) turns: TaskTracker,
    pub(crate) cut_turns: CancellationToken,
}

impl Shared {
    pub(crate) fn new(services: Arc<Services>, outlets: Arc<Outlets>) -> Self {
        Self {
            store: services.store.clone(),
            scope: services.scope.clone(),
            services: RwLock::new(services),
            outlets,
            schedule: Notify::new(),
            progress: Notify::new(),
            watched: DashMap::new(),
            turns: TaskTracker::new(),
            cut_turns: CancellationToken::new(),
        }
    }

    /// Those in force. Holding them keeps the plugins running that a reload has replaced.
    pub(crate) fn services(&self) -> Arc<Services> {
        self.services.read().clone()
    }

    pub(crate) fn replace_services(&self, services: Arc<Services>) {
        *self.services.write() = services;
    }

    pub(crate) fn note_progress(&self, of: Option<InboxId>) {
        self.progress.notify_waiters();
        if let Some(watchers) = of.and_then(|id| self.watched.get(&id)) {
            watchers.send_replace(());
        }
    }
}
