//! What the terminal may read and write.

use std::path::{Path, PathBuf};

use lanegate_config::{ConfigError, in_users_home};
use lanegate_process::Sandbox;

use super::tools::TRUSTED_FOLDERS;
use super::{Assembler, Sections, flag};

/// These are often links to a secrets manager's folder or a repository, so they are hidden by their own names too.
const LINKED_FILES: [&str; 4] = [".env", "config.toml", "config.yaml", "lanegate.db"];

impl Assembler<'_> {
    /// `None` if the owner has turned it off.
    pub(super) fn sandbox(
        &mut self,
        sections: &Sections,
        workspace: &Path,
    ) -> Result<Option<Sandbox>, ConfigError> {
        let key = |name: &str| format!("{}agent.{name}", sections.prefix);
        if !flag(sections.agent.sandbox, true) {
            return Ok(None);
        }
        if !Sandbox::is_available() {
            let problem = "the terminal is refused, because its sandbox needs Linux 6.12 or later with Landlock. \
                With agent.sandbox = false it runs, and can read every secret of the gateway";
            self.warn(&key("tools"), problem);
        }
        let mut hidden = Vec::new();
        for home in self.private_homes() {
            hidden.extend(
                LINKED_FILES
                    .iter()
                    .chain(&TRUSTED_FOLDERS)
                    .map(|name| home.join(name)),
            );
            hidden.push(home);
        }

        let mut writable = vec![workspace.to_owned()];
        self.refuse_overlap(&key("workspace"), workspace, &hidden)?;
        for written in sections.agent.writable.iter().flat_map(|paths| &paths.0) {
            let path = in_users_home(written).unwrap_or_else(|| self.config.home.join(written));
            let Some(folder) = path.canonicalize().ok().filter(|folder| folder.is_dir()) else {
                let problem = format!("{} is not a directory; make it first", path.display());
                return Err(self.config.fault(&key("writable"), problem));
            };
            self.refuse_overlap(&key("writable"), &folder, &hidden)?;
            writable.push(folder);
        }
        Ok(Some(Sandbox { hidden, writable }))
    }

    /// The gateway's home folder, and the usual places of another one and of Hermes's.
    fn private_homes(&self) -> Vec<PathBuf> {
        let named = self
            .config
            .environment
            .get("HERMES_HOME")
            .map(|path| in_users_home(path).unwrap_or_else(|| path.into()));
        let usual = ["~/.lanegate", "~/.hermes"]
            .into_iter()
            .filter_map(in_users_home);
        std::iter::once(self.config.home.clone())
            .chain(named)
            .chain(usual)
            .collect()
    }

    /// A writable folder opens all that is in it. It may lie inside a home, but not among its plugins and hooks.
    fn refuse_overlap(
        &self,
        key: &str,
        folder: &Path,
        hidden: &[PathBuf],
    ) -> Result<(), ConfigError> {
        for path in hidden {
            let is_code = TRUSTED_FOLDERS.iter().any(|name| path.ends_with(name));
            if path
                .canonicalize()
                .is_ok_and(|real| real.starts_with(folder) || (is_code && folder.starts_with(real)))
            {
                let problem = format!(
                    "from there the terminal could reach {}. Choose another folder",
                    path.display()
                );
                return Err(self.config.fault(key, problem));
            }
        }
        Ok(())
    }
}
