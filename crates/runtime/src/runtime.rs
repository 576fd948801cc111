//! Starting and stopping.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lanegate_core::internal::{self, Host, Millis};
use lanegate_core::{Adapter, Platform, Route};
use lanegate_hooks::{LoadError, Registry};
use lanegate_pipeline::{Services, Settings, Slots, finalize_for_shutdown, stack};
use lanegate_store::{Chat, Scope, Store, StoreError};
use tokio::sync::{SetOnce, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::host::PluginHost;
use crate::outlets::Outlets;
use crate::shared::Shared;
use crate::{Handle, connection, delivery, housekeeping, scheduler};

const DRAIN: Duration = Duration::from_secs(20);
const FINALIZE: Duration = Duration::from_secs(10);
const FLUSH: Duration = Duration::from_secs(10);
/// For a commit to return, after the deadline of the work that leads to it.
const COMMIT_GRACE: Duration = Duration::from_secs(3);
/// Other processes write to the store too, and send no wake-up.
pub(crate) const POLL: Duration = Duration::from_secs(1);

pub struct Parts {
    pub settings: Settings,
    pub store: Store,
    pub hooks: Registry,
    pub scope: Scope,
    /// Those outside the scope only format what plugins send to them.
    pub adapters: Vec<Arc<dyn Adapter>>,
    pub slots: Slots,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum RuntimeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    NoAdapterLeft(String),
}

/// A running gateway. Dropping it is a crash in all but name; [`shutdown`](Self::shutdown) is the orderly way.
pub struct Runtime {
    shared: Arc<Shared>,
    deaf: Arc<SetOnce<String>>,
    tasks: JoinSet<()>,
    _host: Arc<dyn Host>,
}

impl Runtime {
    /// Plugins with a working context, but nothing received, run or sent: for checking and testing them.
    pub async fn offline(
        Parts { settings, store, hooks, scope, adapters, .. }: Parts,
    ) -> Result<Self, StoreError> {
        Ok(Self::wire(settings, store, hooks, scope, &adapters).await?.0)
    }

    async fn wire(
        settings: Settings,
        store: Store,
        hooks: Registry,
        scope: Scope,
        adapters: &[Arc<dyn Adapter>],
    ) -> Result<(Self, mpsc::Receiver<Chat>), StoreError> {
        let webhooks: Arc<dyn Adapter> = Arc::new(hooks.webhook_sender(scope.webhook_account()));
        let (outlets, wakes) = Outlets::new(&[adapters, &[webhooks]].concat());
        let services = Arc::new(Services::new(settings, store, Arc::new(hooks), scope, outlets.clone()));
        services.store.chat_moves().await?.iter().for_each(|moved| services.note_move(moved));
        let shared = Arc::new(Shared::new(services, outlets));
        let host: Arc<dyn Host> = Arc::new(PluginHost(shared.clone()));
        shared.services().hooks.start(Arc::downgrade(&host));
        Ok((Self { shared, deaf: Arc::default(), tasks: JoinSet::new(), _host: host }, wakes))
    }

    pub async fn start(
        Parts { settings, store, hooks, scope, mut adapters, slots }: Parts,
    ) -> Result<Self, StoreError> {
        let after_crash = store.begin_run(scope.clone()).await?;
        if after_crash {
            tracing::warn!("the last run did not stop cleanly; its unfinished messages run again");
        }
        let is_console = scope != Scope::gateway();
        let (mut runtime, wakes) = Self::wire(settings, store, hooks, scope, &adapters).await?;
        let (shared, tasks) = (runtime.shared.clone(), &mut runtime.tasks);
        adapters.retain(|adapter| (*adapter.account().platform() == Platform::CONSOLE) == is_console);
        let platforms: BTreeSet<_> =
            adapters.iter().map(|adapter| adapter.account().platform().clone()).collect();
        shared.services().hooks.started(internal::startup(
            is_console,
            after_crash,
            platforms.into_iter().collect(),
        ));

        let schedule = scheduler::run(shared.clone(), stack(&shared.services().settings, slots));
        tasks.spawn(until(shared.cut_turns.clone(), schedule));
        tasks.spawn(delivery::run(shared.clone(), wakes));
        tasks.spawn(until(shared.cut_turns.clone(), housekeeping::expire_sessions(shared.clone())));
        tasks.spawn(housekeeping::prune(shared.clone()));
        tasks.spawn(housekeeping::prune_media(shared.clone()));

        let receivers = join_all(
            adapters
                .into_iter()
                .map(|adapter| connection::receive(shared.clone(), adapter))
                .collect::<Vec<_>>(),
        );
        let all_ended = runtime.deaf.clone();
        tasks.spawn(async move {
            let faults: Option<Vec<_>> = receivers.await.into_iter().map(Result::err).collect();
            if let Some(faults) = faults.filter(|faults| !faults.is_empty()) {
                let _ = all_ended.set(faults.join("\n"));
            }
        });
        Ok(runtime)
    }

    pub fn services(&self) -> Arc<Services> {
        self.shared.services()
    }

    pub fn handle(&self) -> Handle {
        Handle(self.shared.clone())
    }

    /// Puts another config in force for the messages that begin from now on. An error leaves all as it was.
    pub async fn reload(&self, settings: Settings, hooks: Registry) -> Result<(), LoadError> {
        let earlier = self.services();
        let hooks = hooks.succeeding(&earlier.hooks).await?;
        self.shared.replace_services(earlier.succeeded_by(settings, hooks.clone()));
        let (unused, retire) = (earlier.unused(), hooks.take_over(&earlier.hooks));
        tokio::spawn(until(self.shared.cut_turns.clone(), async {
            unused.await;
            retire.await;
        }));
        Ok(())
    }

    pub fn store(&self) -> &Store {
        &self.shared.store
    }

    /// Resolves when the gateway can do no more good: its store is damaged, or every adapter has failed.
    pub async fn failed(&self) -> RuntimeError {
        tokio::select! {
            error = self.store().damaged() => error.into(),
            faults = self.deaf.wait() => RuntimeError::NoAdapterLeft(faults.clone()),
        }
    }

    /// Whether a message is unfinished, or a send is due.
    pub async fn has_work(&self) -> Result<bool, StoreError> {
        self.store().has_work(self.shared.scope.clone(), Millis::now()).await
    }

    /// Resolves when there is no such work.
    pub async fn settled(&self) -> Result<(), StoreError> {
        self.until_not(|| self.has_work()).await
    }

    /// Resolves when there is no such work but one turn that waits for a person. Says whether there is that.
    pub async fn settled_or_asking(&self, at: &Route) -> Result<bool, StoreError> {
        let services = &self.shared.services();
        let is_asking = async || {
            let is_held_up = services.prompts.is_shown_at(at)
                && !self.store().has_pending_control(services.scope.clone()).await?;
            Ok::<_, StoreError>(is_held_up)
        };
        self.until_not(|| async { Ok(!is_asking().await? && self.has_work().await?) }).await?;
        is_asking().await
    }

    async fn until_not<F>(&self, busy: impl Fn() -> F) -> Result<(), StoreError>
    where
        F: Future<Output = Result<bool, StoreError>>,
    {
        loop {
            let progress = self.shared.progress.notified();
            if !busy().await? {
                return Ok(());
            }
            let _ = timeout(POLL, progress).await;
        }
    }

    /// Drains turns, finalizes sessions and flushes the outbox, each under a deadline. What is left stays on disk.
    pub async fn shutdown(mut self) -> Result<(), StoreError> {
        let (shared, services) = (&self.shared, &self.shared.services());
        // Adapters and the scheduler go on meanwhile, so that /stop can end a turn that holds up the drain.
        services.drain();
        shared.turns.close();
        if timeout(DRAIN, shared.turns.wait()).await.is_err() {
            tracing::warn!(
                count = shared.turns.len(),
                "cutting unfinished turns; the next start takes them up"
            );
        }
        shared.cut_turns.cancel();
        let _ = timeout(COMMIT_GRACE, shared.turns.wait()).await;

        let deadline = Instant::now() + FINALIZE;
        let finalize = async {
            services.store.flush().await?;
            finalize_for_shutdown(services, deadline).await
        };
        match timeout_at(deadline + COMMIT_GRACE, finalize).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::error!("sessions were not finalized: {error}"),
            Err(_) => tracing::error!("some sessions were not finalized in time"),
        }
        services.hooks.stop(deadline).await;

        let due_by = Millis::now() + FLUSH;
        let unsent =
            || async { Ok(!services.store.due_chats(services.scope.clone(), due_by).await?.is_empty()) };
        if !matches!(timeout(FLUSH, self.until_not(unsent)).await, Ok(Ok(()))) {
            tracing::warn!("some sends are left for the next start; see `lanegate outbox`");
        }
        self.tasks.shutdown().await;
        services.store.end_run(services.scope.clone()).await
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.shared.cut_turns.cancel();
        self.shared.services().hooks.abandon();
    }
}

pub(crate) async fn until(cut: CancellationToken, work: impl Future<Output = ()>) {
    cut.run_until_cancelled(work).await;
}
