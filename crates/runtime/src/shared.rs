//! What the runtime's tasks share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dashmap::DashMap;
use lanegate_core::{Account, Adapter, Health, InboxId};
use lanegate_pipeline::Services;
use lanegate_store::{Problem, Scope, Store, StoreError};
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::accounts::Accounts;
use crate::runtime::POLL;
use crate::vital::Panics;

pub(crate) struct Shared {
    services: RwLock<Arc<Services>>,
    pub(crate) store: Store,
    /// The same store, but on a node its calls wait while the database is unreachable.
    pub(crate) patient_store: Store,
    pub(crate) scope: Scope,
    pub(crate) accounts: Arc<Accounts>,
    /// The adapters that are to receive. Each reload sets them.
    pub(crate) receiving: watch::Sender<Vec<Arc<dyn Adapter>>>,
    /// Wakes the scheduler: a message was accepted, or there is room for another.
    pub(crate) schedule: Notify,
    /// Wakes the task that fires timers, because one may be due before its next look.
    pub(crate) timers: Notify,
    /// Whether the config's schedules have yet to be stored.
    pub(crate) has_new_schedules: AtomicBool,
    /// Notified when a message or a send has ended.
    pub(crate) progress: Notify,
    /// Like `progress`, but for single messages, so that each one does not wake every waiting
    /// request.
    pub(crate) watched: DashMap<InboxId, watch::Sender<()>>,
    /// Notified when a webhook's request has been stored, on this node or another.
    pub(crate) relayed: Notify,
    /// Held for reading while a prompt's receipt is being stored. Incoming messages wait for it, so
    /// that an answer cannot be stored before the receipt of its prompt.
    pub(crate) prompt_receipts: tokio::sync::RwLock<()>,
    /// The workers that send.
    pub(crate) deliveries: TaskTracker,
    /// The tasks that end idle sessions.
    pub(crate) expiries: TaskTracker,
    /// Everything that holds a lane or waits for one.
    pub(crate) turns: TaskTracker,
    pub(crate) cancel_turns: CancellationToken,
    pub(crate) panics: Panics,
    /// The open problems, as they were last read from the store.
    pub(crate) problems: RwLock<Vec<Problem>>,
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
            timers: Notify::new(),
            has_new_schedules: AtomicBool::new(true),
            progress: Notify::new(),
            watched: DashMap::new(),
            relayed: Notify::new(),
            prompt_receipts: Default::default(),
            deliveries: TaskTracker::new(),
            expiries: TaskTracker::new(),
            turns: TaskTracker::new(),
            cancel_turns: CancellationToken::new(),
            panics: Panics::default(),
            problems: RwLock::default(),
        }
    }

    /// The services of the current config. Holding them keeps their plugins running, even after a
    /// reload has replaced those.
    pub(crate) fn services(&self) -> Arc<Services> {
        self.services.read().clone()
    }

    pub(crate) fn replace_services(&self, services: Arc<Services>) {
        *self.services.write() = services;
        self.has_new_schedules.store(true, Ordering::Relaxed);
        self.timers.notify_one();
    }

    /// Records an account's health, and returns whether it has changed. Secrets are masked first,
    /// because a node writes the text to the store.
    pub(crate) fn set_health(&self, account: &Account, health: &Health) -> bool {
        let mut health = health.clone();
        if let Health::Degraded(reason) = &mut health {
            *reason = self.services().settings.secrets.redact(reason).into_owned();
        }
        self.accounts.set_health(account, &health)
    }

    /// Reads from the store which chats have changed their id.
    pub(crate) async fn learn_chat_moves(&self) -> Result<(), StoreError> {
        let moves = self.store.chat_moves().await?;
        let services = self.services();
        for moved in &moves {
            services.moves.note(moved);
        }
        Ok(())
    }

    /// Waits until `busy` returns false. It is asked again after each progress, and at every poll.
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

    /// Wakes those who wait for any progress, and those who watch `message`.
    pub(crate) fn note_progress(&self, message: Option<InboxId>) {
        self.progress.notify_waiters();
        if let Some(watchers) = message.and_then(|id| self.watched.get(&id)) {
            watchers.send_replace(());
        }
    }
}
