//! Which plugins and gateway hooks each profile runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lanegate_config::discover::{self, Found, Scan};
use lanegate_config::{Config, ConfigError, did_you_mean};
use lanegate_core::{Account, DEFAULT_PROFILE, Plugin};
use lanegate_hooks::{Code, PluginSpec};
use lanegate_pipeline::Profile;
use lanegate_plugins::Format;

use super::external::packages;
use super::values::flag;
use super::{Assembler, Sections};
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
    /// Returns the plugins and gateway hooks to run, and the plugins in folders that no profile
    /// enables. `scopes` begins with the default profile.
    pub(super) fn plugins(
        &mut self,
        compiled: &[Arc<dyn Plugin>],
        scopes: &[(&Sections, &Profile)],
        accounts: &[Account],
    ) -> Result<(Vec<PluginSpec>, Vec<Found>)> {
        let config = self.config;
        let scans: Vec<_> = scopes
            .iter()
            .map(|(sections, _)| {
                discover::scan(&discover::profile_folder(&config.home, sections.name))
            })
            .collect();

        let mut names = all_names(compiled, &scans);
        let packages: Vec<_> = scopes
            .iter()
            .map(|(sections, _)| packages(config, sections, &names))
            .collect::<Result<_, _>>()?;
        names.extend(packages.iter().flatten().map(registered_name));

        let mut specs = Vec::new();
        let mut used_folders = Vec::new();
        // Every profile can enable the compiled plugins, and those of the top level's folder.
        let mut shared: Vec<_> = compiled.iter().map(Available::Compiled).collect();
        for ((&(sections, profile), scan), packages) in scopes.iter().zip(&scans).zip(&packages) {
            let mut available = shared.clone();
            available.extend(scan.plugins.iter().map(Available::InFolder));
            let hooks: Vec<_> = scan.hooks.iter().map(Available::InFolder).collect();
            refuse_duplicates("plugins", &available)?;
            refuse_duplicates("gateway hooks", &hooks)?;

            // Each profile may have a Python of its own, so packages are not shared.
            let mut with_packages = available.clone();
            with_packages.extend(packages.iter().map(Available::InFolder));
            let mut running = enabled(config, sections, &with_packages)?;
            // A gateway hook needs no enabling. It is enough that it is in the hooks folder.
            running.extend(hooks);
            for plugin in running {
                let spec = match plugin {
                    Available::Compiled(plugin) => spec(Code::Compiled(plugin.clone()), sections),
                    Available::InFolder(found) => {
                        used_folders.push(&found.folder);
                        let code = self.external(found, sections, profile, accounts);
                        let spec = spec(code.into(), sections);
                        refuse_unreadable_guard(&spec, found)?;
                        spec
                    }
                };
                specs.push(spec);
            }
            if sections.name == DEFAULT_PROFILE {
                shared = available;
            }
        }
        check_settings(config, scopes, &names)?;

        self.warn_of_unused(compiled, &specs);
        let dormant: Vec<_> = scans
            .iter()
            .flat_map(|scan| &scan.plugins)
            .filter(|found| !used_folders.contains(&&found.folder))
            .cloned()
            .collect();
        self.warnings.extend(dormant.iter().map(dormant_warning));
        for scan in &scans {
            self.warnings.extend_from_slice(&scan.strays);
        }
        Ok((specs, dormant))
    }

    fn warn_of_unused(&mut self, compiled: &[Arc<dyn Plugin>], specs: &[PluginSpec]) {
        for plugin in compiled {
            let name = plugin.name();
            if !specs.iter().any(|spec| spec.code.name() == name) {
                let message =
                    format!("plugin `{name}` is part of this program, but no profile enables it");
                self.warn("plugins.enabled", message);
            }
        }
    }
}

/// Returns the plugins that the profile's `enabled` lists. If neither the profile nor the top level
/// has that key, returns the compiled plugins.
fn enabled<'p>(
    config: &Config,
    sections: &Sections,
    available: &[Available<'p>],
) -> Result<Vec<Available<'p>>, ConfigError> {
    let Some(names) = &sections.plugins.enabled else {
        if config.file.plugins.enabled.is_some() {
            return Ok(Vec::new());
        }
        let is_compiled = |plugin: &Available| matches!(plugin, Available::Compiled(_));
        return Ok(available.iter().copied().filter(is_compiled).collect());
    };
    let key = sections.key("plugins.enabled");
    let mut enabled: Vec<Available> = Vec::new();
    for name in &names.0 {
        if enabled.iter().any(|plugin| plugin.name() == name) {
            return Err(config.fault(&key, format!("`{name}` is listed twice")));
        }
        let Some(plugin) = available.iter().find(|plugin| plugin.name() == name) else {
            return Err(config.fault(&key, not_found(config, sections, name, available)));
        };
        enabled.push(*plugin);
    }
    Ok(enabled)
}

