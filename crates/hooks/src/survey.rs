//! Describing each plugin, imported file and webhook that the registry holds.

use crate::plugin::LoadedPlugin;
use crate::{HookState, Listed, PluginReport, Registry, Standing};

impl Registry {
    /// Describes everything in the registry. It waits until each external plugin has loaded or
    /// failed.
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

    /// Like [`reports`](Self::reports), with what each plugin's source uses and Lanegate lacks.
    pub async fn diagnoses(&self) -> Vec<PluginReport> {
        let mut reports = self.reports().await;
        // The plugins' reports come first.
        for (plugin, report) in self.all_plugins().zip(&mut reports) {
            if let Some(process) = plugin.process.as_ref().filter(|_| report.fault.is_none()) {
                let examined = tokio::time::timeout(plugin.timeout, process.unsupported()).await;
                report.unsupported = match examined {
                    Ok(Ok(found)) => found,
                    _ => vec!["its source could not be examined".to_owned()],
                };
            }
        }
        reports
    }

    /// Why the plugin cannot run, if it cannot. It waits for the plugin's first process to load.
    pub(crate) async fn load_fault(&self, plugin: &LoadedPlugin) -> Option<String> {
        match &plugin.process {
            Some(process) => {
                let fault = process.first_attempt().await?;
                Some(self.secrets.redact(&fault).into_owned())
            }
            None => plugin.command.as_ref()?.defect(),
        }
    }

    /// The current state of each plugin and imported handler. Unlike [`reports`](Self::reports), it
    /// waits for nothing and reads no file.
    pub fn standings(&self) -> Vec<Standing> {
        let plugins = self.all_plugins().map(|plugin| self.standing(plugin));
        let handlers = self.imported.values().flat_map(|files| files.standings());
        plugins.chain(handlers).collect()
    }

    fn standing(&self, plugin: &LoadedPlugin) -> Standing {
        let report = self.report(plugin);
        let active_hooks = report
            .hooks
            .into_iter()
            .filter(|hook| hook.state == HookState::Active)
            .map(|hook| hook.name)
            .collect();
        let fault = plugin
            .process_fault()
            .map(|fault| self.secrets.redact(&fault).into_owned());
        Standing {
            name: report.name,
            profile: report.profile,
            kind: report.kind,
            hooks: active_hooks,
            fault,
        }
    }

    pub(crate) fn report(&self, plugin: &LoadedPlugin) -> PluginReport {
        let mut report = PluginReport {
            name: plugin.name.to_string(),
            profile: plugin.profile.to_string(),
            kind: "compiled plugin",
            fail_closed: plugin.fail_closed,
            hooks: self.list_registered(plugin),
            ..PluginReport::default()
        };
        if let Some(process) = &plugin.process {
            report.kind = process.kind();
            report.path = Some(process.folder().to_owned());
            report.is_required = !process.is_dispensable(plugin.fail_closed);
        } else if let Some(command) = &plugin.command {
            report.kind = "shell hook";
            report.path = Some(command.program().to_owned());
        }
        report
    }

    /// The plugin's hooks, commands, tools and skills.
    fn list_registered(&self, plugin: &LoadedPlugin) -> Vec<Listed> {
        let hooks = plugin.hooks();
        let active = |name: &str| Listed {
            name: name.to_owned(),
            state: HookState::Active,
        };
        let mut listed = match &plugin.process {
            Some(process) => process.listed(),
            None => hooks.names().into_iter().map(active).collect(),
        };
        for (position, command) in hooks.commands.iter().enumerate() {
            listed.push(Listed {
                name: format!("/{}", command.name),
                state: state_from(self.check_command(plugin, position, &command.name)),
            });
        }
        for (position, tool) in hooks.tools.iter().enumerate() {
            let mut name = format!("tool {}", tool.spec.name);
            if tool.spec.needs_approval {
                name += " (asks first)";
            }
            let state = state_from(self.check_tool(plugin, position, &tool.spec));
            listed.push(Listed { name, state });
        }
        for skill in &hooks.skills {
            listed.push(active(&format!("skill {}", skill.name)));
        }
        listed
    }
}

fn state_from(checked: Result<(), String>) -> HookState {
    match checked {
        Ok(()) => HookState::Active,
        Err(mistake) => HookState::Faulty(mistake),
    }
}
