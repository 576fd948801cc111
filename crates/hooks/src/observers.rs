//! The tasks in which observers run, and the queue that keeps each session's events in order.

use std::sync::Arc;

use dashmap::DashMap;
use lanegate_core::SessionKey;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

/// Keeps one session with a stuck observer from using up its plugin's whole backlog.
const MAX_WAITING_PER_SESSION: usize = 1000;

type ChainKey = (Arc<str>, SessionKey);

#[derive(Default)]
pub(crate) struct Observers {
    chains: DashMap<ChainKey, Chain>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

/// The events that one plugin has yet to see of one session. Each waits for the one before it.
#[derive(Default)]
struct Chain {
    waiting: usize,
    last_done: Option<CancellationToken>,
}

impl Observers {
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(
            self.stop
                .clone()
                .run_until_cancelled_owned(work)
                .in_current_span(),
        );
    }

    pub(crate) async fn idle(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub(crate) async fn stop(&self, deadline: Instant) {
        let _ = timeout_at(deadline, self.idle()).await;
        self.stop.cancel();
        self.idle().await;
    }

    /// Resolves when the plugin has seen every event of the session so far.
    pub(crate) async fn caught_up(&self, plugin: &Arc<str>, key: &SessionKey) {
        let last = self
            .chains
            .get(&(plugin.clone(), key.clone()))
            .and_then(|chain| chain.last_done.clone());
        if let Some(done) = last {
            done.cancelled().await;
        }
    }

    /// The signal to wait for, and the one to give. `None` if the chain is full.
    pub(crate) fn join(
        &self,
        key: ChainKey,
    ) -> Option<(Option<CancellationToken>, CancellationToken)> {
        let mut chain = self.chains.entry(key).or_default();
        (chain.waiting < MAX_WAITING_PER_SESSION).then(|| {
            chain.waiting += 1;
            let done = CancellationToken::new();
            (chain.last_done.replace(done.clone()), done)
        })
    }

    pub(crate) fn leave(&self, key: &ChainKey) {
        self.chains.remove_if_mut(key, |_, chain| {
            chain.waiting -= 1;
            chain.waiting == 0
        });
    }

    #[cfg(test)]
    pub(crate) fn sessions(&self) -> usize {
        self.chains.len()
    }
}
