//! The hooks that only watch. They delay no turn, and each plugin sees a session's events in order.

use std::sync::Arc;

use dashmap::DashMap;
use lanegate_core::internal::{Callback, Registered};
use lanegate_core::{MessageEvent, Session, SessionKey, SessionReset, Startup, TurnEnd};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::plugin::Loaded;
use crate::{Occasion, Registry};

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
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    /// Resolves when the plugin has seen every event of the session so far.
    pub(crate) async fn caught_up(&self, plugin: &Loaded, key: &SessionKey) {
        let last =
            self.chains.get(&(plugin.name.clone(), key.clone())).and_then(|chain| chain.last_done.clone());
        if let Some(done) = last {
            done.cancelled().await;
        }
    }

    /// The signal to wait for, and the one to give. `None` if the chain is full.
    fn join(&self, key: ChainKey) -> Option<(Option<CancellationToken>, CancellationToken)> {
        let mut chain = self.chains.entry(key).or_default();
        (chain.waiting < MAX_WAITING_PER_SESSION).then(|| {
            chain.waiting += 1;
            let done = CancellationToken::new();
            (chain.last_done.replace(done.clone()), done)
        })
    }

    fn leave(&self, key: &ChainKey) {
        self.chains.remove_if_mut(key, |_, chain| {
            chain.waiting -= 1;
            chain.waiting == 0
        });
    }
}

impl Registry {
    pub fn session_started(self: &Arc<Self>, occasion: &Occasion, session: Session) {
        let key = session.key().clone();
        self.observe(occasion, &key, "on_session_start", |hooks| &hooks.on_session_start, session);
    }

    pub fn turn_ended(self: &Arc<Self>, occasion: &Occasion, turn: TurnEnd) {
        let key = turn.message().session_key().clone();
        self.observe(occasion, &key, "on_session_end", |hooks| &hooks.on_session_end, turn);
    }

    pub fn session_reset(self: &Arc<Self>, occasion: &Occasion, reset: SessionReset) {
        let key = reset.message().session_key().clone();
        self.observe(occasion, &key, "on_session_reset", |hooks| &hooks.on_session_reset, reset);
    }

    pub fn unauthorized(self: &Arc<Self>, occasion: &Occasion, message: MessageEvent) {
        let key = message.session_key().clone();
        self.observe(occasion, &key, "on_unauthorized", |hooks| &hooks.on_unauthorized, message);
    }

    pub fn started(self: &Arc<Self>, startup: &Startup) {
        for profile in self.profiles() {
            let (occasion, key) = (Occasion::without_message(profile), SessionKey::new(&**profile));
            self.observe(&occasion, &key, "on_startup", |hooks| &hooks.on_startup, startup.clone());
        }
    }

    /// Lets observers run until `deadline`, then ends the rest.
    pub async fn stop(&self, deadline: Instant) {
        self.observers.tasks.close();
        let _ = timeout_at(deadline, self.observers.tasks.wait()).await;
        self.observers.stop.cancel();
        self.observers.tasks.wait().await;
    }

    fn observe<E: Clone + Send + 'static>(
        self: &Arc<Self>,
        occasion: &Occasion,
        key: &SessionKey,
        name: &'static str,
        select: fn(&Registered) -> &Vec<Callback<E, ()>>,
        event: E,
    ) {
        for hook in self.hooks(occasion, name, select) {
            let chain = (hook.plugin.name.clone(), key.clone());
            let permit = hook.plugin.backlog.clone().try_acquire_owned().ok();
            let Some((earlier, done)) = permit.as_ref().and_then(|_| self.observers.join(chain.clone()))
            else {
                tracing::warn!(plugin = %hook.plugin.name, hook = name, "too far behind; an event was dropped");
                occasion.trace.open(name, Some(&hook.plugin.name)).end_with("dropped", "too far behind");
                continue;
            };
            let (registry, occasion, event) = (self.clone(), occasion.clone(), event.clone());
            self.observers.spawn(async move {
                let _held = (permit, done.drop_guard());
                if let Some(earlier) = earlier {
                    earlier.cancelled().await;
                }
                if let Ok(((), mut step)) = registry.run(&hook, &occasion, event, hook.plugin.timeout).await {
                    step.end("done");
                }
                registry.observers.leave(&chain);
            });
        }
    }

    #[cfg(test)]
    pub(crate) fn observed_sessions(&self) -> usize {
        self.observers.chains.len()
    }
}
