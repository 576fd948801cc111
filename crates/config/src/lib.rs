//! Reads Lanegate's home folder: `config.toml`, `.env` and the manifests of plugins.
//!
//! [`Config::load`] turns the file into typed values in four steps:
//!
//! 1. It parses the TOML, and keeps the position of every key and value. If there is no file, it
//!    makes a text from the platforms' usual [`variables`].
//! 2. It replaces each `${NAME}` with a value from the [`Environment`].
//! 3. It copies inherited keys into accounts and profiles.
//! 4. It reads the connectors' tables as their descriptors say (see [`platforms`]), and the rest
//!    as a [`schema::File`].
//!
//! This checks only the shape of the config. `lanegate-assembly` supplies the defaults and checks
//! that the values make sense together. It reports problems through [`Config::fault`], so every
//! error names its file, line and key.
//!
//! The commands that write to the home folder use [`edit`] and [`disk`].
//!
//! This crate is internal to Lanegate, and its API is not stable.

pub mod discover;
pub mod disk;
mod document;
pub mod edit;
mod environment;
mod expand;
mod fields;
mod full_schema;
mod inherit;
#[cfg(test)]
mod json_schema;
pub mod platforms;
pub mod schema;
pub mod storage;
mod suggest;
pub mod text_file;
pub mod values;
pub mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use lanegate_util::did_you_mean;
use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

pub use self::document::ConfigError;
use self::document::{Document, Mistake};
pub use self::environment::{Environment, assignment};
pub use self::full_schema::json_schema;
use self::platforms::PlatformTable;
pub use self::platforms::Platforms;
use self::storage::Storage;
use self::variables::{Variable, set_variables};

/// The name of the config file in the home folder.
pub const FILE: &str = "config.toml";
/// The name of the file of variables in the home folder.
pub const ENV_FILE: &str = ".env";
/// The address that `init` and `import` choose for webhooks, if a platform needs a listener.
pub const PUBLIC_LISTEN: &str = "127.0.0.1:8643";

/// A config that has the right shape. Its values may still contradict each other.
pub struct Config {
    pub file: schema::File,
    /// The tables of the connectors that the file sets up, by platform.
    pub platform_tables: BTreeMap<&'static str, PlatformTable>,
    /// The whole config as untyped values, which a reload compares to see what has changed.
    pub values: toml::Table,
    pub environment: Environment,
    /// The home folder. The path is absolute, because plugins run in other folders.
    pub home: PathBuf,
    document: Document,
    variables: Vec<Variable>,
}

impl Config {
    /// Reads the config in `home`, after adding the variables of `.env` to `environment`.
    pub fn load(
        home: &Path,
        mut environment: Environment,
        platforms: &Platforms,
    ) -> Result<Self, ConfigError> {
        environment.add_file(&home.join(ENV_FILE))?;
        let path = home.join(FILE);
        let document = match text_file::read(&path)? {
            Some(text) => Document::file(path, text),
            None => Document::from_variables(set_variables(platforms, &environment)),
        };
        Self::read(home, document, environment, platforms, None)
    }

    /// Reads one top-level table, and ignores any wrong values in the others. Returns `None` if no
    /// line of the file begins with the table's name.
    pub fn load_table(home: &Path, name: &str) -> Result<Option<Self>, ConfigError> {
        let path = home.join(FILE);
        let Some(text) = text_file::read(&path)? else {
            return Ok(None);
        };
        let begins_with_name = |line: &str| {
            line.trim_start_matches([' ', '\t', '[', '"', '\''])
                .to_lowercase()
                .starts_with(name)
        };
        if !text.lines().any(begins_with_name) {
            return Ok(None);
        }
        let mut environment = Environment::of_process();
        environment.add_file(&home.join(ENV_FILE))?;
        let document = Document::file(path, text);
        let no_platforms = Platforms::default();
        Self::read(home, document, environment, &no_platforms, Some(name)).map(Some)
    }

    /// Reads `text` as if it were already saved as the config file in `home`.
    pub fn of_text(
        home: &Path,
        text: String,
        environment: Environment,
        platforms: &Platforms,
    ) -> Result<Self, ConfigError> {
        let document = Document::file(home.join(FILE), text);
        Self::read(home, document, environment, platforms, None)
    }

