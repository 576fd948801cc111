//! What is loaded, for `check` and the `hooks` commands.

use std::path::PathBuf;
use std::sync::Arc;

use crate::imported::{Installed, State};
use crate::plugin::Loaded;
use crate::run::is_guard;
use crate::{Format, Registry};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookState {
    Active,
    /// Accepted, and never called, for this reason.
    Inactive(String),
    /// A mistake, such as a misspelt name.
    Faulty(String),
    /// It is imported, and does not run for this reason.
    Untrusted(String),
}

/// A hook by its name, a `/command`, a tool, or a call such as `register_skill(name)`.
#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    pub state: HookState,
}

#[derive(Debug, Default)]
pub struct PluginReport {
    pub name: String,
    pub profile: String,
    pub kind: &'static str,
    pub path: Option<PathBuf>,
    pub fail_closed: bool,
    /// Whether the gateway refuses to start while it cannot load.
    pub is_required: bool,
    /// Why it is not running, with a traceback if there is one.
    pub fault: Option<String>,
    pub hooks: Vec<Listed>,
    /// What is found in an imported file, and whether any of its handlers is a guard.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    pub(crate) guards: bool,
}

/// A plugin, or one imported handler, as it is at this moment.
#[derive(Debug, serde::Serialize)]
pub struct Standing {
    pub name: String,
    pub profile: String,
    pub kind: &'static str,
    pub hooks: Vec<String>,
    /// Why it is not running.
    pub fault: Option<String>,
}

impl PluginReport {
    /// Whether it has a guard that other profiles do not inherit.
    pub fn guards_only_its_profile(&self) -> bool {
        let is_inherited = |name: &str| matches!(name, "pre_tool_call" | "pre_gateway_send");
        let is_own =
            |name: &str| (is_guard(name) && !is_inherited(name)) || name.starts_with("command:");
        self.guards || self.hooks.iter().any(|hook| is_own(&hook.name))
    }
}

impl Registry {
    /// Waits until each external plugin has loaded or failed to.
    pub async fn reports(&self) -> Vec<PluginReport> {
        let mut reports = Vec::new();
        for plugin in self.all_plugins() {
            let fault = self.load_fault(plugin).await;
            reports.push(PluginReport {
                fault,
                ..self.report(plugin)
            });
        }
        for (profile, shelf) in &self.shelves {
            reports.extend(shelf.reports(&Vec::from_iter(
                self.tools(profile).into_iter().map(|tool| tool.name),
            )));
        }
        reports.extend(self.webhooks.iter().map(|webhook| webhook.report()));
        reports
    }

    pub(crate) async fn load_fault(&self, plugin: &Loaded) -> Option<String> {
        match &plugin.link {
            Some(link) => link
                .first_attempt()
                .await
                .map(|fault| self.secrets.redact(&fault).into_owned()),
            None => plugin
                .shell
                .as_ref()
                .and_then(|shell| shell.launch.defect()),
        }
    }

    /// Unlike [`reports`](Self::reports), it waits for nothing and reads no file.
    pub fn standings(&self) -> Vec<Standing> {
        let of_plugin = |plugin: &Arc<Loaded>| {
            let PluginReport {
                name,
                profile,
                kind,
                hooks,
                ..
            } = self.report(plugin);
            let active = hooks
                .into_iter()
                .filter(|hook| hook.state == HookState::Active);
            let fault = plugin.link.as_ref().and_then(|link| link.fault());
            let fault = fault.map(|fault| self.secrets.redact(&fault).into_owned());
            Standing {
                name,
                profile,
                kind,
                hooks: active.map(|hook| hook.name).collect(),
                fault,
            }
        };
        let of_handler = |installed: Arc<Installed>| Standing {
            name: installed.name().to_owned(),
            profile: installed.plugin.profile.to_string(),
            kind: "imported hook",
            hooks: installed
                .handler
                .events
                .iter()
                .map(|event| event.name.to_owned())
                .collect(),
            fault: installed.granted.as_ref().err().map(ToString::to_string),
        };
        let handlers = self
            .imported()
            .into_iter()
            .filter(|it| it.handler.state == State::Active);
        self.all_plugins()
            .map(of_plugin)
            .chain(handlers.map(of_handler))
            .collect()
    }

    pub(crate) fn report(&self, plugin: &Loaded) -> PluginReport {
        let (hooks, external) = (
            plugin.hooks(),
            plugin.link.as_ref().map(|link| &link.external),
        );
        let active = |name: &str| Listed {
            name: name.to_owned(),
            state: HookState::Active,
        };
        let mut listed = plugin.link.as_ref().map_or_else(
            || hooks.names().into_iter().map(active).collect(),
            |link| link.listed(),
        );
        listed.extend(
            hooks
                .commands
                .iter()
                .enumerate()
                .map(|(position, command)| Listed {
                    name: format!("/{}", command.name),
                    state: self
                        .check_command(plugin, position, &command.name)
                        .map_or_else(HookState::Faulty, |()| HookState::Active),
                }),
        );
        listed.extend(hooks.tools.iter().enumerate().map(|(position, tool)| {
            Listed {
                name: format!(
                    "tool {}{}",
                    tool.spec.name,
                    if tool.spec.needs_approval {
                        " (asks first)"
                    } else {
                        ""
                    }
                ),
                state: self
                    .check_tool(plugin, position, &tool.spec)
                    .map_or_else(HookState::Faulty, |()| HookState::Active),
            }
        }));
        PluginReport {
            name: plugin.name.to_string(),
            profile: plugin.profile.to_string(),
            kind: match external.map(|external| &external.format) {
                None if plugin.shell.is_some() => "shell hook",
                None => "compiled plugin",
                Some(Format::Plugin { .. }) => "plugin",
                Some(Format::GatewayHook { .. }) => "gateway hook",
            },
            path: external
                .map(|it| it.folder.clone())
                .or(plugin.shell.as_ref().map(|it| it.launch.program.clone())),
            fail_closed: plugin.fail_closed,
            is_required: plugin
                .link
                .as_ref()
                .is_some_and(|link| !link.is_dispensable(plugin.fail_closed)),
            hooks: listed,
            ..PluginReport::default()
        }
    }
}
