//! The plugins of each profile, and the one way in which any hook is run.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use lanegate_core::InboxId;
use lanegate_core::internal::{self, Callback, Caller, Host, PluginCommand, Registered, Secrets};
use tokio_util::task::AbortOnDropHandle;

use crate::observe::Observers;
use crate::plugin::Loaded;
use crate::{HookFailed, LoadError, OpenStep, PluginSpec, Trace};

/// What a hook is run for.
#[derive(Clone)]
pub struct Occasion {
    pub profile: Arc<str>,
    pub inbox_id: Option<InboxId>,
    pub trace: Trace,
    pub inside_send_hooks: Vec<Arc<str>>,
}

impl Occasion {
    pub fn without_message(profile: &str) -> Self {
        Self {
            profile: profile.into(),
            inbox_id: None,
            trace: Trace::unrecorded(),
            inside_send_hooks: Vec::new(),
        }
    }
}

#[derive(Default)]
pub struct Registry {
    profiles: BTreeMap<Arc<str>, Vec<Arc<Loaded>>>,
    secrets: Secrets,
    host: OnceLock<Weak<dyn Host>>,
    pub(crate) observers: Observers,
}

/// One callback, with the plugin that owns it.
pub(crate) struct Hook<E, V> {
    pub(crate) plugin: Arc<Loaded>,
    pub(crate) callback: Callback<E, V>,
    pub(crate) event: &'static str,
    /// Whether a failure can deny anything.
    pub(crate) guards: bool,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Error(String),
    #[error("{0}")]
    Panic(String),
    #[error("no answer in {}", humantime::format_duration(*.0))]
    Timeout(Duration),
}

impl Fault {
    fn verdict(&self) -> &'static str {
        match self {
            Self::Error(_) => "error",
            Self::Panic(_) => "panic",
            Self::Timeout(_) => "timeout",
        }
    }
}

impl Registry {
    /// Loads plugins in their order of registration.
    pub fn load(
        specs: Vec<PluginSpec>,
        builtin_commands: &[&str],
        secrets: Secrets,
    ) -> Result<Self, LoadError> {
        let mut registry = Self { secrets, ..Self::default() };
        for spec in specs {
            let profile = spec.profile.clone();
            let owner_of = |name: &str| match registry.find_command(&profile, name) {
                Some((plugin, _)) => Some(format!("plugin `{}`", plugin.name)),
                None => builtin_commands.contains(&name).then(|| "the gateway".to_owned()),
            };
            let loaded = Loaded::new(spec, owner_of)?;
            registry.profiles.entry(loaded.profile.clone()).or_default().push(Arc::new(loaded));
        }
        Ok(registry)
    }

    /// Gives contexts their gateway, which holds this registry and so cannot exist before it.
    pub fn bind(&self, host: Weak<dyn Host>) {
        let _ = self.host.set(host);
    }

    /// Each plugin of a profile, with the names of its hooks and commands.
    pub fn describe(&self, profile: &str) -> Vec<(String, Vec<String>)> {
        self.plugins(profile).iter().map(|plugin| (plugin.name.to_string(), plugin.hook_names())).collect()
    }

    pub fn commands(&self, profile: &str) -> impl Iterator<Item = &PluginCommand> {
        self.plugins(profile).iter().flat_map(|plugin| &plugin.hooks.commands)
    }

    pub fn any(&self, profile: &str, has: impl Fn(&Registered) -> bool) -> bool {
        self.plugins(profile).iter().any(|plugin| has(&plugin.hooks))
    }

    pub(crate) fn profiles(&self) -> impl Iterator<Item = &Arc<str>> {
        self.profiles.keys()
    }

    fn plugins(&self, profile: &str) -> &[Arc<Loaded>] {
        self.profiles.get(profile).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn find_command(&self, profile: &str, name: &str) -> Option<(&Arc<Loaded>, &PluginCommand)> {
        self.plugins(profile).iter().find_map(|plugin| {
            plugin.hooks.commands.iter().find(|command| command.name == name).map(|command| (plugin, command))
        })
    }

    pub(crate) fn hooks<E, V>(
        &self,
        occasion: &Occasion,
        event: &'static str,
        select: fn(&Registered) -> &Vec<Callback<E, V>>,
    ) -> Vec<Hook<E, V>> {
        let guards = matches!(event, "pre_gateway_dispatch" | "post_gateway_admission" | "pre_gateway_send");
        let mut hooks = Vec::new();
        for plugin in self.plugins(&occasion.profile) {
            let callbacks = select(&plugin.hooks).iter().cloned();
            hooks.extend(callbacks.map(|callback| Hook { plugin: plugin.clone(), callback, event, guards }));
        }
        hooks
    }

    /// Runs a hook for up to `deadline`. A fault is traced, logged and reported here; a verdict is for the caller
    /// to put into the step.
    pub(crate) async fn run<E: Send + 'static, V: Send + 'static>(
        &self,
        hook: &Hook<E, V>,
        occasion: &Occasion,
        event: E,
        deadline: Duration,
    ) -> Result<(V, OpenStep), HookFailed> {
        let plugin = &hook.plugin;
        let mut step = occasion.trace.open(hook.event, Some(&plugin.name));
        let caller = Caller {
            plugin: plugin.name.clone(),
            profile: plugin.profile.clone(),
            inbox_id: occasion.inbox_id,
            inside_send_hooks: occasion.inside_send_hooks.clone(),
        };
        let host = self.host.get().cloned();
        let (context, callback) = (internal::context(host.clone(), caller.clone()), hook.callback.clone());

        // A task of its own contains a panic, and lets the deadline pass even if the hook blocks its thread.
        let task = AbortOnDropHandle::new(tokio::spawn(async move { callback(event, context).await }));
        let fault = match tokio::time::timeout(deadline, task).await {
            Ok(Ok(Ok(verdict))) => return Ok((verdict, step)),
            Ok(Ok(Err(error))) => Fault::Error(error.to_string()),
            Ok(Err(died)) => match died.try_into_panic() {
                Ok(panic) => Fault::Panic(internal::panic_text(&*panic).to_owned()),
                Err(cancelled) => Fault::Error(cancelled.to_string()),
            },
            Err(_) => Fault::Timeout(deadline),
        };

        // A guard that is within its own time, but not within a stop's, must not make turns unstoppable.
        let was_hurried = matches!(fault, Fault::Timeout(deadline) if deadline < plugin.timeout);
        let denies = hook.guards && plugin.fail_closed && !was_hurried;
        let policy = if denies { "failed closed" } else { "failed open" };
        let detail = format!("{policy}: {}", self.secrets.redact(&fault.to_string()));
        tracing::warn!(plugin = %plugin.name, hook = hook.event, fault = fault.verdict(), "{detail}");
        step.end_with(fault.verdict(), detail);
        if let Some(host) = host.and_then(|host| host.upgrade())
            && plugin.report_is_due()
        {
            let (event, fault) = (hook.event, fault.verdict());
            self.observers.spawn(async move { host.report_fault(&caller, event, fault).await });
        }
        Err(HookFailed { denies })
    }
}