    fn read(
        home: &Path,
        document: Document,
        environment: Environment,
        platforms: &Platforms,
        only_table: Option<&str>,
    ) -> Result<Self, ConfigError> {
        platforms.check()?;
        let mut tree =
            DeTable::parse(document.text()).map_err(|error| document.syntax_error(&error))?;
        if let Some(name) = only_table {
            let all = std::mem::take(tree.get_mut()).into_iter();
            *tree.get_mut() = all
                .filter(|(key, _)| key.get_ref().eq_ignore_ascii_case(name))
                .collect();
        }
        expand::expand(tree.get_mut(), &environment)
            .map_err(|mistake| document.error_in(mistake.span, &mistake.message))?;
        inherit::add_profiles(tree.get_mut(), discover::profile_names(home));
        inherit::inherit(tree.get_mut(), platforms);

        let values = toml::Table::deserialize(Deserializer::from(tree.clone())).unwrap_or_default();
        let locate = |mistake: Mistake| {
            let message = suggest::improve(&environment.secrets([]).redact(&mistake.message));
            document.error_in(mistake.span, &message)
        };
        let platform_tables = platforms.take_tables(tree.get_mut()).map_err(locate)?;
        let file = schema::File::deserialize(Deserializer::from(tree))
            .map_err(|error| Mistake::new(error.span().unwrap_or_default(), error.message()))
            .map_err(locate)?;
        Ok(Self {
            file,
            platform_tables,
            variables: set_variables(platforms, &environment),
            values,
            environment,
            home: std::path::absolute(home).unwrap_or_else(|_| home.to_owned()),
            document,
        })
    }

    /// Returns the text of the config file. If there is no file, returns a text that sets the same
    /// keys as the usual variables do.
    pub fn text(home: &Path, platforms: &Platforms) -> Result<String, ConfigError> {
        let mut environment = Environment::of_process();
        environment.add_file(&home.join(ENV_FILE))?;
        if let Some(text) = text_file::read(&home.join(FILE))? {
            return Ok(text);
        }
        let document = Document::from_variables(set_variables(platforms, &environment));
        Ok(document.text().to_owned())
    }

    /// Returns the variables for another program. Secrets are left out, including the database's,
    /// unless `passed` lists their names.
    pub fn stripped_environment(&self, passed: &[String]) -> Vec<(String, String)> {
        let passwords = Storage::of(self)
            .map(|storage| storage.secrets())
            .unwrap_or_default();
        let store_url = self.file.store.url.as_ref().map_or("", |url| &url.0);
        let reveals_store = |value: &str| {
            if value.contains("://") {
                store_url.contains(value)
                    || passwords.iter().any(|password| value.contains(password))
            } else {
                // Only an exact match counts, because a weak password may also be part of PATH.
                passwords.iter().any(|password| value == password)
            }
        };
        let mut variables = self.environment.stripped(passed);
        variables.retain(|(name, value)| passed.contains(name) || !reveals_store(value.trim()));
        variables
    }

    /// Makes an error about the value at a dotted `key`. If the file does not have that key, the
    /// error points to the nearest table above it.
    pub fn fault(&self, key: &str, message: impl AsRef<str>) -> ConfigError {
        self.document.error_at(key, message.as_ref())
    }

    /// Returns a warning for each usual variable that is set but not used by the config file.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for variable in &self.variables {
            let Variable { name, key, .. } = variable;
            if !variable.is_fallback && self.document.ignores(name) {
                warnings.push(format!(
                    "{name} is ignored, because {FILE} exists. \
                     To use it, add {key} = \"${{{name}}}\""
                ));
            }
        }
        warnings
    }

    /// Whether the config comes from a file, and that file is not blank.
    pub fn is_written(&self) -> bool {
        self.document.is_written()
    }

    /// Where the config comes from, for messages: the file's path, or "the environment".
    pub fn origin(&self) -> String {
        self.document.origin()
    }
}

/// Replaces a leading `~` with the user's home directory. Returns `None` for any other path.
pub fn in_users_home(path: &str) -> Option<PathBuf> {
    let rest = if path == "~" {
        ""
    } else {
        path.strip_prefix("~/")?
    };
    Some(std::env::home_dir()?.join(rest))
}
