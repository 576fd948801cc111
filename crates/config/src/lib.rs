//! Reading `config.toml` and `.env`.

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
use self::variables::{Variable, set_variables};
use crate::storage::Storage;

pub const FILE: &str = "config.toml";
pub const ENV_FILE: &str = ".env";

/// A config that has the right shape. Whether it makes sense is for `assemble` to say, through [`fault`](Self::fault).
pub struct Config {
    pub file: schema::File,
    /// The tables of the connectors that the file sets up, by platform.
    pub platform_tables: BTreeMap<&'static str, PlatformTable>,
    /// The same with no types, for a reload to compare.
    pub values: toml::Table,
    pub environment: Environment,
    /// Absolute, because plugins run in other folders.
    pub home: PathBuf,
    document: Document,
    variables: Vec<Variable>,
}

impl Config {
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

    /// One table alone, whatever is wrong with the others' values. `None` if the file does not have it.
    pub fn load_table(home: &Path, name: &str) -> Result<Option<Self>, ConfigError> {
        let path = home.join(FILE);
        let begins_it = |line: &str| {
            line.trim_start_matches([' ', '\t', '[', '"', '\''])
                .to_lowercase()
                .starts_with(name)
        };
        let Some(text) = text_file::read(&path)?.filter(|text| text.lines().any(begins_it)) else {
            return Ok(None);
        };
        let mut environment = Environment::of_process();
        environment.add_file(&home.join(ENV_FILE))?;
        let document = Document::file(path, text);
        Self::read(
            home,
            document,
            environment,
            &Platforms::default(),
            Some(name),
        )
        .map(Some)
    }

    /// For a text that has yet to be saved in `home`.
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
        only: Option<&str>,
    ) -> Result<Self, ConfigError> {
        platforms.check()?;
        let mut tree =
            DeTable::parse(document.text()).map_err(|error| document.syntax_error(&error))?;
        if let Some(name) = only {
            let all = std::mem::take(tree.get_mut()).into_iter();
            *tree.get_mut() = all
                .filter(|(key, _)| key.get_ref().eq_ignore_ascii_case(name))
                .collect();
        }
        expand::expand(tree.get_mut(), &environment)
            .map_err(|(span, message)| document.error_in(span, &message))?;
        inherit::add_profiles(tree.get_mut(), crate::discover::profile_names(home));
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

    /// The file's text, or that which the usual variables stand for.
    pub fn text(home: &Path, platforms: &Platforms) -> Result<String, ConfigError> {
        let mut environment = Environment::of_process();
        environment.add_file(&home.join(ENV_FILE))?;
        if let Some(text) = text_file::read(&home.join(FILE))? {
            return Ok(text);
        }
        let document = Document::from_variables(set_variables(platforms, &environment));
        Ok(document.text().to_owned())
    }

    /// For other programs: without secrets, the database's included, unless `passed` lists them.
    pub fn stripped_environment(&self, passed: &[String]) -> Vec<(String, String)> {
        let passwords = Storage::of(self)
            .map(|storage| storage.secrets())
            .unwrap_or_default();
        let url = self.file.store.url.as_ref().map_or("", |url| &url.0);
        // A weak password may also be part of PATH.
        let is_of_store = |value: &str| match value.contains("://") {
            true => {
                url.contains(value) || passwords.iter().any(|password| value.contains(password))
            }
            false => passwords.iter().any(|password| value == password),
        };
        let mut variables = self.environment.stripped(passed);
        variables.retain(|(name, value)| passed.contains(name) || !is_of_store(value.trim()));
        variables
    }

    /// An error about the value at a dotted `key`, or about the nearest table above it that is written down.
    pub fn fault(&self, key: &str, message: impl AsRef<str>) -> ConfigError {
        self.document.error_at(key, message.as_ref())
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for variable in &self.variables {
            let Variable { name, key, .. } = variable;
            if !variable.is_fallback && self.document.ignores(name) {
                warnings.push(format!(
                    "{name} is ignored, because {FILE} exists. To use it, add {key} = \"${{{name}}}\""
                ));
            }
        }
        warnings
    }

    /// Whether it comes from a file that has something in it.
    pub fn is_written(&self) -> bool {
        self.document.is_written()
    }

    pub fn origin(&self) -> String {
        self.document.origin()
    }
}

/// The path with `~` filled in, if it begins with that.
pub fn in_users_home(path: &str) -> Option<PathBuf> {
    let rest = if path == "~" {
        ""
    } else {
        path.strip_prefix("~/")?
    };
    Some(std::env::home_dir()?.join(rest))
}
