//! The adapters by account, with what is known of each one's health and limits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use futures_util::future::BoxFuture;
use lanegate_core::{
    Account, Adapter, Chunk, HTTP_PLATFORM, Health, Reply, Route, SendError, Status,
    WEBHOOK_PLATFORM,
};
use lanegate_pipeline::Post;
use lanegate_store::{Chat, Hint, Store};
use lanegate_util::Millis;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::cluster::Membership;
use crate::delivery::{Reach, SendQueue};
use crate::pacer::Pacer;

const WAKE_QUEUE: usize = 4096;
/// The limit on an account's typing indicators. Each counts for [`TYPING_TIMEOUT`], so thousands of
/// slow turns cannot use up the account's rate limit.
const TYPING_AT_ONCE: usize = 80;
const TYPING_TIMEOUT: Duration = Duration::from_secs(4);
/// An adapter that has reconnected may say so only when its long poll returns. One that has said
/// nothing for this long is still failing.
const RECOVERY_REPORT: Duration = Duration::from_secs(120);

pub(crate) struct Accounts {
    by_account: RwLock<HashMap<Account, AccountEntry>>,
    /// Chats that must get no request before the given time, not even a typing indicator.
    pub(crate) cooldowns: DashMap<Chat, Millis>,
    /// The workers that send for each account. They may outlive its entry.
    workers: DashMap<Account, TaskTracker>,
    wakes: mpsc::Sender<Chat>,
    /// The chats that have something new to send.
    pub(crate) woken: tokio::sync::Mutex<mpsc::Receiver<Chat>>,
    store: Store,
    /// `None` unless this process is a node.
    membership: Option<Arc<Membership>>,
}

#[derive(Clone)]
pub(crate) struct AccountEntry {
    pub(crate) adapter: Arc<dyn Adapter>,
    /// It is kept when the adapter is replaced, because the platform's limits stay the same.
    pub(crate) state: Arc<AccountState>,
}

pub(crate) struct AccountState {
    pub(crate) sends: SendQueue,
    pub(crate) reach: Mutex<Reach>,
    typing: Arc<Semaphore>,
    pub(crate) edit_pacer: Pacer,
    health: Mutex<Option<Health>>,
    health_reported_at: Mutex<Instant>,
}

impl Default for AccountState {
    fn default() -> Self {
        Self {
            sends: SendQueue::new(),
            reach: Mutex::default(),
            typing: Arc::new(Semaphore::new(TYPING_AT_ONCE)),
            edit_pacer: Pacer::new(),
            health: Mutex::new(None),
            health_reported_at: Mutex::new(Instant::now()),
        }
    }
}

impl Accounts {
    pub(crate) fn new(store: &Store, is_node: bool) -> Arc<Self> {
        let (wakes, woken) = mpsc::channel(WAKE_QUEUE);
        Arc::new(Self {
            by_account: RwLock::default(),
            cooldowns: DashMap::new(),
            workers: DashMap::new(),
            wakes,
            woken: woken.into(),
            store: store.clone(),
            membership: is_node.then(Arc::default),
        })
    }

