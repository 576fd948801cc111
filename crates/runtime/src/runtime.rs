//! Starts, reloads and stops a gateway.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::host::Host;
use lanegate_core::{Adapter, Platform, Route, Startup};
use lanegate_hooks::{LoadError, Registry};
use lanegate_pipeline::{Services, Settings, Slots, stack};
use lanegate_store::{Scope, Store, StoreError};
use lanegate_util::Millis;
use tokio::sync::SetOnce;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::accounts::Accounts;
use crate::host::PluginHost;
use crate::shared::Shared;
use crate::work::Work;
use crate::{Handle, cluster, figures, housekeeping, shutdown, timers};

/// How often tasks look at the store. Other processes write to it too, and send no wake-up.
pub(crate) const POLL: Duration = Duration::from_secs(1);

/// What a [`Runtime`] is made from.
pub struct Parts {
    pub settings: Settings,
    pub store: Store,
    pub hooks: Registry,
    pub scope: Scope,
    /// Adapters outside the scope do not receive or send. They only format what plugins send.
    pub adapters: Vec<Arc<dyn Adapter>>,
    pub slots: Slots,
}

/// Why a gateway could not start, or had to stop.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RuntimeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Plugin(#[from] LoadError),
    /// Every adapter has failed, for these reasons.
    #[error("{0}")]
    NoAdapterLeft(String),
    #[error("{task} has panicked: {cause}")]
    Panicked { task: &'static str, cause: String },
}

/// A running gateway. End it with [`shutdown`](Self::shutdown). Dropping it counts as a crash.
pub struct Runtime {
    shared: Arc<Shared>,
    all_failed: Arc<SetOnce<String>>,
    /// Sends outgoing webhooks. It is served beside the platforms' adapters.
    webhook_sender: Arc<dyn Adapter>,
    tasks: JoinSet<()>,
    /// Plugins hold only weak references to it, so their contexts stop working when it is dropped.
    _host: Arc<dyn Host>,
}

impl Runtime {
    /// Loads the plugins with a working context, but receives, runs and sends nothing. This is for
    /// checking and testing them.
    pub async fn offline(parts: Parts) -> Result<Self, StoreError> {
        let Parts {
            settings,
            store,
            hooks,
            scope,
            adapters,
            ..
        } = parts;
        Self::wire(settings, store, hooks, scope, &adapters, false).await
    }

    /// Connects the parts, and starts to load the plugins. A node has not joined its cluster yet,
    /// so nothing here may depend on [`Store::node`].
    async fn wire(
        settings: Settings,
        store: Store,
        hooks: Registry,
        scope: Scope,
        adapters: &[Arc<dyn Adapter>],
        is_node: bool,
    ) -> Result<Self, StoreError> {
        let webhook_sender: Arc<dyn Adapter> =
            Arc::new(hooks.webhook_sender(scope.webhook_account()));
        let accounts = Accounts::new(&store, is_node);
        accounts.set_adapters(adapters.iter().chain([&webhook_sender]));
        let services = Services::new(
            settings,
            store.patient(),
            Arc::new(hooks),
            scope,
            accounts.clone(),
        );
        let shared = Arc::new(Shared::new(Arc::new(services), store, accounts));
        shared.learn_chat_moves().await?;
        let host: Arc<dyn Host> = Arc::new(PluginHost(shared.clone()));
        shared.services().hooks.start(Arc::downgrade(&host));
        Ok(Self {
            shared,
            all_failed: Arc::default(),
            webhook_sender,
            tasks: JoinSet::new(),
            _host: host,
        })
    }

    /// Loads the plugins, recovers from any crash, and starts to receive, run and send.
    pub async fn start(parts: Parts) -> Result<Self, RuntimeError> {
        let Parts {
            settings,
            store,
            hooks,
            scope,
            mut adapters,
            slots,
        } = parts;
        let is_console = scope != Scope::gateway();
        let is_node = store.is_shared() && !is_console;
        let mut runtime = Self::wire(
            settings,
            store.clone(),
            hooks,
            scope.clone(),
            &adapters,
            is_node,
        )
        .await?;
        // This comes before the run is recorded. Otherwise each refused start would count as a
        // crash against the waiting messages.
        runtime.services().hooks.require_guards().await?;
        let after_crash = if is_node {
            cluster::join(&store).await?
        } else {
            store.begin_run(scope.clone()).await?
        };
        if after_crash {
            tracing::warn!("the last run did not stop cleanly; its unfinished messages run again");
        }
        let shared = runtime.shared.clone();
        // A command right after the start should find them. After an error, they are stored later.
        let _ = timers::apply_config(&shared).await;
        let tasks = &mut runtime.tasks;
        adapters
            .retain(|adapter| (*adapter.account().platform() == Platform::CONSOLE) == is_console);
        let platforms: BTreeSet<_> = adapters
            .iter()
            .map(|adapter| adapter.account().platform().clone())
            .collect();
        shared.services().hooks.started(Startup::new(
            is_console,
            after_crash,
            platforms.into_iter().collect(),
        ));

        shared.receiving.send_replace(adapters);
        tasks.spawn(housekeeping::watch_clock(shared.clone()));
        tasks.spawn(housekeeping::prune(shared.clone()));
        tasks.spawn(housekeeping::prune_media(shared.clone()));
        tasks.spawn(figures::update_indexes(shared.clone()));
        tasks.spawn(figures::keep_saving_hook_runs(shared.clone()));
        let stack = stack(&shared.services().settings, slots);
        let work = Work {
            shared: shared.clone(),
            stack,
            all_failed: runtime.all_failed.clone(),
        };
        if let Some(membership) = shared.accounts.membership() {
            let serve = cluster::serve(work, membership.clone());
            tasks.spawn(shared.panics.watch("the task that keeps the lease", serve));
        } else {
            work.begin(tasks);
        }
        Ok(runtime)
    }