/// The message for a name in `plugins.enabled` that no plugin has.
fn not_found(config: &Config, sections: &Sections, name: &str, available: &[Available]) -> String {
    for plugin in available {
        if let Available::InFolder(found) = plugin
            && found.folder.ends_with(name)
        {
            let own_name = &found.name;
            return format!("the plugin in the folder `{name}` is named `{own_name}`; enable that");
        }
    }
    let folder = discover::profile_folder(&config.home, sections.name).join("plugins");
    let mut hint = did_you_mean(name, available.iter().map(Available::name));
    for plugin in available {
        if let Available::InFolder(found) = plugin
            && let Some(defect) = &found.defect
        {
            hint += &format!(
                ". It may be `{}`, which cannot be read: {defect}",
                found.name
            );
        }
    }
    format!(
        "there is no plugin `{name}` in this program, in {} or among the packages of plugins.python{hint}",
        folder.display()
    )
}

/// Combines a plugin's code with the profile's `plugins.settings` for it.
fn spec(code: Code, sections: &Sections) -> PluginSpec {
    let settings = sections.plugins.settings.get(code.name());
    let fail_closed = settings.and_then(|settings| settings.fail_closed);
    let timeout = settings
        .and_then(|settings| settings.timeout)
        .or(sections.plugins.timeout);
    let config = settings.map(|settings| settings.config.clone());
    PluginSpec {
        profile: sections.name.to_owned(),
        timeout: timeout.map_or(HOOK_TIMEOUT, |span| span.0),
        // If the key is not written, both are false, and each hook keeps its own default.
        fail_closed: flag(fail_closed, false),
        fails_open: !flag(fail_closed, true),
        config: config.unwrap_or_default().into(),
        code,
    }
}

fn refuse_unreadable_guard(spec: &PluginSpec, found: &Found) -> Result<()> {
    match &found.defect {
        Some(defect) if spec.fail_closed => refuse(format!(
            "`{}` is fail-closed, and without its manifest nobody knows what it guards. {defect}",
            spec.code.name()
        )),
        _ => Ok(()),
    }
}

/// The name of every plugin and gateway hook, whether it is enabled or not.
fn all_names(compiled: &[Arc<dyn Plugin>], scans: &[Scan]) -> Vec<String> {
    let mut names: Vec<_> = compiled
        .iter()
        .map(|plugin| plugin.name().to_owned())
        .collect();
    let plugins = scans.iter().flat_map(|scan| &scan.plugins);
    let hooks = scans.iter().flat_map(|scan| &scan.hooks);
    names.extend(plugins.chain(hooks).map(registered_name));
    names
}

/// Refuses settings for an unknown plugin. A misspelt name would silently leave a guard fail-open.
fn check_settings(
    config: &Config,
    scopes: &[(&Sections, &Profile)],
    known: &[String],
) -> Result<(), ConfigError> {
    for (sections, _) in scopes {
        for name in sections.plugins.settings.keys() {
            if !known.contains(name) {
                let key = sections.key(&format!("plugins.settings.{name}"));
                let hint = did_you_mean(name, known.iter().map(String::as_str));
                return Err(config.fault(&key, format!("there is no plugin `{name}`{hint}")));
            }
        }
    }
    Ok(())
}

fn dormant_warning(found: &Found) -> String {
    let name = &found.name;
    let advice = match &found.defect {
        Some(defect) => defect.clone(),
        None => format!("To run it, add \"{name}\" to plugins.enabled"),
    };
    format!(
        "plugin `{name}` in {} is present but not enabled. {advice}",
        found.folder.display()
    )
}

/// A gateway hook's name gets a prefix, so that it cannot clash with a plugin's.
pub(super) fn registered_name(found: &Found) -> String {
    match found.format {
        Format::Plugin { .. } => found.name.clone(),
        Format::GatewayHook { .. } => format!("hook:{}", found.name),
    }
}

fn refuse_duplicates(what: &str, all: &[Available]) -> Result<()> {
    let mut seen = HashMap::new();
    for plugin in all {
        if let Some(earlier) = seen.insert(plugin.name(), plugin) {
            return refuse(format!(
                "two {what} are named `{}`: one in {}, and one in {}. Move one away, or rename it",
                plugin.name(),
                earlier.place(),
                plugin.place()
            ));
        }
    }
    Ok(())
}