    /// Serves these adapters from now on, and no others. Calls must not overlap.
    pub(crate) fn set_adapters<'a>(&self, adapters: impl Iterator<Item = &'a Arc<dyn Adapter>>) {
        let mut next = HashMap::new();
        for adapter in adapters {
            let account = adapter.account();
            let entry = AccountEntry {
                adapter: adapter.clone(),
                state: self
                    .get(&account)
                    .map(|earlier| earlier.state)
                    .unwrap_or_default(),
            };
            next.insert(account, entry);
        }
        // The earlier adapters are dropped after the lock is released.
        let _earlier = std::mem::replace(&mut *self.by_account.write(), next);
    }

    pub(crate) fn membership(&self) -> Option<&Arc<Membership>> {
        self.membership.as_ref()
    }

    /// Whether it is this process that may receive and send for the account, at this moment.
    pub(crate) fn holds(&self, account: &Account) -> bool {
        let Some(membership) = self.membership() else {
            return true;
        };
        match self.get(account) {
            Some(_) => membership.holds(account),
            // Any node may fail the sends of an account that has left the config.
            None => membership.is_abandoned(account),
        }
    }

    /// Counts a worker for the account, until the token is dropped.
    pub(crate) fn count_worker(&self, account: &Account) -> TaskTrackerToken {
        self.workers.entry(account.clone()).or_default().token()
    }

    /// Whether one of the account's sends may be under way, or its result not stored yet.
    pub(crate) fn has_workers(&self, account: &Account) -> bool {
        self.workers
            .get(account)
            .is_some_and(|workers| !workers.is_empty())
    }

    pub(crate) fn configured(&self) -> Vec<Account> {
        self.by_account.read().keys().cloned().collect()
    }

    /// Wakes the chat's worker, if this process holds its account. If the queue is full, the next
    /// poll finds the chat.
    pub(crate) fn wake_here(&self, route: &Route) {
        if self.holds(route.account()) {
            let _ = self.wakes.try_send(route.into());
        }
    }

    pub(crate) fn get(&self, account: &Account) -> Option<AccountEntry> {
        self.by_account.read().get(account).cloned()
    }

    /// The health of each platform account. It is `None` until the adapter has reported.
    pub(crate) fn health(&self) -> Vec<(Account, Option<Health>)> {
        let mut all = Vec::new();
        for (account, entry) in self.by_account.read().iter() {
            if [WEBHOOK_PLATFORM, HTTP_PLATFORM].contains(&account.platform().as_str()) {
                continue;
            }
            let health = match self.membership() {
                Some(membership) if !membership.holds(account) => membership.health(account),
                _ => entry.state.health.lock().clone(),
            };
            all.push((account.clone(), health));
        }
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }

    /// Whether the account's adapter in this process has reported that it is not receiving.
    pub(crate) fn is_degraded(&self, account: &Account) -> bool {
        self.get(account)
            .is_some_and(|entry| matches!(*entry.state.health.lock(), Some(Health::Degraded(_))))
    }

    /// If this process cannot receive for the account, or its sends to several chats fail, the
    /// latest time at which that was known to be so.
    pub(crate) fn last_unreachable(&self, account: &Account) -> Option<Instant> {
        let state = self.get(account)?.state;
        let last_failed_send = state.reach.lock().last_down();
        if !self.is_degraded(account) {
            return last_failed_send;
        }
        let reported_at = *state.health_reported_at.lock();
        if reported_at.elapsed() > RECOVERY_REPORT {
            return Some(Instant::now());
        }
        last_failed_send.max(Some(reported_at))
    }

    /// The health of the accounts that this process holds.
    pub(crate) fn own_health(&self) -> Vec<(Account, Option<Health>)> {
        self.health()
            .into_iter()
            .filter(|(account, _)| self.holds(account))
            .collect()
    }

    pub(crate) fn forget_health(&self, account: &Account) {
        if let Some(entry) = self.get(account) {
            *entry.state.health.lock() = None;
            *entry.state.reach.lock() = Reach::default();
        }
    }

    /// Records an account's health, and returns whether it has changed.
    pub(crate) fn set_health(&self, account: &Account, health: &Health) -> bool {
        let Some(entry) = self.get(account) else {
            return false;
        };
        *entry.state.health_reported_at.lock() = Instant::now();
        let earlier = entry.state.health.lock().replace(health.clone());
        if matches!(
            (&earlier, health),
            (Some(Health::Degraded(_)), Health::Connected)
        ) {
            entry.state.reach.lock().note_reconnection();
        }
        earlier.as_ref() != Some(health)
    }

    /// Returns `None` if the chat is in a cooldown, or the account shows too many typing
    /// indicators.
    fn reserve_typing(&self, route: &Route) -> Option<(Arc<dyn Adapter>, OwnedSemaphorePermit)> {
        let is_in_cooldown = self
            .cooldowns
            .get(&route.into())
            .is_some_and(|until| *until > Millis::now());
        if is_in_cooldown {
            return None;
        }
        let entry = self.get(route.account())?;
        let permit = entry.state.typing.clone().try_acquire_owned().ok()?;
        Some((entry.adapter, permit))
    }
}

impl Post for Accounts {
    fn adapter(&self, account: &Account) -> Option<Arc<dyn Adapter>> {
        self.get(account).map(|entry| entry.adapter)
    }

    fn render(&self, route: &Route, reply: &Reply) -> Vec<Chunk> {
        if let Some(entry) = self.get(route.account()) {
            let chunks = entry.adapter.render(reply);
            if !chunks.is_empty() {
                return chunks;
            }
        }
        vec![Chunk::new(reply.text())]
    }

    fn wake(&self, route: &Route) {
        self.wake_here(route);
        if !self.holds(route.account()) {
            self.store.hint(Hint::Send(route.clone()));
        }
    }

    fn typing(&self, route: &Route) -> BoxFuture<'static, ()> {
        let Some((adapter, permit)) = self.reserve_typing(route) else {
            return Box::pin(async {});
        };
        let route = route.clone();
        Box::pin(async move {
            let _permit = permit;
            let _ = tokio::join!(
                timeout(TYPING_TIMEOUT, adapter.typing(&route)),
                sleep(TYPING_TIMEOUT)
            );
        })
    }

    fn status(&self, route: &Route, status: Status) -> BoxFuture<'static, bool> {
        let Some(entry) = self.get(route.account()) else {
            return Box::pin(async { false });
        };
        let route = route.clone();
        Box::pin(async move {
            let Some(statuses) = entry.adapter.statuses(&route) else {
                return false;
            };
            let show = async {
                let _permit = entry.state.typing.acquire().await;
                statuses.show(&route, &status).await
            };
            let result = timeout(TYPING_TIMEOUT, show).await;
            !matches!(result, Ok(Err(SendError::Rejected(_))))
        })
    }

    fn degraded(&self) -> Vec<Account> {
        self.health()
            .into_iter()
            .filter(|(_, health)| matches!(health, Some(Health::Degraded(_))))
            .map(|(account, _)| account)
            .collect()
    }
}
