//! The new `config.toml` and `.env`, before they are saved. Whatever the files contain already is
//! kept, including comments.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use lanegate_assembly::error::{Result, refuse};
use lanegate_config::variables::{Variable, set_variables};
use lanegate_config::{
    Config, ENV_FILE, Environment, Platforms, assignment, disk, edit, text_file,
};
use toml_edit::{DocumentMut, Item};

use super::ask::say;

/// Keys are written with dots, as in `agent.model`.
pub(super) struct Draft {
    home: PathBuf,
    /// `None` if there was no file.
    original: Option<DocumentMut>,
    document: DocumentMut,
    /// The variables in `.env` on disk.
    saved: Environment,
    /// Those, the variables of the process, and the secrets that have been set since.
    environment: Environment,
    to_save: BTreeMap<String, String>,
    may_replace: bool,
}

impl Draft {
    pub(super) fn open(home: &Path, platforms: &Platforms, may_replace: bool) -> Result<Self> {
        let env_file = home.join(ENV_FILE);
        let mut saved = Environment::default();
        saved.add_file(&env_file)?;
        let mut environment = Environment::of_process();
        environment.add_file(&env_file)?;

        let text = text_file::read(&home.join(lanegate_config::FILE))?;
        let Ok(original) = text.map(|text| text.parse::<DocumentMut>()).transpose() else {
            // The parser's error quotes the line, which may hold a secret. The loader's does not.
            Config::load(home, environment, platforms)?;
            return refuse("config.toml is not valid TOML");
        };
        let document = original.clone().unwrap_or_default();
        Ok(Self {
            home: home.to_owned(),
            original,
            document,
            saved,
            environment,
            to_save: BTreeMap::new(),
            may_replace,
        })
    }

    pub(super) fn home(&self) -> &Path {
        &self.home
    }

    pub(super) fn path(&self) -> PathBuf {
        self.home.join(lanegate_config::FILE)
    }

    pub(super) fn allow_replacing(&mut self) {
        self.may_replace = true;
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        self.environment.get(name).map(str::to_owned)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        edit::find(&self.document, &parts(key)).is_some()
    }

    /// Whether the file had the key before `init` began.
    pub(super) fn had(&self, key: &str) -> bool {
        let original = self.original.as_ref();
        original.is_some_and(|original| edit::find(original, &parts(key)).is_some())
    }

    pub(super) fn text(&self, key: &str) -> Option<String> {
        edit::find(&self.document, &parts(key))?
            .as_str()
            .map(str::to_owned)
    }

    pub(super) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        if self.text(key).as_deref() == Some(value) {
            Ok(())
        } else {
            self.replace(key, toml_edit::value(value))
        }
    }

    /// Removes a key. That takes `--force` if the file had it before.
    pub(super) fn unset(&mut self, key: &str) -> Result<()> {
        if self.had(key) {
            self.require_force(key)?;
        }
        self.remove(key);
        Ok(())
    }

    /// Removes a key, even without `--force`.
    pub(super) fn remove(&mut self, key: &str) {
        let (table, name) = key.rsplit_once('.').unwrap_or_default();
        if let Some(table) = edit::table(&mut self.document, &parts(table)) {
            table.remove(name);
        }
    }

    fn replace(&mut self, key: &str, item: Item) -> Result<()> {
        if self.had(key) {
            self.require_force(key)?;
        }
        let (table, name) = key.rsplit_once('.').unwrap_or_default();
        let Some(table) = edit::table(&mut self.document, &parts(table)) else {
            return refuse(format!("`{table}` in config.toml is not a table"));
        };
        table.insert(name, item);
        Ok(())
    }

    /// Adds an entry to a list, and creates the list if needed.
    pub(super) fn append(&mut self, key: &str, entry: &str) -> Result<()> {
        if !self.has(key) {
            return self.replace(key, toml_edit::value(toml_edit::Array::from_iter([entry])));
        }
        match edit::append(&mut self.document, &parts(key), &entry.into()) {
            Some(()) => Ok(()),
            None => refuse(format!("`{key}` in config.toml is not a list")),
        }
    }

    /// Puts the value into `.env` as `variable`, and makes the key refer to that variable.
    pub(super) fn set_secret(&mut self, key: &str, variable: &str, value: &str) -> Result<()> {
        if self.saved.get(variable).is_some_and(|saved| saved != value) {
            self.require_force(variable)?;
        }
        if Environment::of_process()
            .get(variable)
            .is_some_and(|exported| exported != value)
        {
            say(&format!(
                "  warning: this shell has another {variable}, which overrides .env. Unset it"
            ));
        }
        self.environment.set(variable, value);
        self.to_save.insert(variable.to_owned(), value.to_owned());
        self.set(key, &format!("${{{variable}}}"))
    }

    /// Fails unless the key or variable `name` may be replaced.
    pub(super) fn require_force(&self, name: &str) -> Result<()> {
        if !self.may_replace {
            return refuse(format!(
                "nothing was saved: {name} has another value already. Add --force to replace it"
            ));
        }
        Ok(())
    }

    pub(super) fn config(&mut self, platforms: &Platforms) -> Result<Config> {
        // Some variables work only while there is no config file. A new file must refer to them, or
        // they would stop working.
        for variable in set_variables(platforms, &self.environment) {
            let Variable { name, key, .. } = &variable;
            if variable.is_in_use
                && self.original.is_none()
                && !self.has(key)
                && let Some(value) = self.variable(name)
            {
                self.set_secret(key, name, &value)?;
            }
        }
        let text = self.document.to_string();
        Ok(Config::of_text(
            &self.home,
            text,
            self.environment.clone(),
            platforms,
        )?)
    }

    pub(super) fn save(&self) -> Result<()> {
        let old = text_file::read(&self.home.join(ENV_FILE))?.unwrap_or_default();
        match self.write_files(&self.updated_env_file(&old)) {
            Ok(()) => Ok(()),
            Err(error) => refuse(format!("cannot write in {}: {error}", self.home.display())),
        }
    }

    /// Returns the text of `.env` with the new and changed variables at its end.
    fn updated_env_file(&self, old: &str) -> String {
        let mut changed = self.to_save.clone();
        changed.retain(|name, value| self.saved.get(name) != Some(value.as_str()));
        let mut text = String::new();
        for line in old.lines() {
            let is_replaced =
                assignment(line.trim()).is_some_and(|(name, _)| changed.contains_key(name));
            if !is_replaced {
                text += &format!("{line}\n");
            }
        }
        for (name, value) in &changed {
            text += &format!("{name}={value}\n");
        }
        text
    }

    fn write_files(&self, env_text: &str) -> io::Result<()> {
        disk::private_folder(&self.home)?;
        let env_file = self.home.join(ENV_FILE);
        #[cfg(unix)]
        if env_file.exists() {
            use std::os::unix::fs::PermissionsExt;
            std::fs::set_permissions(&env_file, std::fs::Permissions::from_mode(0o600))?;
        }
        // `.env` is written first, so that the config never refers to a missing variable.
        disk::replace(&env_file, env_text)?;
        disk::replace(&self.path(), &self.document.to_string())
    }
}

fn parts(key: &str) -> Vec<String> {
    key.split('.').map(str::to_owned).collect()
}
