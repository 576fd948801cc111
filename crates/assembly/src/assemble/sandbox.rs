//! What the terminal may read and write.

use std::path::{Path, PathBuf};

use lanegate_config::{Config, ConfigError, in_users_home};
use lanegate_process::Sandbox;

use super::tools::TRUSTED_FOLDERS;
use super::values::{existing_directory, flag};
use super::{Assembler, Sections};

/// These files are often links into a repository or a secrets manager's folder. Hiding the home
/// folder would not hide their targets, so each is hidden by its own path too.
const LINKED_FILES: [&str; 4] = [".env", "config.toml", "config.yaml", "lanegate.db"];

impl Assembler<'_> {
    /// Returns `None` if the owner has turned the sandbox off.
    pub(super) fn sandbox(
        &mut self,
        sections: &Sections,
        workspace: &Path,
    ) -> Result<Option<Sandbox>, ConfigError> {
        let config = self.config;
        if !flag(sections.agent.sandbox, true) {
            return Ok(None);
        }
        if !Sandbox::is_available() {
            let message = "the terminal is refused, because its sandbox needs Linux 6.12 or later \
                with Landlock. With agent.sandbox = false it runs, and can read every secret of \
                the gateway";
            self.warn(&sections.key("agent.tools"), message);
        }
        let hidden = hidden_paths(config);
        refuse_overlap(config, &sections.key("agent.workspace"), workspace, &hidden)?;

        let key = sections.key("agent.writable");
        let mut writable = vec![workspace.to_owned()];
        for written in sections.agent.writable.iter().flat_map(|paths| &paths.0) {
            let folder = existing_directory(config, &key, written)?;
            refuse_overlap(config, &key, &folder, &hidden)?;
            writable.push(folder);
        }
        Ok(Some(Sandbox { hidden, writable }))
    }
}

fn hidden_paths(config: &Config) -> Vec<PathBuf> {
    let mut hidden = Vec::new();
    for home in private_homes(config) {
        for name in LINKED_FILES.iter().chain(&TRUSTED_FOLDERS) {
            hidden.push(home.join(name));
        }
        hidden.push(home);
    }
    hidden
}

/// This gateway's home folder, and the places where another gateway's or Hermes's may be.
fn private_homes(config: &Config) -> Vec<PathBuf> {
    let mut homes = vec![config.home.clone()];
    if let Some(path) = config.environment.get("HERMES_HOME") {
        homes.push(in_users_home(path).unwrap_or_else(|| path.into()));
    }
    homes.extend(
        ["~/.lanegate", "~/.hermes"]
            .into_iter()
            .filter_map(in_users_home),
    );
    homes
}

/// Refuses a writable folder that contains a hidden path, since everything in it can be reached. It
/// may be inside a home folder, but not among that home's plugins and hooks.
fn refuse_overlap(
    config: &Config,
    key: &str,
    folder: &Path,
    hidden: &[PathBuf],
) -> Result<(), ConfigError> {
    for path in hidden {
        let Ok(real_path) = path.canonicalize() else {
            continue;
        };
        let is_code = TRUSTED_FOLDERS.iter().any(|name| path.ends_with(name));
        if real_path.starts_with(folder) || (is_code && folder.starts_with(&real_path)) {
            let message = format!(
                "from there the terminal could reach {}. Choose another folder",
                path.display()
            );
            return Err(config.fault(key, message));
        }
    }
    Ok(())
}
