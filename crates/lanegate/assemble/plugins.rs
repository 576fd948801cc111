//! Which plugins each profile runs.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::Plugin;
use lanegate_core::internal::DEFAULT_PROFILE;
use lanegate_hooks::{PluginSpec, Registry};

use super::{Assembler, Sections, flag};
use crate::config::{ConfigError, did_you_mean};
use crate::error::{Result, refuse};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

impl Assembler<'_> {
    /// A profile runs what its `enabled` names. If neither it nor the top level has that key, it runs them all.
    pub(super) fn plugin_specs(
        &mut self,
        available: &[Arc<dyn Plugin>],
        top: &Sections,
        named: &[Sections],
    ) -> Result<Vec<PluginSpec>> {
        let names: Vec<_> = available.iter().map(|plugin| plugin.name()).collect();
        if let Some(name) = first_repeated(&names) {
            return refuse(format!("two plugins are named `{name}`; rename one"));
        }

        let mut specs = Vec::new();
        for Sections { name: profile, prefix, plugins, .. } in std::iter::once(top).chain(named) {
            let find = |key: String, name: &str| -> Result<_, ConfigError> {
                let unknown = || {
                    format!(
                        "this program has no plugin `{name}`{}",
                        did_you_mean(name, names.iter().copied())
                    )
                };
                available
                    .iter()
                    .find(|plugin| plugin.name() == name)
                    .ok_or_else(|| self.config.fault(&key, unknown()))
            };
            for name in plugins.settings.keys() {
                find(format!("{prefix}plugins.settings.{name}"), name)?;
            }
            let enabled = match (&plugins.enabled, &top.plugins.enabled) {
                (Some(list), _) => list.0.iter().map(String::as_str).collect(),
                (None, Some(_)) => Vec::new(),
                (None, None) => names.clone(),
            };
            let key = format!("{prefix}plugins.enabled");
            if let Some(name) = first_repeated(&enabled) {
                return Err(self.config.fault(&key, format!("`{name}` is listed twice")).into());
            }
            for name in enabled {
                let settings = plugins.settings.get(name);
                specs.push(PluginSpec {
                    plugin: find(key.clone(), name)?.clone(),
                    profile: (*profile).to_owned(),
                    timeout: settings
                        .and_then(|it| it.timeout)
                        .or(plugins.timeout)
                        .map_or(HOOK_TIMEOUT, |span| span.0),
                    fail_closed: flag(settings.and_then(|it| it.fail_closed), false),
                    config: settings.map(|it| it.config.clone()).unwrap_or_default().into(),
                });
            }
        }
        for name in names.iter().filter(|name| !specs.iter().any(|spec| spec.plugin.name() == **name)) {
            self.warn(
                "plugins.enabled",
                format!("plugin `{name}` is part of this program, but no profile enables it"),
            );
        }
        Ok(specs)
    }

    /// Routing a chat to a profile must not quietly take it out from under a guard.
    pub(super) fn warn_of_unguarded_profiles(&mut self, hooks: &Registry, named: &[Sections]) {
        let is_guard = |events: &[String]| events.iter().any(|event| event.contains("_gateway_"));
        for (guard, _) in hooks.describe(DEFAULT_PROFILE).into_iter().filter(|(_, events)| is_guard(events)) {
            for Sections { name, prefix, .. } in named {
                if !hooks.describe(name).iter().any(|(plugin, _)| *plugin == guard) {
                    let message =
                        format!("plugin `{guard}` guards the default profile, but is left out of `{name}`");
                    self.warn(&format!("{prefix}plugins.enabled"), message);
                }
            }
        }
    }
}

fn first_repeated<'a>(names: &[&'a str]) -> Option<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.iter().copied().find(|name| !seen.insert(*name))
}
