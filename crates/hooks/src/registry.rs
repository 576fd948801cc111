//! The plugins of each profile.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use lanegate_core::host::{Caller, Host};
use lanegate_core::registered::Registered;
use lanegate_core::{Context, Startup};
use lanegate_metrics::Metrics;
use lanegate_util::Secrets;
use parking_lot::RwLock;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::observers::Observers;
use crate::plugin::Loaded;
use crate::{EventWebhooks, ImportedHooks, LoadError, Occasion, PluginSpec};

/// The top level's guards that a profile does not inherit.
#[derive(Clone, Debug, Default)]
pub struct LeftOut {
    /// Plugins, gateway hooks and shell hooks.
    pub names: Vec<String>,
    pub hook_files: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Registry {
    pub(crate) profiles: BTreeMap<Arc<str>, Vec<Arc<Loaded>>>,
    pub(crate) imported: BTreeMap<Arc<str>, Arc<dyn ImportedHooks>>,
    pub(crate) left_out: BTreeMap<String, LeftOut>,
    pub(crate) builtin_commands: &'static [&'static str],
    pub(crate) webhooks: Option<Arc<dyn EventWebhooks>>,
    pub(crate) secrets: Secrets,
    pub(crate) lasting: Arc<Lasting>,
}

/// What outlasts a reload.
#[derive(Default)]
pub(crate) struct Lasting {
    pub(crate) host: OnceLock<Weak<dyn Host>>,
    pub(crate) startup: OnceLock<Startup>,
    pub(crate) observers: Observers,
    pub(crate) supervisors: TaskTracker,
    pub(crate) stopping: CancellationToken,
    pub(crate) metrics: Metrics,
    /// The webhooks of the registry in force.
    pub(crate) webhooks: RwLock<Option<Arc<dyn EventWebhooks>>>,
}

impl Registry {
    /// Takes plugins in their order of registration. No process starts yet.
    pub fn load(
        specs: Vec<PluginSpec>,
        builtin_commands: &'static [&'static str],
        secrets: Secrets,
    ) -> Result<Self, LoadError> {
        let mut registry = Self {
            builtin_commands,
            secrets,
            ..Self::default()
        };
        for spec in specs {
            let plugin = Arc::new(Loaded::new(spec)?);
            registry
                .profiles
                .entry(plugin.profile.clone())
                .or_default()
                .push(plugin.clone());
            for (position, command) in plugin.hooks().commands.iter().enumerate() {
                let checked = registry.check_command(&plugin, position, &command.name);
                checked.map_err(|cause| LoadError {
                    plugin: plugin.name.to_string(),
                    cause,
                })?;
            }
            for (position, tool) in plugin.hooks().tools.iter().enumerate() {
                let checked = registry.check_tool(&plugin, position, &tool.spec);
                checked.map_err(|cause| LoadError {
                    plugin: plugin.name.to_string(),
                    cause,
                })?;
            }
        }
        Ok(registry)
    }

    /// Adds one profile's imported hook files.
    pub fn with_imports(mut self, files: Arc<dyn ImportedHooks>) -> Self {
        self.imported.insert(files.profile().into(), files);
        self
    }

    pub fn with_webhooks(mut self, webhooks: Arc<dyn EventWebhooks>) -> Self {
        self.webhooks = Some(webhooks);
        self
    }

    /// Runs it like an observer: nothing waits for it but the shutdown.
    pub fn detach(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.lasting.observers.spawn(work);
    }

    /// Gives contexts their gateway, which holds this registry and so cannot exist before it, and starts the
    /// external plugins' processes.
    pub fn start(self: &Arc<Self>, host: Weak<dyn Host>) {
        let _ = self.lasting.host.set(host);
        self.publish();
        self.all_plugins().for_each(|plugin| self.supervise(plugin));
    }

    pub(crate) fn publish(&self) {
        self.lasting.webhooks.write().clone_from(&self.webhooks);
        for files in self.imported.values() {
            files.log_inactive();
        }
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// The profile's plugins, in their order of registration.
    pub fn plugin_names(&self, profile: &str) -> Vec<Arc<str>> {
        self.plugins(profile)
            .iter()
            .map(|plugin| plugin.name.clone())
            .collect()
    }

    pub fn metrics(&self) -> &Metrics {
        &self.lasting.metrics
    }

    /// Lets observers run until `deadline`, then ends the rest, and the plugins' processes.
    pub async fn stop(&self, deadline: Instant) {
        self.lasting.observers.stop(deadline).await;
        self.abandon();
        self.lasting.supervisors.close();
        self.lasting.supervisors.wait().await;
    }

    /// Has the plugins' processes end, without waiting for them.
    pub fn abandon(&self) {
        self.lasting.stopping.cancel();
    }

    /// Waits, for `cap` at most, until the profile's plugins have said which hooks they have or missed their deadlines.
    pub async fn ready(&self, profile: &str, cap: Duration) {
        let plugins = self.plugins(profile);
        if plugins.iter().any(|plugin| !plugin.known.is_cancelled()) {
            let _ = timeout(
                cap,
                futures_util::future::join_all(plugins.iter().map(|it| it.known.cancelled())),
            )
            .await;
        }
    }

    /// Waits for the plugins to load, and fails if one that may be a guard cannot.
    pub async fn require_guards(&self) -> Result<(), LoadError> {
        for plugin in self.all_plugins() {
            let Some(process) = &plugin.process else {
                continue;
            };
            // Only loading shows whether an observer's manifest has left a guard out. A slow one is not waited out.
            if process.is_dispensable(plugin.fail_closed) {
                plugin.known.cancelled().await;
            }
            if !process.is_dispensable(plugin.fail_closed)
                && let Some(fault) = self.load_fault(plugin).await
            {
                // Its supervisor has logged the traceback.
                let fault = fault.lines().next().unwrap_or_default();
                let cause = format!(
                    "{fault}\nIt may be a guard, so nothing runs until it is fixed or taken out of plugins.enabled"
                );
                return Err(LoadError {
                    plugin: plugin.name.to_string(),
                    cause,
                });
            }
        }
        Ok(())
    }

    pub async fn all_ready(&self, cap: Duration) {
        futures_util::future::join_all(
            self.profiles.keys().map(|profile| self.ready(profile, cap)),
        )
        .await;
    }

    pub fn any(&self, profile: &str, has: impl Fn(&Registered) -> bool) -> bool {
        self.plugins(profile)
            .iter()
            .any(|plugin| has(&plugin.hooks()))
    }

    pub(crate) fn plugins(&self, profile: &str) -> &[Arc<Loaded>] {
        self.profiles.get(profile).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn all_plugins(&self) -> impl Iterator<Item = &Arc<Loaded>> {
        self.profiles.values().flatten()
    }

    /// `call` tells this call of a hook from the others for the same message.
    pub(crate) fn context(&self, plugin: &Loaded, occasion: &Occasion, call: &str) -> Context {
        let host = self.lasting.host.get();
        let caller = Caller {
            plugin: plugin.name.clone(),
            profile: plugin.profile.clone(),
            inbox_id: occasion.inbox_id,
            call: call.to_owned(),
            node: host.and_then(|host| host.upgrade()?.node()),
            inside_send_hooks: occasion.inside_send_hooks.clone(),
        };
        Context::new(host.cloned(), caller)
    }
}
