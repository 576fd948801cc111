//! `lanegate hooks`.

mod canary;
mod inspect;
mod rehearse;
mod test;
mod trust;

use std::collections::BTreeMap;
use std::path::Path;

use lanegate_assembly::Extensions;
use lanegate_assembly::assemble::{Assembly, assemble};
use lanegate_assembly::error::Result;
use lanegate_config::discover::Found;
use lanegate_core::{DEFAULT_PROFILE, ToolSpec};
use lanegate_hooks::{HookState, Listed, PluginReport};
use serde_json::{Value, json};

use crate::report::Report;
use crate::offline;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List each hook, where it was loaded from, and its state (the default)
    List,
    /// Fire an event with a made-up message, and show each verdict and time. Nothing is sent or stored
    Test(Box<test::Args>),
    /// Name every fault, with its mend. A fault exits with 1
    Doctor,
    /// Account for each handler in another tool's hook file, without running any
    Inspect(inspect::Args),
    /// Show what imported hooks run, and let them. With no argument it asks, or without a terminal only shows
    Trust(trust::Args),
    /// Take back the trust in imported hooks
    Revoke(trust::Args),
    /// Put a tool call to every guard without running it, and show which blocks it
    Canary(Box<canary::Args>),
}

pub(crate) fn hooks(gateway: Extensions, home: &Path, args: Args) -> Result<Report> {
    let assembly = || assemble(gateway, home);
    Ok(match args.action.unwrap_or(Action::List) {
        Action::List => Examined::new(assembly()?)?.list(args.json),
        Action::Test(test) => test::test(assembly()?, *test, args.json)?,
        Action::Inspect(inspect) => inspect::inspect(&inspect, args.json)?,
        Action::Trust(chosen) => trust::trust(&assembly()?, home, &chosen, args.json)?,
        Action::Revoke(chosen) => trust::revoke(assembly, home, &chosen, args.json)?,
        Action::Canary(canary) => canary::canary(assembly()?, *canary, args.json)?,
        Action::Doctor if args.json => Examined::new(assembly()?)?.diagnose_in_json(),
        Action::Doctor => Examined::new(assembly()?)?.diagnose(Report::default()),
    })
}

/// What became of loading every plugin.
pub(crate) struct Examined {
    plugins: Vec<PluginReport>,
    dormant: Vec<Found>,
    profiles: Vec<String>,
    config_warnings: Vec<String>,
    /// The tools that plugins add, by profile.
    pub(crate) tools: BTreeMap<String, Vec<ToolSpec>>,
}

impl Examined {
    pub(crate) fn new(assembly: Assembly) -> Result<Self> {
        let (dormant, config_warnings) = (assembly.dormant.clone(), assembly.warnings.clone());
        let profiles = assembly.settings.profiles.keys().cloned().collect();
        let (plugins, tools) = offline::in_sandbox(assembly, async |runtime| {
            let services = runtime.services();
            let reports = services.hooks.reports().await;
            let names = services
                .settings
                .all_profiles()
                .map(|profile| &profile.name);
            Ok((
                reports,
                names
                    .map(|name| (name.to_string(), services.hooks.tools(name)))
                    .collect(),
            ))
        })?;
        Ok(Self {
            plugins,
            dormant,
            profiles,
            config_warnings,
            tools,
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.plugins.len()
    }

    pub(crate) fn diagnose_in_json(&self) -> Report {
        let faults = self.faults();
        Report::json(json!({ "faults": faults, "warnings": self.warnings() }))
            .failing_if(!faults.is_empty())
    }

    pub(crate) fn diagnose(&self, mut report: Report) -> Report {
        for plugin in self.plugins.iter().filter(|plugin| plugin.fault.is_none()) {
            let named = |wanted: fn(&HookState) -> bool| {
                plugin
                    .hooks
                    .iter()
                    .filter(|hook| wanted(&hook.state))
                    .map(|hook| hook.name.as_str())
                    .collect::<Vec<_>>()
                    .join(", ")
            };
            let active =
                Some(named(|state| *state == HookState::Active)).filter(|names| !names.is_empty());
            report.push(format!(
                "{}: {}",
                title(plugin),
                active.as_deref().unwrap_or("nothing is active")
            ));
            match named(|state| matches!(state, HookState::Inactive(_))) {
                none if none.is_empty() => {}
                inactive => report.push(format!("  inactive here: {inactive}")),
            }
        }
        let faults = self.faults();
        self.warnings()
            .iter()
            .for_each(|warning| report.push(format!("warning: {warning}")));
        faults
            .iter()
            .for_each(|fault| report.push(format!("error: {fault}")));
        report.push(if faults.is_empty() {
            "No faults found.".to_owned()
        } else {
            format!("Faults found: {}", faults.len())
        });
        report.failing_if(!faults.is_empty())
    }

    pub(crate) fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for plugin in &self.plugins {
            let policy = if plugin.is_required {
                "the gateway will not start"
            } else if plugin.fail_closed {
                "what it guards is denied"
            } else {
                "messages go on without it"
            };
            faults.extend(
                plugin
                    .fault
                    .iter()
                    .map(|fault| format!("{} cannot load, so {policy}: {fault}", title(plugin))),
            );
            faults.extend(
                plugin
                    .faults
                    .iter()
                    .map(|fault| format!("{}: {fault}", title(plugin))),
            );
            for hook in &plugin.hooks {
                if let HookState::Faulty(fault) = &hook.state {
                    faults.push(format!("{}: {fault}", title(plugin)));
                }
            }
        }
        faults
    }

    /// Routing a chat to a profile must not quietly take it out from under a guard.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.config_warnings.clone();
        warnings.extend(self.plugins.iter().flat_map(|it| {
            it.warnings
                .iter()
                .map(|warning| format!("{}: {warning}", title(it)))
        }));
        for guard in self.plugins.iter().filter(|it| {
            it.profile == DEFAULT_PROFILE && it.kind != "webhook" && it.guards_only_its_profile()
        }) {
            let lacks_it = |profile: &&String| {
                !self.plugins.iter().any(|it| {
                    it.profile == **profile
                        && it.name == guard.name
                        && (it.kind != "hook file" || it.path == guard.path)
                })
            };
            let gap = |profile| match guard.kind {
                "gateway hook" => format!(
                    "`{}` does not see the commands of profile {profile}; for that, copy it into profiles/{profile}/hooks",
                    guard.name
                ),
                "shell hook" => format!(
                    "`{}` guards the default profile only; profile {profile} needs its own [[profiles.{profile}.hooks.shell]]",
                    guard.name
                ),
                "hook file" => format!(
                    "in profile {profile}, {} guards only tools. For its other hooks, list it in profiles.{profile}.hooks.import",
                    title(guard)
                ),
                _ => format!(
                    "plugin `{}` guards the default profile's messages, but profiles.{profile}.plugins.enabled leaves it out",
                    guard.name
                ),
            };
            warnings.extend(self.profiles.iter().filter(lacks_it).map(gap));
        }
        warnings
    }

