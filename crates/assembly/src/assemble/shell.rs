//! `[[hooks.shell]]`: programs that get an event on stdin.

use std::time::Duration;

use lanegate_config::{ConfigError, schema};
use lanegate_core::BUILTIN_TOOLS;
use lanegate_hooks::{CommandHook, HookState, PluginSpec};
use lanegate_pipeline::Profile;
use lanegate_plugins::{ShellHook, hermes};
use lanegate_process::Launch;

use super::tools::workspace;
use super::values::{flag, non_empty, text};
use super::{Assembler, Sections};

const TIMEOUT: Duration = Duration::from_secs(60);

impl Assembler<'_> {
    pub(super) fn shell_hooks(
        &mut self,
        sections: &Sections,
        profile: &Profile,
    ) -> Result<Vec<PluginSpec>, ConfigError> {
        let mut specs: Vec<PluginSpec> = Vec::new();
        for (number, entry) in (1..).zip(&sections.hooks.shell) {
            let key = sections.key(&format!("hooks.shell.{number}"));
            let event = self.shell_event(&key, entry)?;
            let launch = self.shell_launch(&key, entry, sections)?;

            let label = text(&entry.name).unwrap_or_else(|| number.to_string());
            let name = format!("shell:{label}");
            if specs.iter().any(|spec| spec.code.name() == name) {
                let message = "another shell hook has this name";
                return Err(self.config.fault(&format!("{key}.name"), message));
            }
            let mut hook = ShellHook::new(name, event, launch, sections.name, profile.agent.name());
            if let Some(pattern) = non_empty(&entry.matcher) {
                hook = self.add_matcher(hook, &format!("{key}.matcher"), &pattern, sections)?;
            }
            let fail_closed = flag(entry.fail_closed, false);
            specs.push(PluginSpec {
                code: hook.into(),
                profile: sections.name.to_owned(),
                timeout: entry.timeout.map_or(TIMEOUT, |span| span.0),
                fail_closed,
                fails_open: !fail_closed,
                config: serde_json::Value::Null,
            });
        }
        Ok(specs)
    }

    fn shell_event(&mut self, key: &str, entry: &schema::ShellHook) -> Result<String, ConfigError> {
        let key = format!("{key}.event");
        // `command:/new` means the same as `command:new`.
        let event = entry.event.0.to_lowercase().replace(":/", ":");
        if event == lanegate_hooks::names::ON_TIMER {
            return Err(self.config.fault(&key, "only a plugin can set timers"));
        }
        match hermes::state_of(&event) {
            HookState::Active => {}
            HookState::Inactive(reason) | HookState::Untrusted(reason) => self.warn(&key, reason),
            HookState::Faulty(problem) => return Err(self.config.fault(&key, problem)),
        }
        Ok(event)
    }

    fn shell_launch(
        &mut self,
        key: &str,
        entry: &schema::ShellHook,
        sections: &Sections,
    ) -> Result<Launch, ConfigError> {
        let home = &self.config.home;
        let workspace = workspace(self.config, sections)?;
        let folder = workspace.as_ref().unwrap_or(home).clone();
        let mut launch = self.launch(key, &entry.command.0, folder, &entry.pass_env, &entry.env)?;
        for name in ["HERMES_HOME", "LANEGATE_HOME"] {
            launch
                .env
                .push((name.to_owned(), home.to_string_lossy().into_owned()));
        }
        if workspace.is_some_and(|workspace| launch.program.starts_with(workspace)) {
            let message = "it is in the workspace, where the agent can change it";
            self.warn(&format!("{key}.command"), message);
        }
        Ok(launch)
    }

    fn add_matcher(
        &mut self,
        hook: ShellHook,
        key: &str,
        pattern: &str,
        sections: &Sections,
    ) -> Result<ShellHook, ConfigError> {
        let hook = hook
            .with_matcher(pattern)
            .map_err(|problem| self.config.fault(key, problem))?;
        // The tools of plugins and MCP servers are not known until they have started.
        let may_match_others = pattern.contains("mcp") || sections.plugins.enabled.is_some();
        if !may_match_others && !BUILTIN_TOOLS.iter().any(|tool| hook.matches(tool)) {
            self.warn(
                key,
                format!("it matches none of {}", BUILTIN_TOOLS.join(", ")),
            );
        }
        Ok(hook)
    }
}
