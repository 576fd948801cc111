//! What is loaded, for `check` and the `hooks` commands.

use std::path::PathBuf;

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
    /// Why it is not running, with a traceback if there is one.
    pub fault: Option<String>,
    pub hooks: Vec<Listed>,
    /// What is found in an imported file, and whether any of its handlers is a guard.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    pub(crate) guards: bool,
}

impl PluginReport {
    pub fn is_guard(&self) -> bool {
        self.guards || self.hooks.iter().any(|hook| is_guard(&hook.name) || hook.name.starts_with("command:"))
    }
}

impl Registry {
    /// Waits until each external plugin has loaded or failed to.
    pub async fn reports(&self) -> Vec<PluginReport> {
        let mut reports = Vec::new();
        for plugin in self.all_plugins() {
            let fault = match &plugin.link {
                Some(link) => {
                    link.first_attempt().await.map(|fault| self.secrets.redact(&fault).into_owned())
                }
                None => plugin.shell.as_ref().and_then(|shell| shell.launch.defect()),
            };
            reports.push(PluginReport { fault, ..self.report(plugin) });
        }
        for (profile, shelf) in &self.shelves {
            reports.extend(
                shelf.reports(&Vec::from_iter(self.tools(profile).into_iter().map(|tool| tool.name))),
            );
        }
        reports.extend(self.webhooks.iter().map(|webhook| webhook.report()));
        reports
    }

    pub(crate) fn report(&self, plugin: &Loaded) -> PluginReport {
        let (hooks, external) = (plugin.hooks(), plugin.link.as_ref().map(|link| &link.external));
        let active = |name: &str| Listed { name: name.to_owned(), state: HookState::Active };
        let mut listed = plugin
            .link
            .as_ref()
            .map_or_else(|| hooks.names().into_iter().map(active).collect(), |link| link.listed());
        listed.extend(hooks.commands.iter().enumerate().map(|(position, command)| {
            Listed {
                name: format!("/{}", command.name),
                state: self
                    .check_command(plugin, position, &command.name)
                    .map_or_else(HookState::Faulty, |()| HookState::Active),
            }
        }));
        listed.extend(hooks.tools.iter().enumerate().map(|(position, tool)| {
            Listed {
                name: format!(
                    "tool {}{}",
                    tool.spec.name,
                    if tool.spec.needs_approval { " (asks first)" } else { "" }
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
            hooks: listed,
            ..PluginReport::default()
        }
    }
}