    fn list(&self, as_array: bool) -> Report {
        let mut rows = Vec::new();
        for plugin in &self.plugins {
            let row = |hook: Option<&str>, (state, reason): (&str, Option<&str>)| {
                json!({
                    "plugin": plugin.name, "kind": plugin.kind, "profile": plugin.profile, "hook": hook,
                    "state": state, "reason": reason, "path": plugin.path.as_deref().map(Path::to_string_lossy),
                })
            };
            match &plugin.fault {
                Some(fault) => rows.push(row(None, ("failed", fault.lines().next()))),
                None if plugin.hooks.is_empty() => {
                    rows.push(row(None, ("inactive", Some("it registers nothing"))))
                }
                None => rows.extend(
                    plugin
                        .hooks
                        .iter()
                        .map(|hook| row(Some(&hook.name), state(hook))),
                ),
            }
        }
        rows.extend(self.dormant.iter().map(|found| {
            json!({
                "plugin": found.name, "kind": "plugin", "profile": null, "hook": null,
                "state": "disabled", "reason": "not in plugins.enabled", "path": found.folder.to_string_lossy(),
            })
        }));
        if as_array {
            return Report::json(rows);
        }
        let cells = |row: &Value| {
            let cell = |key: &str| row[key].as_str().unwrap_or("-").to_owned();
            let from = if row["path"].is_null() {
                cell("kind")
            } else {
                cell("path")
            };
            let state = row["reason"].as_str().map_or_else(
                || cell("state"),
                |reason| format!("{}: {reason}", cell("state")),
            );
            [cell("profile"), cell("plugin"), cell("hook"), from, state]
        };
        let (mut report, none) = (
            Report::default(),
            "There are no hooks. `lanegate plugins new NAME` starts a plugin.",
        );
        report.listing(
            ["PROFILE", "PLUGIN", "HOOK", "FROM", "STATE"],
            rows.iter().map(cells).collect(),
            none,
        );
        report
    }
}

fn state(hook: &Listed) -> (&'static str, Option<&str>) {
    match &hook.state {
        HookState::Active => ("active", None),
        HookState::Inactive(reason) => ("inactive", Some(reason)),
        HookState::Faulty(reason) => ("faulty", Some(reason)),
        HookState::Untrusted(reason) => ("untrusted", Some(reason)),
    }
}

fn title(plugin: &PluginReport) -> String {
    let profile = if plugin.profile == DEFAULT_PROFILE {
        String::new()
    } else {
        format!(" of profile {}", plugin.profile)
    };
    let path = plugin
        .path
        .as_ref()
        .map(|path| format!(" ({})", path.display()))
        .unwrap_or_default();
    format!("{} `{}`{profile}{path}", plugin.kind, plugin.name)
}