    /// The services of the current config.
    pub fn services(&self) -> Arc<Services> {
        self.shared.services()
    }

    pub fn handle(&self) -> Handle {
        Handle(self.shared.clone())
    }

    /// Applies a new config to the messages that begin from now on. After an error, nothing has
    /// changed.
    ///
    /// An adapter that is in use already keeps running. Any other takes its account over, with the
    /// sends that wait for it.
    pub async fn reload(
        &self,
        settings: Settings,
        hooks: Registry,
        adapters: Vec<Arc<dyn Adapter>>,
    ) -> Result<(), LoadError> {
        let earlier = self.services();
        let hooks = hooks.succeeding(&earlier.hooks).await?;
        self.shared
            .replace_services(earlier.succeeded_by(settings, hooks.clone()));
        // The services are replaced first, so that a new account's first message finds its policy.
        self.shared
            .accounts
            .set_adapters(adapters.iter().chain([&self.webhook_sender]));
        self.shared.receiving.send_replace(adapters);
        // The new config may name a model that works. If this fails, the turns only wait for longer.
        let _ = timeout(POLL, self.store().wake_for_model()).await;
        let unused = earlier.unused();
        let retire = hooks.take_over(&earlier.hooks);
        tokio::spawn(until(self.shared.cancel_turns.clone(), async {
            unused.await;
            retire.await;
        }));
        Ok(())
    }

    pub fn store(&self) -> &Store {
        &self.shared.store
    }

    /// Resolves when the gateway cannot go on: its store is damaged, every adapter has failed, or a
    /// vital task has panicked.
    pub async fn failed(&self) -> RuntimeError {
        tokio::select! {
            error = self.store().damaged() => error.into(),
            error = self.shared.panics.wait() => error,
            reasons = self.all_failed.wait() => RuntimeError::NoAdapterLeft(reasons.clone()),
        }
    }

    /// Whether a webhook's request or a send is due, or a message is unfinished.
    pub async fn has_work(&self) -> Result<bool, StoreError> {
        // Requests come first, because they turn into messages.
        let adapters = self.shared.receiving.borrow().clone();
        for adapter in &adapters {
            if adapter.webhook().is_some()
                && !self.store().relayed(adapter.account(), 1).await?.is_empty()
            {
                return Ok(true);
            }
        }
        self.store()
            .has_work(self.shared.scope.clone(), Millis::now())
            .await
    }

    /// Resolves when [`has_work`](Self::has_work) is false.
    pub async fn settled(&self) -> Result<(), StoreError> {
        self.shared.wait_while(|| self.has_work()).await
    }

    /// Resolves when there is no work, or when a turn waits for a person's answer at this route.
    /// Returns true in the second case.
    pub async fn settled_or_asking(&self, at: &Route) -> Result<bool, StoreError> {
        let services = &self.shared.services();
        let is_asking = async || {
            let is_waiting = services.prompts.is_shown_at(at)
                && !self
                    .store()
                    .has_pending_control(services.scope.clone())
                    .await?;
            Ok::<_, StoreError>(is_waiting)
        };
        self.shared
            .wait_while(|| async { Ok(!is_asking().await? && self.has_work().await?) })
            .await?;
        is_asking().await
    }

    /// Drains turns, finalizes sessions and flushes the outbox.
    ///
    /// After a panic of a vital task it does none of that. The stop then counts as a crash, so that
    /// a message that keeps causing the panic is found and set aside.
    pub async fn shutdown(mut self) -> Result<(), RuntimeError> {
        if let Some(panic) = self.shared.panics.get() {
            return Err(panic);
        }
        shutdown::stop_in_order(&self.shared).await;
        self.tasks.shutdown().await;
        figures::save_hook_runs(&self.shared);
        if self.shared.accounts.membership().is_none() {
            self.store().end_run(self.shared.scope.clone()).await?;
        }
        Ok(())
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.shared.cancel_turns.cancel();
        self.shared.services().hooks.abandon();
    }
}

/// Runs `work` until it ends or `cancel` is cancelled.
pub(crate) async fn until(cancel: CancellationToken, work: impl Future<Output = ()>) {
    cancel.run_until_cancelled(work).await;
}
