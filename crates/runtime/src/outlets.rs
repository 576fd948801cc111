//! The adapters by account, with what is known of each one's health and limits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use futures_util::future::BoxFuture;
use lanegate_core::{
    Account, Adapter, Chunk, HTTP_PLATFORM, Health, Reply, Route, WEBHOOK_PLATFORM,
};
use lanegate_pipeline::Post;
use lanegate_store::{Chat, Hint, Store};
use lanegate_util::Millis;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::cluster::Membership;

const SENDS_AT_ONCE: usize = 64;
const WAKE_QUEUE: usize = 4096;
/// Each keeps its place for [`TYPING_TIMEOUT`], so thousands of slow turns cannot spend an account's rate limit.
const TYPING_AT_ONCE: usize = 80;
const TYPING_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Outlets {
    by_account: HashMap<Account, Outlet>,
    /// Chats that must be left alone until then, by typing too.
    pub(crate) cooldowns: DashMap<Chat, Millis>,
    wakes: mpsc::Sender<Chat>,
    pub(crate) woken: tokio::sync::Mutex<mpsc::Receiver<Chat>>,
    store: Store,
    /// `None` unless this process is a node.
    membership: Option<Arc<Membership>>,
}

pub(crate) struct Outlet {
    pub(crate) adapter: Arc<dyn Adapter>,
    pub(crate) sends: Semaphore,
    typing: Arc<Semaphore>,
    pub(crate) send_pacer: Pacer,
    pub(crate) edit_pacer: Pacer,
    health: Mutex<Option<Health>>,
}

/// Spaces out one kind of request.
pub(crate) struct Pacer(Mutex<Instant>);

impl Pacer {
    fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    /// How long until the next free moment.
    pub(crate) fn wait(&self) -> Duration {
        *self.0.lock() - Instant::now()
    }

    /// Waits for the next free moment, and keeps `gap` after it clear.
    pub(crate) async fn take(&self, gap: Duration) {
        let turn = {
            let mut next = self.0.lock();
            let turn = Instant::now().max(*next);
            *next = turn + gap;
            turn
        };
        if turn > Instant::now() {
            sleep_until(turn).await;
        }
    }
}

impl Outlets {
    pub(crate) fn new(adapters: &[Arc<dyn Adapter>], store: &Store, is_node: bool) -> Arc<Self> {
        let outlet = |adapter: &Arc<dyn Adapter>| Outlet {
            adapter: adapter.clone(),
            sends: Semaphore::new(SENDS_AT_ONCE),
            typing: Arc::new(Semaphore::new(TYPING_AT_ONCE)),
            send_pacer: Pacer::new(),
            edit_pacer: Pacer::new(),
            health: Mutex::new(None),
        };
        let by_account = adapters
            .iter()
            .map(|adapter| (adapter.account(), outlet(adapter)))
            .collect();
        let (wakes, woken) = mpsc::channel(WAKE_QUEUE);
        Arc::new(Self {
            by_account,
            cooldowns: DashMap::new(),
            wakes,
            woken: woken.into(),
            store: store.clone(),
            membership: is_node.then(Arc::default),
        })
    }

    pub(crate) fn membership(&self) -> Option<&Arc<Membership>> {
        self.membership.as_ref()
    }

    /// Whether it is this process that may receive and send for the account, at this moment.
    pub(crate) fn holds(&self, account: &Account) -> bool {
        // Any node may fail the sends of an account that has left the config.
        let is_unserved =
            |membership: &Membership| self.get(account).is_none() && membership.is_free(account);
        self.membership()
            .is_none_or(|membership| membership.holds(account) || is_unserved(membership))
    }

    pub(crate) fn to_serve(&self) -> Vec<Account> {
        self.by_account.keys().cloned().collect()
    }

    /// A wake-up that does not fit is made up for by the next poll.
    pub(crate) fn wake_here(&self, route: &Route) {
        if self.holds(route.account()) {
            let _ = self.wakes.try_send(route.into());
        }
    }

    pub(crate) fn get(&self, account: &Account) -> Option<&Outlet> {
        self.by_account.get(account)
    }

    /// `None` for an account that has not reported yet.
    pub(crate) fn health(&self) -> Vec<(Account, Option<Health>)> {
        let is_chat = |account: &Account| {
            ![WEBHOOK_PLATFORM, HTTP_PLATFORM].contains(&account.platform().as_str())
        };
        let chats = self
            .by_account
            .iter()
            .filter(|(account, _)| is_chat(account));
        let health = |account: &Account, outlet: &Outlet| match self.membership() {
            Some(membership) if !membership.holds(account) => membership.health(account),
            _ => outlet.health.lock().clone(),
        };
        let mut all = Vec::from_iter(
            chats.map(|(account, outlet)| (account.clone(), health(account, outlet))),
        );
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }

    pub(crate) fn own_health(&self) -> Vec<(Account, Option<Health>)> {
        self.health()
            .into_iter()
            .filter(|(account, _)| self.holds(account))
            .collect()
    }

    pub(crate) fn forget_health(&self, account: &Account) {
        self.get(account)
            .into_iter()
            .for_each(|outlet| *outlet.health.lock() = None);
    }

    /// Says whether that is news.
    pub(crate) fn set_health(&self, account: &Account, health: &Health) -> bool {
        self.get(account).is_some_and(|outlet| {
            outlet.health.lock().replace(health.clone()).as_ref() != Some(health)
        })
    }
}

impl Post for Outlets {
    fn adapter(&self, account: &Account) -> Option<&dyn Adapter> {
        self.get(account).map(|outlet| &*outlet.adapter)
    }

    fn render(&self, route: &Route, reply: &Reply) -> Vec<Chunk> {
        let chunks = self
            .get(route.account())
            .map(|outlet| outlet.adapter.render(reply));
        chunks
            .filter(|chunks| !chunks.is_empty())
            .unwrap_or_else(|| vec![Chunk::new(reply.text())])
    }

    fn wake(&self, route: &Route) {
        self.wake_here(route);
        if !self.holds(route.account()) {
            self.store.hint(Hint::Send(route.clone()));
        }
    }

    fn typing(&self, route: &Route) -> BoxFuture<'static, ()> {
        let cooling = self
            .cooldowns
            .get(&route.into())
            .is_some_and(|until| *until > Millis::now());
        let outlet = self.get(route.account()).filter(|_| !cooling);
        let place = outlet.and_then(|it| {
            Some((
                it.adapter.clone(),
                it.typing.clone().try_acquire_owned().ok()?,
            ))
        });
        let route = route.clone();
        Box::pin(async move {
            if let Some((adapter, _place)) = place {
                let _ = tokio::join!(
                    timeout(TYPING_TIMEOUT, adapter.typing(&route)),
                    sleep(TYPING_TIMEOUT)
                );
            }
        })
    }

    fn degraded(&self) -> Vec<Account> {
        let degraded = self
            .health()
            .into_iter()
            .filter(|(_, health)| matches!(health, Some(Health::Degraded(_))));
        degraded.map(|(account, _)| account).collect()
    }
}
