//! `config.toml` and `.env` as they are to be. What stands in them already is kept, comments included.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lanegate_assembly::error::{Result, refuse};
use lanegate_config::variables::{Variable, set_variables};
use lanegate_config::{
    Config, ENV_FILE, Environment, Platforms, assignment, disk, edit, text_file,
};
use toml_edit::{DocumentMut, Item};

use super::ask::say;

pub(super) struct Draft {
    home: PathBuf,
    /// `None` if there was no file.
    original: Option<DocumentMut>,
    document: DocumentMut,
    /// What `.env` alone has.
    saved: Environment,
    environment: Environment,
    to_save: BTreeMap<String, String>,
    may_replace: bool,
}

impl Draft {
    pub(super) fn open(home: &Path, platforms: &Platforms, may_replace: bool) -> Result<Self> {
        let (mut saved, mut environment) = (Environment::default(), Environment::of_process());
        saved.add_file(&home.join(ENV_FILE))?;
        environment.add_file(&home.join(ENV_FILE))?;
        let original = text_file::read(&home.join(lanegate_config::FILE))?
            .map(|text| text.parse::<DocumentMut>());
        let Ok(original) = original.transpose() else {
            // Loading it names the line, and does not quote it.
            return Config::load(home, environment, platforms)
                .map_err(Into::into)
                .and_then(|_| refuse("config.toml is not TOML"));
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

    pub(super) fn had(&self, key: &str) -> bool {
        self.original
            .iter()
            .any(|original| edit::find(original, &parts(key)).is_some())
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

    pub(super) fn unset(&mut self, key: &str) -> Result<()> {
        self.refuse_if(self.had(key), key)
            .map(|()| self.remove(key))
    }

    pub(super) fn remove(&mut self, key: &str) {
        let (table, name) = key.rsplit_once('.').unwrap_or_default();
        edit::table(&mut self.document, &parts(table)).map(|table| table.remove(name));
    }

    fn replace(&mut self, key: &str, item: Item) -> Result<()> {
        self.refuse_if(self.had(key), key)?;
        let (table, name) = key.rsplit_once('.').unwrap_or_default();
        let Some(table) = edit::table(&mut self.document, &parts(table)) else {
            return refuse(format!("`{table}` in config.toml is not a table"));
        };
        table.insert(name, item);
        Ok(())
    }

    /// Adds to a list.
    pub(super) fn add(&mut self, key: &str, entry: &str) -> Result<()> {
        if !self.has(key) {
            return self.replace(key, toml_edit::value(toml_edit::Array::from_iter([entry])));
        }
        let added = edit::append(&mut self.document, &parts(key), &entry.into());
        added.map_or_else(
            || refuse(format!("`{key}` in config.toml is not a list")),
            Ok,
        )
    }

    /// The value goes into `.env`, and the key names its variable.
    pub(super) fn set_secret(&mut self, key: &str, variable: &str, value: &str) -> Result<()> {
        self.refuse_if(
            self.saved.get(variable).is_some_and(|saved| saved != value),
            variable,
        )?;
        if Environment::of_process()
            .get(variable)
            .is_some_and(|exported| exported != value)
        {
            say(&format!(
                "  warning: this shell has another {variable}, which wins over .env. Unset it\n"
            ));
        }
        self.environment.set(variable, value);
        self.to_save.insert(variable.to_owned(), value.to_owned());
        self.set(key, &format!("${{{variable}}}"))
    }

    pub(super) fn refuse_if(&self, would_replace: bool, name: &str) -> Result<()> {
        if would_replace && !self.may_replace {
            return refuse(format!(
                "nothing was saved: {name} has another value already. Add --force to replace it"
            ));
        }
        Ok(())
    }

    pub(super) fn config(&mut self, platforms: &Platforms) -> Result<Config> {
        // Variables that counted without a file would be ignored beside one.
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

    /// `.env` goes first, so that the config never names a variable that is not there.
    pub(super) fn save(&self) -> Result<()> {
        let path = self.home.join(ENV_FILE);
        let old = text_file::read(&path)?.unwrap_or_default();
        let new = BTreeMap::from_iter(
            self.to_save
                .iter()
                .filter(|(name, value)| self.saved.get(name) != Some(value)),
        );
        let is_replaced = |line: &str| {
            assignment(line.trim()).is_some_and(|(name, _)| new.keys().any(|it| *it == name))
        };
        let kept = old
            .lines()
            .filter(|line| !is_replaced(line))
            .map(|line| format!("{line}\n"));
        let text = String::from_iter(
            kept.chain(new.iter().map(|(name, value)| format!("{name}={value}\n"))),
        );

        let write = || {
            disk::private_folder(&self.home)?;
            #[cfg(unix)]
            if path.exists() {
                std::fs::set_permissions(
                    &path,
                    std::os::unix::fs::PermissionsExt::from_mode(0o600),
                )?;
            }
            disk::replace(&path, &text)?;
            disk::replace(&self.path(), &self.document.to_string())
        };
        write().or_else(|error| refuse(format!("cannot write in {}: {error}", self.home.display())))
    }
}

fn parts(key: &str) -> Vec<String> {
    key.split('.').map(str::to_owned).collect()
}
