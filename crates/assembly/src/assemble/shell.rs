//! `[[hooks.shell]]`.

use std::time::Duration;

use lanegate_config::ConfigError;
use lanegate_core::BUILTIN_TOOLS;
use lanegate_hooks::{CommandHook, HookState, PluginSpec};
use lanegate_pipeline::Profile;
use lanegate_plugins::{ShellHook, hermes};

use super::{Assembler, Sections, flag, text};

const TIMEOUT: Duration = Duration::from_secs(60);

impl Assembler<'_> {
    pub(super) fn shell_hooks(
        &mut self,
        sections: &Sections,
        profile: &Profile,
    ) -> Result<Vec<PluginSpec>, ConfigError> {
        let mut specs: Vec<PluginSpec> = Vec::new();
        for (number, entry) in (1..).zip(&sections.hooks.shell) {
            let (key, event) = (
                format!("{}hooks.shell.{number}", sections.prefix),
                entry.event.0.to_lowercase().replace(":/", ":"),
            );
            match hermes::state_of(&event) {
                HookState::Active => {}
                HookState::Inactive(reason) | HookState::Untrusted(reason) => {
                    self.warn(&format!("{key}.event"), reason)
                }
                HookState::Faulty(fault) => {
                    return Err(self.config.fault(&format!("{key}.event"), fault));
                }
            }
            let folder = self
                .workspace(sections)?
                .unwrap_or_else(|| self.config.home.clone());
            let mut launch =
                self.launch(&key, &entry.command.0, folder, &entry.pass_env, &entry.env)?;
            launch
                .env
                .extend(["HERMES_HOME", "LANEGATE_HOME"].map(|name| {
                    (
                        name.to_owned(),
                        self.config.home.to_string_lossy().into_owned(),
                    )
                }));

            if self
                .workspace(sections)?
                .is_some_and(|workspace| launch.program.starts_with(workspace))
            {
                self.warn(
                    &format!("{key}.command"),
                    "it lies in the workspace, where the agent can change it",
                );
            }

            let name = format!(
                "shell:{}",
                text(&entry.name).unwrap_or_else(|| number.to_string())
            );
            if specs.iter().any(|spec| spec.code.name() == name) {
                return Err(self
                    .config
                    .fault(&format!("{key}.name"), "another shell hook has this name"));
            }
            let mut hook = ShellHook::new(name, event, launch, sections.name, profile.agent.name());
            if let Some(pattern) = text(&entry.matcher).filter(|pattern| !pattern.is_empty()) {
                let key = format!("{key}.matcher");
                hook = hook
                    .with_matcher(&pattern)
                    .map_err(|fault| self.config.fault(&key, fault))?;
                let could_be_others = pattern.contains("mcp") || sections.plugins.enabled.is_some();
                if !could_be_others && !BUILTIN_TOOLS.iter().any(|tool| hook.matches(tool)) {
                    self.warn(
                        &key,
                        format!("it matches none of {}", BUILTIN_TOOLS.join(", ")),
                    );
                }
            }
            specs.push(PluginSpec {
                code: hook.into(),
                profile: sections.name.to_owned(),
                timeout: entry.timeout.map_or(TIMEOUT, |span| span.0),
                fail_closed: flag(entry.fail_closed, false),
                fails_open: !flag(entry.fail_closed, false),
                config: serde_json::Value::Null,
            });
        }
        Ok(specs)
    }
}
