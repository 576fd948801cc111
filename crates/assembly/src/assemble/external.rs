//! How a plugin or a gateway hook that is not compiled in is started.

use std::path::PathBuf;

use lanegate_config::discover::{self, Found};
use lanegate_config::{Config, ConfigError};
use lanegate_core::Account;
use lanegate_pipeline::Profile;
use lanegate_plugins::{External, Program, installed_plugins};
use serde_json::json;

use super::plugins::registered_name;
use super::programs::program_path;
use super::values::{flag, text};
use super::{Assembler, Sections, tools};

impl Assembler<'_> {
    pub(super) fn external(
        &mut self,
        found: &Found,
        sections: &Sections,
        profile: &Profile,
        accounts: &[Account],
    ) -> External {
        let config = self.config;
        self.warn_of_missing_variables(found);
        let program = match found.command.split_first() {
            Some((program, args)) => {
                Program::Command(program_path(&found.folder, program).into(), args.to_vec())
            }
            None if found.is_package => Program::PythonPackage(interpreter(config, sections)),
            None => Program::Python(interpreter(config, sections)),
        };
        let root = discover::profile_folder(&config.home, sections.name);
        let sessions = sections.sessions;
        External {
            name: registered_name(found),
            folder: found.folder.clone(),
            format: found.format.clone(),
            program,
            defect: found.defect.clone(),
            home: config.home.clone(),
            workspace: tools::workspace(config, sections).unwrap_or_default(),
            hermes_config: discover::hermes_config(&root),
            env: config.environment.variables(),
            model: profile.agent.name().to_owned(),
            gateway: json!({
                "version": env!("CARGO_PKG_VERSION"),
                "accounts": accounts,
                "plugins": sections.plugins.enabled.as_ref().map(|names| &names.0),
                "group_sessions_per_user": flag(sessions.group_sessions_per_user, true),
                "thread_sessions_per_user": flag(sessions.thread_sessions_per_user, false),
            }),
        }
    }

    /// As in Hermes, the plugin loads all the same. Many list variables that are optional.
    fn warn_of_missing_variables(&mut self, found: &Found) {
        let mut missing = found.requires_env.clone();
        missing.retain(|name| self.config.environment.get(name).is_none());
        if !missing.is_empty() {
            self.warnings.push(format!(
                "the requires_env of `{}` names {}. Set it in the environment, or in .env in the \
                 home folder",
                found.name,
                missing.join(", ")
            ));
        }
    }
}

/// The installed packages among the plugins that a profile enables and that are not `known`. Python
/// is asked only if there are such names.
pub(super) fn packages(
    config: &Config,
    sections: &Sections,
    known: &[String],
) -> Result<Vec<Found>, ConfigError> {
    let enabled = sections.plugins.enabled.iter().flat_map(|names| &names.0);
    let unknown: Vec<_> = enabled.filter(|name| !known.contains(name)).collect();
    if unknown.is_empty() {
        return Ok(Vec::new());
    }
    let python = interpreter(config, sections);
    let installed = installed_plugins(&python, &config.home, config.environment.variables());
    let installed = installed.map_err(|error| {
        let message = format!(
            "there is no plugin `{}` in a folder, and {} cannot list its packages: {error}",
            unknown[0],
            python.display()
        );
        config.fault(&sections.key("plugins.enabled"), message)
    })?;
    Ok(installed
        .into_iter()
        .filter(|(name, _)| unknown.contains(&name))
        .map(|(name, folder)| Found::package(name, folder))
        .collect())
}

/// Finds Python. `plugins.python` is an interpreter, or the folder of a virtual environment.
fn interpreter(config: &Config, sections: &Sections) -> PathBuf {
    let setting = text(&sections.plugins.python);
    let path = program_path(&config.home, setting.as_deref().unwrap_or("python3"));
    let in_environment =
        ["bin/python", "Scripts/python.exe"].map(|inside| config.home.join(&path).join(inside));
    in_environment
        .into_iter()
        .find(|python| python.is_file())
        .unwrap_or(path)
}
