//! Describing each plugin, imported file and webhook that the registry holds.

use std::sync::Arc;

use crate::plugin::Loaded;
use crate::{HookState, Listed, PluginReport, Registry, Standing};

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
        for (profile, files) in &self.imported {
            let tools: Vec<_> = self
                .tools(profile)
                .into_iter()
                .map(|tool| tool.name)
                .collect();
            reports.extend(files.reports(&tools));
        }
        if let Some(webhooks) = &self.webhooks {
            reports.extend(webhooks.reports());
        }
        reports
    }

    pub(crate) async fn load_fault(&self, plugin: &Loaded) -> Option<String> {
        match &plugin.process {
            Some(process) => process
                .first_attempt()
                .await
                .map(|fault| self.secrets.redact(&fault).into_owned()),
            None => plugin.command.as_ref().and_then(|command| command.defect()),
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
            let fault = plugin.process.as_ref().and_then(|process| process.fault());
            let fault = fault.map(|fault| self.secrets.redact(&fault).into_owned());
            Standing {
                name,
                profile,
                kind,
                hooks: active.map(|hook| hook.name).collect(),
                fault,
            }
        };
        let handlers = self.imported.values().flat_map(|files| files.standings());
        self.all_plugins().map(of_plugin).chain(handlers).collect()
    }

    pub(crate) fn report(&self, plugin: &Loaded) -> PluginReport {
        let hooks = plugin.hooks();
        let (kind, path) = match (&plugin.process, &plugin.command) {
            (Some(process), _) => (process.kind(), Some(process.folder().to_owned())),
            (_, Some(command)) => ("shell hook", Some(command.program().to_owned())),
            _ => ("compiled plugin", None),
        };
        let active = |name: &str| Listed {
            name: name.to_owned(),
            state: HookState::Active,
        };
        let mut listed = plugin.process.as_ref().map_or_else(
            || hooks.names().into_iter().map(active).collect(),
            |process| process.listed(),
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
            kind,
            path,
            fail_closed: plugin.fail_closed,
            is_required: plugin
                .process
                .as_ref()
                .is_some_and(|process| !process.is_dispensable(plugin.fail_closed)),
            hooks: listed,
            ..PluginReport::default()
        }
    }
}
