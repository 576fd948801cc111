//! The plugins of each profile.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures_util::future::join_all;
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
use crate::plugin::LoadedPlugin;
use crate::{EventWebhooks, HookContext, ImportedHooks, LoadError, PluginSpec};

/// The top level's guards that a profile does not inherit.
#[derive(Clone, Debug, Default)]
pub struct LeftOut {
    /// The names of plugins, gateway hooks and shell hooks.
    pub names: Vec<String>,
    pub hook_files: Vec<PathBuf>,
}

/// All the hooks of one config. A reload replaces it with a new one.
#[derive(Default)]
pub struct Registry {
    pub(crate) profiles: BTreeMap<Arc<str>, Vec<Arc<LoadedPlugin>>>,
    pub(crate) imported: BTreeMap<Arc<str>, Arc<dyn ImportedHooks>>,
    pub(crate) left_out: BTreeMap<String, LeftOut>,
    pub(crate) builtin_commands: &'static [&'static str],
    pub(crate) webhooks: Option<Arc<dyn EventWebhooks>>,
    pub(crate) secrets: Secrets,
    pub(crate) persistent: Arc<Persistent>,
}

/// The state that each registry passes on to the next at a reload.
#[derive(Default)]
pub(crate) struct Persistent {
    pub(crate) host: OnceLock<Weak<dyn Host>>,
    pub(crate) startup: OnceLock<Startup>,
    pub(crate) observers: Observers,
    pub(crate) supervisors: TaskTracker,
    pub(crate) stopping: CancellationToken,
    pub(crate) metrics: Metrics,
    /// The webhooks of the current registry.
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
            let plugin = Arc::new(LoadedPlugin::new(spec)?);
            registry
                .profiles
                .entry(plugin.profile.clone())
                .or_default()
                .push(plugin.clone());
            registry
                .check_commands_and_tools(&plugin)
                .map_err(|cause| LoadError::new(&plugin.name, cause))?;
        }
        Ok(registry)
    }

    fn check_commands_and_tools(&self, plugin: &LoadedPlugin) -> Result<(), String> {
        let hooks = plugin.hooks();
        for (position, command) in hooks.commands.iter().enumerate() {
            self.check_command(plugin, position, &command.name)?;
        }
        for (position, tool) in hooks.tools.iter().enumerate() {
            self.check_tool(plugin, position, &tool.spec)?;
        }
        Ok(())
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

    /// Runs `work` in the background, like an observer. Only the shutdown waits for it.
    pub fn detach(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.persistent.observers.spawn(work);
    }

    /// Connects the registry to its gateway, and starts the plugins' processes.
    ///
    /// This is separate from loading, because the gateway holds the registry and so cannot exist
    /// before it.
    pub fn start(self: &Arc<Self>, host: Weak<dyn Host>) {
        let _ = self.persistent.host.set(host);
        self.publish();
        for plugin in self.all_plugins() {
            self.supervise(plugin);
        }
    }

    /// Makes this registry's webhooks the current ones, and logs its inactive imported hooks.
    pub(crate) fn publish(&self) {
        self.persistent.webhooks.write().clone_from(&self.webhooks);
        for files in self.imported.values() {
            files.log_inactive();
        }
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// The names of the profile's plugins, in their order of registration.
    pub fn plugin_names(&self, profile: &str) -> Vec<Arc<str>> {
        self.plugins(profile)
            .iter()
            .map(|plugin| plugin.name.clone())
            .collect()
    }

    pub fn metrics(&self) -> &Metrics {
        &self.persistent.metrics
    }

    /// Lets observers run until `deadline`, then ends the rest, and the plugins' processes.
    pub async fn stop(&self, deadline: Instant) {
        self.persistent.observers.stop(deadline).await;
        self.abandon();
        self.persistent.supervisors.close();
        self.persistent.supervisors.wait().await;
    }

    /// Asks the plugins' processes to end, without waiting for them.
    pub fn abandon(&self) {
        self.persistent.stopping.cancel();
    }

    /// Waits for at most `cap`, until each of the profile's plugins has said which hooks it has or
    /// has missed its deadline.
    pub async fn ready(&self, profile: &str, cap: Duration) {
        let plugins = self.plugins(profile);
        if plugins
            .iter()
            .any(|plugin| !plugin.hooks_known.is_cancelled())
        {
            let all_known = join_all(plugins.iter().map(|plugin| plugin.hooks_known.cancelled()));
            let _ = timeout(cap, all_known).await;
        }
    }

    /// Waits for the plugins to load, and fails if one that may be a guard cannot.
    pub async fn require_guards(&self) -> Result<(), LoadError> {
        for plugin in self.all_plugins() {
            let Some(process) = &plugin.process else {
                continue;
            };
            // A manifest that lists only observers may have left a guard out, and only loading
            // shows that. This wait ends at the plugin's deadline.
            if process.is_dispensable(plugin.fail_closed) {
                plugin.hooks_known.cancelled().await;
            }
            if !process.is_dispensable(plugin.fail_closed)
                && let Some(fault) = self.load_fault(plugin).await
            {
                // Its supervisor has logged the traceback.
                let fault = fault.lines().next().unwrap_or_default();
                let cause = format!(
                    "{fault}\nIt may be a guard, so nothing runs until it is fixed or taken out \
                     of plugins.enabled"
                );
                return Err(LoadError::new(&plugin.name, cause));
            }
        }
        Ok(())
    }

    /// Waits as [`ready`](Self::ready) does, for all profiles at once.
    pub async fn all_ready(&self, cap: Duration) {
        join_all(self.profiles.keys().map(|profile| self.ready(profile, cap))).await;
    }

    /// Whether `has` is true for the callbacks of any plugin of the profile.
    pub fn any(&self, profile: &str, has: impl Fn(&Registered) -> bool) -> bool {
        self.plugins(profile)
            .iter()
            .any(|plugin| has(&plugin.hooks()))
    }

    pub(crate) fn plugins(&self, profile: &str) -> &[Arc<LoadedPlugin>] {
        self.profiles.get(profile).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn all_plugins(&self) -> impl Iterator<Item = &Arc<LoadedPlugin>> {
        self.profiles.values().flatten()
    }

    /// The context for one call of a plugin. `call` tells it apart from the plugin's other calls
    /// for the same message.
    pub(crate) fn context(
        &self,
        plugin: &LoadedPlugin,
        hook_context: &HookContext,
        call: &str,
    ) -> Context {
        let host = self.persistent.host.get();
        let caller = Caller {
            plugin: plugin.name.clone(),
            profile: plugin.profile.clone(),
            inbox_id: hook_context.inbox_id,
            call: call.to_owned(),
            node: host.and_then(|host| host.upgrade()?.node()),
            inside_send_hooks: hook_context.inside_send_hooks.clone(),
        };
        Context::new(host.cloned(), caller)
    }
}
