//! Plugins that live in a child process: what the registry asks of one, and what it offers in
//! return.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::registered::Registered;
use lanegate_core::{BoxError, Context, async_trait};
use lanegate_util::Secrets;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::plugin::LoadedPlugin;
use crate::{HookContext, Listed, PluginReport, Registry};

/// One plugin in one profile, whose process may end and be started again at any time.
#[async_trait]
pub trait PluginProcess: Send + Sync {
    fn name(&self) -> &str;

    /// What reports call it, such as "plugin".
    fn kind(&self) -> &'static str;

    fn folder(&self) -> &Path;

    /// Changes when its code or its environment does, so that a reload restarts it. This blocks.
    fn fingerprint(&self) -> u64;

    /// The hooks to assume until it has loaded, and whether they are certain to be right.
    fn assumed_hooks(self: Arc<Self>) -> (Registered, bool);

    /// Whether the gateway may run without it, as far as is known.
    fn is_dispensable(&self, fail_closed: bool) -> bool;

    /// Its hooks, subcommands and unsupported calls, as it last offered them.
    fn listed(&self) -> Vec<Listed>;

    /// Asks it what its source uses that Lanegate lacks.
    async fn unsupported(&self) -> Result<Vec<String>, BoxError>;

    /// Keeps its process running until [`PluginHandle::stopping`] is cancelled.
    async fn supervise(self: Arc<Self>, plugin: PluginHandle);

    /// Resolves once a call would not have to wait for its process.
    async fn started(&self);

    /// Waits for its first process to load. Returns the fault if that fails.
    async fn first_attempt(&self) -> Option<String>;

    /// Whether any of its processes has said which hooks it has.
    fn has_loaded(&self) -> bool;

    /// Why it is down, if it is now.
    fn fault(&self) -> Option<String>;

    /// Records that a call of this hook has ended in time.
    fn note_answer(&self, hook: &str);

    /// Records that a call of this hook has timed out, which may mean that the process is stuck.
    fn note_timeout(&self, hook: &Arc<str>);

    /// The subcommands that it adds to the command line.
    fn cli_commands(&self) -> Vec<String>;

    /// Runs one of its subcommands with this process's terminal, and returns the exit code.
    async fn run_cli(&self, name: &str, args: &[String]) -> Result<u8, BoxError>;
}

/// A plugin's entry in the registry, as the supervisor of its process sees it.
pub struct PluginHandle {
    registry: Arc<Registry>,
    plugin: Arc<LoadedPlugin>,
    stopping: CancellationToken,
}

impl PluginHandle {
    pub fn name(&self) -> &Arc<str> {
        &self.plugin.name
    }

    pub fn profile(&self) -> &str {
        &self.plugin.profile
    }

    pub fn config(&self) -> &Value {
        &self.plugin.config
    }

    /// The deadline of each call.
    pub fn timeout(&self) -> Duration {
        self.plugin.timeout
    }

    pub fn is_fail_closed(&self) -> bool {
        self.plugin.fail_closed
    }

    /// Whether even its tool guards and send hooks let things pass when they fail.
    pub fn fails_open(&self) -> bool {
        self.plugin.fails_open
    }

    /// Cancelled when the gateway stops, or when a reload has removed or replaced the plugin.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    pub fn secrets(&self) -> &Secrets {
        self.registry.secrets()
    }

    /// The context for requests that the plugin makes outside any hook.
    pub fn context(&self) -> Context {
        let hook_context = HookContext::without_message(self.profile());
        self.registry.context(&self.plugin, &hook_context, "")
    }

    pub fn replace_hooks(&self, hooks: Registered) {
        self.plugin.replace_hooks(hooks);
    }

    /// Releases the messages that are waiting for the plugin to load.
    pub fn release_waiting(&self) {
        self.plugin.hooks_known.cancel();
    }

    /// Fires `on_startup` for a process that was not there when the gateway started.
    pub fn restarted(&self) {
        self.registry.restarted(&self.plugin);
    }

    pub fn report(&self) -> PluginReport {
        self.registry.report(&self.plugin)
    }
}

impl Registry {
    /// Starts the plugin's process, if it has one.
    pub(crate) fn supervise(self: &Arc<Self>, plugin: &Arc<LoadedPlugin>) {
        let Some(process) = plugin.process.clone() else {
            return;
        };
        let retired = plugin.retired.clone();
        let stopping = self.persistent.stopping.child_token();
        let handle = PluginHandle {
            registry: self.clone(),
            plugin: plugin.clone(),
            stopping: stopping.clone(),
        };
        self.persistent.supervisors.spawn(async move {
            let mut supervising = process.supervise(handle);
            let finished = retired.run_until_cancelled(&mut supervising).await;
            if finished.is_none() {
                // A reload has retired the plugin, and its supervisor must end the process.
                stopping.cancel();
                supervising.await;
            }
        });
    }

    /// The subcommands that plugins add to the command line.
    pub fn cli_commands(&self) -> Vec<String> {
        self.processes()
            .flat_map(|process| process.cli_commands())
            .collect()
    }

    /// Runs a plugin's subcommand with this process's terminal, and returns the exit code.
    pub async fn run_cli(&self, name: &str, args: &[String]) -> Result<u8, BoxError> {
        let process = self
            .processes()
            .find(|process| process.cli_commands().iter().any(|command| command == name))
            .ok_or("no plugin has this subcommand")?;
        process.run_cli(name, args).await.map_err(|error| {
            let redacted = self.secrets.redact(&error.to_string()).into_owned();
            redacted.into()
        })
    }

    fn processes(&self) -> impl Iterator<Item = &Arc<dyn PluginProcess>> {
        self.all_plugins()
            .filter_map(|plugin| plugin.process.as_ref())
    }
}
