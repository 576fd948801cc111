//! An external plugin as the registry sees it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use lanegate_core::registered::Registered;
use lanegate_core::{BoxError, async_trait};
use lanegate_hooks::names::is_guard;
use lanegate_hooks::{Code, HookState, Listed, PluginHandle, PluginProcess};
use serde_json::json;

use super::fingerprint::fingerprint;
use super::link::{Link, MAX_TIMEOUTS, Offer, Status, Target};
use super::{External, Format, Program, supervisor};
use crate::hermes::{Event, state_of};

impl From<External> for Code {
    fn from(external: External) -> Self {
        Self::Process(Arc::new(Link::new(external)))
    }
}

#[async_trait]
impl PluginProcess for Link {
    fn name(&self) -> &str {
        &self.external.name
    }

    fn kind(&self) -> &'static str {
        match self.external.format {
            Format::Plugin { .. } => "plugin",
            Format::GatewayHook { .. } => "gateway hook",
        }
    }

    fn folder(&self) -> &Path {
        &self.external.folder
    }

    fn fingerprint(&self) -> u64 {
        fingerprint(&self.external)
    }

    /// Calls of these hooks fail if the plugin never loads, so that `why` names the plugin.
    fn assumed_hooks(self: Arc<Self>) -> (Registered, bool) {
        let wire = |hooks| {
            self.wire(&Offer {
                hooks,
                ..Offer::default()
            })
        };
        let declared = match &self.external.format {
            Format::GatewayHook { events } => return (wire(events.clone()), true),
            Format::Plugin { declared } => declared,
        };
        let mut guards: Vec<_> = declared
            .iter()
            .filter(|name| is_guard(name))
            .cloned()
            .collect();
        // A manifest can be out of date, so incoming messages must reach the plugin even if it
        // declares no guard for them.
        if guards.iter().all(|name| name == Event::Send.name()) {
            guards.push(Event::Dispatch.name().to_owned());
        }
        (wire(guards), false)
    }

    fn is_dispensable(&self, fail_closed: bool) -> bool {
        let only_observes = |name: &String| {
            !is_guard(name)
                && !name.starts_with("command:")
                && !matches!(state_of(name), HookState::Faulty(_))
        };
        match &self.external.format {
            Format::GatewayHook { .. } => true,
            Format::Plugin { declared } => {
                let must_load = fail_closed || self.has_lost_guard.load(Ordering::Relaxed);
                !must_load && !declared.is_empty() && declared.iter().all(only_observes)
            }
        }
    }

    fn listed(&self) -> Vec<Listed> {
        let offer = self.offer.lock();
        let mut listed = Vec::new();
        for name in &offer.hooks {
            listed.push(Listed {
                name: name.clone(),
                state: state_of(name),
            });
        }
        for command in &offer.cli_commands {
            listed.push(Listed {
                name: format!("lanegate {}", command.name),
                state: HookState::Active,
            });
        }
        for tool in &offer.tools {
            if let Some(reason) = &tool.unavailable {
                listed.push(Listed {
                    name: format!("tool {}", tool.name),
                    state: HookState::Inactive(reason.clone()),
                });
            }
        }
        for call in &offer.inactive {
            listed.push(Listed {
                name: call.clone(),
                state: HookState::Inactive("unsupported in Lanegate".to_owned()),
            });
        }
        listed
    }

    async fn unsupported(&self) -> Result<Vec<String>, BoxError> {
        // Only the Python host knows of Hermes.
        if matches!(self.external.program, Program::Command(..)) {
            return Ok(Vec::new());
        }
        let found = self.call(&Target::Diagnosis, json!({})).await?;
        Ok(serde_json::from_value(found)?)
    }

    fn has_loaded(&self) -> bool {
        self.offer.lock().protocol != 0
    }

    fn note_answer(&self, hook: &str) {
        self.timeouts.lock().remove(hook);
    }

    fn note_timeout(&self, hook: &Arc<str>) {
        let mut timeouts = self.timeouts.lock();
        let count = timeouts.entry(hook.clone()).or_default();
        *count += 1;
        if *count >= MAX_TIMEOUTS {
            self.is_stuck.notify_waiters();
        }
    }

    fn fault(&self) -> Option<String> {
        if let Status::Down(cause) = &*self.status.borrow() {
            Some(cause.clone())
        } else {
            None
        }
    }

    async fn first_attempt(&self) -> Option<String> {
        self.first_attempt.wait().await.clone()
    }

    async fn supervise(self: Arc<Self>, plugin: PluginHandle) {
        supervisor::supervise(self, plugin).await;
    }

    async fn started(&self) {
        let _ = self.connection().await;
    }

    fn cli_commands(&self) -> Vec<String> {
        let offer = self.offer.lock();
        offer
            .cli_commands
            .iter()
            .map(|command| command.name.clone())
            .collect()
    }

    async fn run_cli(&self, name: &str, args: &[String]) -> Result<u8, BoxError> {
        self.has_terminal.store(true, Ordering::Relaxed);
        let params = json!({ "name": name, "args": args });
        let code = self.call(&Target::Cli, params).await?;
        match code.as_i64() {
            Some(code) => Ok(u8::try_from(code).unwrap_or(1)),
            None => Ok(0),
        }
    }
}
