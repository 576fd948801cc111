//! Loads every plugin and reports on its hooks, for `hooks list`, `hooks doctor`, `check` and
//! `doctor`.

use std::collections::BTreeMap;
use std::path::Path;

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::Result;
use lanegate_config::discover::Found;
use lanegate_core::{DEFAULT_PROFILE, ToolSpec};
use lanegate_hooks::{HookState, Listed, PluginReport};
use serde_json::{Value, json};

use super::verdict::Works;
use crate::offline;
use crate::report::{Report, with_detail};

/// The result of loading every plugin.
pub(crate) struct Inventory {
    plugins: Vec<PluginReport>,
    /// Plugins that are in a folder, but that the config does not enable.
    disabled: Vec<Found>,
    profiles: Vec<String>,
    config_warnings: Vec<String>,
    /// Whether a plugin that loads and does nothing counts as a fault.
    is_strict: bool,
    /// The tools that plugins add, by profile.
    pub(crate) tools: BTreeMap<String, Vec<ToolSpec>>,
}

impl Inventory {
    pub(crate) fn load(assembly: Assembly) -> Result<Self> {
        let disabled = assembly.dormant.clone();
        let config_warnings = assembly.warnings.clone();
        let profiles = assembly.settings.profiles.keys().cloned().collect();
        offline::with_temporary_store(assembly, async |runtime| {
            let services = runtime.services();
            let plugins = services.hooks.diagnoses().await;
            let mut tools = BTreeMap::new();
            for profile in services.settings.all_profiles() {
                let name = &profile.name;
                tools.insert(name.to_string(), services.hooks.tools(name));
            }
            Ok(Self {
                plugins,
                disabled,
                profiles,
                config_warnings,
                is_strict: false,
                tools,
            })
        })
    }

    /// For `hooks doctor`. `check` only says whether the gateway can run.
    pub(super) fn strict(mut self) -> Self {
        self.is_strict = true;
        self
    }

    pub(crate) fn plugin_count(&self) -> usize {
        self.plugins.len()
    }

    pub(crate) fn diagnose_in_json(&self) -> Report {
        let faults = self.faults();
        let plugins: Vec<_> = self.plugins.iter().filter_map(verdict_in_json).collect();
        Report::json(json!({ "faults": faults, "warnings": self.warnings(), "plugins": plugins }))
            .failing_if(!faults.is_empty())
    }

    /// Adds each plugin's hooks to the report, and then the warnings and faults.
    pub(crate) fn diagnose(&self, mut report: Report) -> Report {
        for plugin in &self.plugins {
            summarize(plugin, &mut report);
        }
        for warning in self.warnings() {
            report.push(format!("warning: {warning}"));
        }
        let faults = self.faults();
        for fault in &faults {
            report.push(format!("error: {fault}"));
        }
        report.with_fault_count(faults.len())
    }

    pub(crate) fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for plugin in &self.plugins {
            let title = title(plugin);
            if let Some(fault) = &plugin.fault {
                let consequence = if plugin.is_required {
                    "the gateway will not start"
                } else if plugin.fail_closed {
                    "what it guards is denied"
                } else {
                    "messages go on without it"
                };
                faults.push(format!("{title} cannot load, so {consequence}: {fault}"));
            } else if self.is_strict && Works::of(plugin) == Some(Works::NotAtAll) {
                faults.push(format!(
                    "{title} does nothing here; take it out of plugins.enabled"
                ));
            }
            for fault in &plugin.faults {
                faults.push(format!("{title}: {fault}"));
            }
            for hook in &plugin.hooks {
                if let HookState::Faulty(fault) = &hook.state {
                    faults.push(format!("{title}: {fault}"));
                }
            }
        }
        faults
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.config_warnings.clone();
        for plugin in &self.plugins {
            for warning in &plugin.warnings {
                warnings.push(format!("{}: {warning}", title(plugin)));
            }
        }
        // Routing a chat to another profile must not remove a guard without the owner knowing.
        for guard in self
            .plugins
            .iter()
            .filter(|plugin| is_default_guard(plugin))
        {
            for profile in &self.profiles {
                if !self.profile_has(profile, guard) {
                    warnings.push(missing_guard_warning(guard, profile));
                }
            }
        }
        warnings
    }

    fn profile_has(&self, profile: &str, guard: &PluginReport) -> bool {
        self.plugins.iter().any(|plugin| {
            plugin.profile == profile
                && plugin.name == guard.name
                && (plugin.kind != "hook file" || plugin.path == guard.path)
        })
    }

    pub(super) fn list(&self, as_json: bool) -> Report {
        let entries = self.entries();
        if as_json {
            return Report::json(entries);
        }
        let mut report = Report::default();
        report.listing(
            ["PROFILE", "PLUGIN", "HOOK", "FROM", "STATE"],
            entries.iter().map(row),
            "There are no hooks. `lanegate plugins new NAME` creates a plugin.",
        );
        report
    }

    /// One JSON object for each hook, and one for each plugin that has no hook.
    fn entries(&self) -> Vec<Value> {
        let mut entries = Vec::new();
        for plugin in &self.plugins {
            let entry = |hook: Option<&str>, state: &str, reason: Option<&str>| {
                json!({
                    "plugin": plugin.name,
                    "kind": plugin.kind,
                    "profile": plugin.profile,
                    "hook": hook,
                    "state": state,
                    "reason": reason,
                    "path": plugin.path.as_deref().map(Path::to_string_lossy),
                })
            };
            if let Some(fault) = &plugin.fault {
                entries.push(entry(None, "failed", fault.lines().next()));
            } else if plugin.hooks.is_empty() {
                entries.push(entry(None, "inactive", Some("it registers nothing")));
            } else {
                for hook in &plugin.hooks {
                    let (state, reason) = state_and_reason(&hook.state);
                    entries.push(entry(Some(&hook.name), state, reason));
                }
            }
        }
        for found in &self.disabled {
            entries.push(json!({
                "plugin": found.name,
                "kind": "plugin",
                "profile": null,
                "hook": null,
                "state": "disabled",
                "reason": "not in plugins.enabled",
                "path": found.folder.to_string_lossy(),
            }));
        }
        entries
    }
}

