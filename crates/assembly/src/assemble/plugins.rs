//! Which plugins and gateway hooks each profile runs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lanegate_config::discover::{self, Found};
use lanegate_config::{ConfigError, did_you_mean};
use lanegate_core::{Account, Plugin};
use lanegate_hooks::{Code, PluginSpec};
use lanegate_pipeline::Profile;
use lanegate_plugins::{External, Format, Program};
use serde_json::json;

use super::programs::program_path;
use super::{Assembler, Sections, flag, text};
use crate::error::{Result, refuse};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

/// What a name in `plugins.enabled` can stand for.
#[derive(Clone, Copy)]
enum Available<'a> {
    Compiled(&'a Arc<dyn Plugin>),
    InFolder(&'a Found),
}

impl Available<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Compiled(plugin) => plugin.name(),
            Self::InFolder(found) => &found.name,
        }
    }

    fn place(&self) -> String {
        match self {
            Self::Compiled(_) => "this program".to_owned(),
            Self::InFolder(found) => found.folder.display().to_string(),
        }
    }
}

impl Assembler<'_> {
    /// `scopes` begins with the default profile. Also gives the folders' plugins that no profile enables.
    pub(super) fn plugins(
        &mut self,
        compiled: &[Arc<dyn Plugin>],
        scopes: &[(&Sections, &Profile)],
        accounts: &[Account],
    ) -> Result<(Vec<PluginSpec>, Vec<Found>)> {
        let scan = |(sections, _): &(&Sections, _)| {
            discover::scan(&discover::profile_folder(&self.config.home, sections.name))
        };
        let scans: Vec<_> = scopes.iter().map(scan).collect();
        let (mut specs, mut used) = (Vec::new(), Vec::new());

        for (position, (&(sections, profile), own)) in scopes.iter().zip(&scans).enumerate() {
            let from_home = scans
                .iter()
                .take(position.min(1))
                .flat_map(|home| &home.plugins);
            let in_folders = from_home.chain(&own.plugins).map(Available::InFolder);
            let available: Vec<_> = compiled
                .iter()
                .map(Available::Compiled)
                .chain(in_folders)
                .collect();
            let hooks: Vec<_> = own.hooks.iter().map(Available::InFolder).collect();
            refuse_twins("plugins", &available)?;
            refuse_twins("gateway hooks", &hooks)?;

            // Being in the hooks folder is all the enabling that a gateway hook needs.
            for plugin in self.enabled(sections, &available)?.into_iter().chain(hooks) {
                let code = match plugin {
                    Available::Compiled(plugin) => Code::Compiled(plugin.clone()),
                    Available::InFolder(found) => {
                        used.push(&found.folder);
                        self.external(found, sections, profile, accounts).into()
                    }
                };
                let settings = sections.plugins.settings.get(code.name());
                let fail_closed = flag(settings.and_then(|it| it.fail_closed), false);
                if let (
                    true,
                    Available::InFolder(Found {
                        defect: Some(defect),
                        ..
                    }),
                ) = (fail_closed, plugin)
                {
                    return refuse(format!(
                        "`{}` is fail-closed, and without its manifest nobody knows what it guards. {defect}",
                        code.name()
                    ));
                }
                specs.push(PluginSpec {
                    profile: sections.name.to_owned(),
                    timeout: settings
                        .and_then(|it| it.timeout)
                        .or(sections.plugins.timeout)
                        .map_or(HOOK_TIMEOUT, |span| span.0),
                    fail_closed,
                    fails_open: !flag(settings.and_then(|it| it.fail_closed), true),
                    config: settings
                        .map(|it| it.config.clone())
                        .unwrap_or_default()
                        .into(),
                    code,
                });
            }
        }

        let in_folders = || scans.iter().flat_map(|scan| &scan.plugins);
        let hook_names: Vec<_> = scans
            .iter()
            .flat_map(|scan| &scan.hooks)
            .map(registered_name)
            .collect();
        let names = compiled
            .iter()
            .map(|plugin| plugin.name())
            .chain(in_folders().map(|found| found.name.as_str()));
        self.check_settings(
            scopes,
            &names
                .chain(hook_names.iter().map(String::as_str))
                .collect::<Vec<_>>(),
        )?;
        for name in compiled
            .iter()
            .map(|plugin| plugin.name())
            .filter(|name| !specs.iter().any(|spec| spec.code.name() == *name))
        {
            self.warn(
                "plugins.enabled",
                format!("plugin `{name}` is part of this program, but no profile enables it"),
            );
        }
        let dormant: Vec<_> = in_folders()
            .filter(|found| !used.contains(&&found.folder))
            .cloned()
            .collect();
        for Found {
            name,
            folder,
            defect,
            ..
        } in &dormant
        {
            let mend = defect
                .clone()
                .unwrap_or_else(|| format!("To run it, add \"{name}\" to plugins.enabled"));
            self.warnings.push(format!(
                "plugin `{name}` in {} is present but not enabled. {mend}",
                folder.display()
            ));
        }
        self.warnings
            .extend(scans.iter().flat_map(|scan| scan.strays.clone()));
        Ok((specs, dormant))
    }

    /// What the profile's `enabled` names. If neither it nor the top level has that key, the compiled plugins.
    fn enabled<'p>(
        &self,
        sections: &Sections,
        available: &[Available<'p>],
    ) -> Result<Vec<Available<'p>>, ConfigError> {
        let Some(list) = &sections.plugins.enabled else {
            let by_default = |it: &Available| {
                matches!(it, Available::Compiled(_)) && self.config.file.plugins.enabled.is_none()
            };
            return Ok(available.iter().copied().filter(by_default).collect());
        };
        let fault = |message: String| {
            self.config
                .fault(&format!("{}plugins.enabled", sections.prefix), message)
        };
        let find = |(position, name): (usize, &String)| {
            if list.0.iter().take(position).any(|earlier| earlier == name) {
                return Err(fault(format!("`{name}` is listed twice")));
            }
            let by_folder = |it: &&Available| matches!(it, Available::InFolder(found) if found.folder.ends_with(name));
            available
                .iter()
                .copied()
                .find(|it| it.name() == name)
                .ok_or_else(|| match available.iter().find(by_folder) {
                    Some(plugin) => fault(format!(
                        "the plugin in the folder `{name}` is named `{}`; enable that",
                        plugin.name()
                    )),
                    None => fault(format!(
                        "there is no plugin `{name}` in this program or in {}{}",
                        discover::profile_folder(&self.config.home, sections.name)
                            .join("plugins")
                            .display(),
                        did_you_mean(name, available.iter().map(Available::name))
                    )),
                })
        };
        list.0.iter().enumerate().map(find).collect()
    }

    /// A misspelt name would quietly leave a guard failing open.
    fn check_settings(
        &self,
        scopes: &[(&Sections, &Profile)],
        known: &[&str],
    ) -> Result<(), ConfigError> {
        for (
            Sections {
                prefix, plugins, ..
            },
            _,
        ) in scopes
        {
            if let Some(name) = plugins
                .settings
                .keys()
                .find(|name| !known.contains(&name.as_str()))
            {
                let message = format!(
                    "there is no plugin `{name}`{}",
                    did_you_mean(name, known.iter().copied())
                );
                return Err(self
                    .config
                    .fault(&format!("{prefix}plugins.settings.{name}"), message));
            }
        }
        Ok(())
    }

    fn external(
        &self,
        found: &Found,
        sections: &Sections,
        profile: &Profile,
        accounts: &[Account],
    ) -> External {
        let (home, environment, sessions) = (
            &self.config.home,
            &self.config.environment,
            sections.sessions,
        );
        let unset: Vec<_> = found
            .requires_env
            .iter()
            .map(String::as_str)
            .filter(|name| environment.get(name).is_none())
            .collect();
        let lacks_env = (!unset.is_empty()).then(|| {
            format!(
                "its requires_env names {}. Set it in the environment, or in .env in the home folder",
                unset.join(", ")
            )
        });
        External {
            name: registered_name(found),
            folder: found.folder.clone(),
            format: found.format.clone(),
            program: match found.command.split_first() {
                Some((program, args)) => {
                    Program::Command(program_path(&found.folder, program).into(), args.to_vec())
                }
                None => Program::Python(interpreter(
                    home,
                    text(&sections.plugins.python)
                        .as_deref()
                        .unwrap_or("python3"),
                )),
            },
            defect: found.defect.clone().or(lacks_env),
            home: home.clone(),
            env: environment.variables(),
            model: profile.agent.name().to_owned(),
            gateway: json!({
                "version": env!("CARGO_PKG_VERSION"),
                "accounts": accounts,
                "group_sessions_per_user": flag(sessions.group_sessions_per_user, true),
                "thread_sessions_per_user": flag(sessions.thread_sessions_per_user, false),
            }),
        }
    }
}

/// Gateway hooks have names of their own, apart from plugins'.
fn registered_name(found: &Found) -> String {
    match found.format {
        Format::Plugin { .. } => found.name.clone(),
        Format::GatewayHook { .. } => format!("hook:{}", found.name),
    }
}

fn refuse_twins(what: &str, all: &[Available]) -> Result<()> {
    let mut seen = HashMap::new();
    for plugin in all {
        if let Some(twin) = seen.insert(plugin.name(), plugin) {
            let (name, first, second) = (plugin.name(), twin.place(), plugin.place());
            return refuse(format!(
                "two {what} are named `{name}`: one in {first}, and one in {second}. Move one away, or rename it"
            ));
        }
    }
    Ok(())
}

/// `setting` is an interpreter, or the folder of a virtual environment.
fn interpreter(home: &Path, setting: &str) -> PathBuf {
    let path = program_path(home, setting);
    let in_environment =
        ["bin/python", "Scripts/python.exe"].map(|inside| home.join(&path).join(inside));
    in_environment
        .into_iter()
        .find(|python| python.is_file())
        .unwrap_or(path)
}