fn summarize(plugin: &PluginReport, report: &mut Report) {
    let works = Works::of(plugin);
    if plugin.fault.is_some() {
        if works.is_some() {
            report.push(format!("{}: it cannot load", title(plugin)));
            report.push("  works: not at all");
        }
        return;
    }
    let is_active = |hook: &&Listed| hook.state == HookState::Active;
    let active = plugin.hooks.iter().filter(is_active);
    let active: Vec<_> = active.map(|hook| hook.name.as_str()).collect();
    if active.is_empty() {
        report.push(format!("{}: nothing is active", title(plugin)));
    } else {
        report.push(format!("{}: {}", title(plugin), active.join(", ")));
    }
    if let Some(works) = works {
        report.push(format!("  works: {}", works.words()));
    }
    for name in inactive(plugin) {
        report.push(format!("  inactive here: {name}"));
    }
    for usage in &plugin.unsupported {
        report.push(format!("  unsupported: {usage}"));
    }
}

/// Each inactive registration, with the reason.
fn inactive(plugin: &PluginReport) -> Vec<String> {
    let mut names = Vec::new();
    for hook in &plugin.hooks {
        if let HookState::Inactive(reason) = &hook.state {
            names.push(format!("{} ({reason})", hook.name));
        }
    }
    names
}

fn verdict_in_json(plugin: &PluginReport) -> Option<Value> {
    Some(json!({
        "plugin": plugin.name,
        "profile": plugin.profile,
        "works": Works::of(plugin)?.words(),
        "inactive": inactive(plugin),
        "unsupported": plugin.unsupported,
    }))
}

/// Whether the plugin guards the default profile and no other.
fn is_default_guard(plugin: &PluginReport) -> bool {
    plugin.profile == DEFAULT_PROFILE
        && plugin.kind != "webhook"
        && plugin.guards_only_its_profile()
}

fn missing_guard_warning(guard: &PluginReport, profile: &str) -> String {
    let name = &guard.name;
    match guard.kind {
        "gateway hook" => format!(
            "`{name}` does not see the commands of profile {profile}; \
             for that, copy it into profiles/{profile}/hooks"
        ),
        "shell hook" => format!(
            "`{name}` guards the default profile only; \
             profile {profile} needs its own [[profiles.{profile}.hooks.shell]]"
        ),
        "hook file" => format!(
            "in profile {profile}, {} guards only tools. \
             For its other hooks, list it in profiles.{profile}.hooks.import",
            title(guard)
        ),
        _ => format!(
            "plugin `{name}` guards the default profile's messages, \
             but profiles.{profile}.plugins.enabled leaves it out"
        ),
    }
}

fn row(entry: &Value) -> [String; 5] {
    let cell = |key: &str| entry[key].as_str().unwrap_or("-").to_owned();
    let origin = if entry["path"].is_null() {
        cell("kind")
    } else {
        cell("path")
    };
    let state = with_detail(&cell("state"), entry["reason"].as_str());
    [cell("profile"), cell("plugin"), cell("hook"), origin, state]
}

fn state_and_reason(state: &HookState) -> (&'static str, Option<&str>) {
    match state {
        HookState::Active => ("active", None),
        HookState::Inactive(reason) => ("inactive", Some(reason)),
        HookState::Faulty(reason) => ("faulty", Some(reason)),
        HookState::Untrusted(reason) => ("untrusted", Some(reason)),
    }
}

/// Names a plugin by its kind, name, profile and path.
fn title(plugin: &PluginReport) -> String {
    let mut title = format!("{} `{}`", plugin.kind, plugin.name);
    if plugin.profile != DEFAULT_PROFILE {
        title += &format!(" of profile {}", plugin.profile);
    }
    if let Some(path) = &plugin.path {
        title += &format!(" ({})", path.display());
    }
    title
}
