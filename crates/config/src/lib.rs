//! Reading `config.toml` and `.env`.

pub mod discover;
pub mod disk;
mod document;
pub mod edit;
mod environment;
mod expand;
mod inherit;
#[cfg(test)]
mod json_schema;
pub mod schema;
pub mod storage;
mod suggest;
pub mod text_file;
pub mod values;
mod variables;

use std::path::{Path, PathBuf};

pub use lanegate_util::did_you_mean;
use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

pub use self::document::ConfigError;
use self::document::Document;
pub use self::environment::{Environment, assignment};
use self::variables::Variable;
use crate::storage::Storage;

pub const FILE: &str = "config.toml";
pub const ENV_FILE: &str = ".env";
pub const JSON_SCHEMA: &str = include_str!("../config.schema.json");

/// A config that has the right shape. Whether it makes sense is for `assemble` to say, through [`fault`](Self::fault).
pub struct Config {
    pub file: schema::File,
    /// The same with no types, for a reload to compare.
    pub values: toml::Table,
    pub environment: Environment,
    /// Absolute, because plugins run in other folders.
    pub home: PathBuf,
    document: Document,
}

impl Config {
    pub fn load(home: &Path, mut environment: Environment) -> Result<Self, ConfigError> {
        environment.add_file(&home.join(ENV_FILE))?;
        let path = home.join(FILE);
        let document = match text_file::read(&path)? {
            Some(text) => Document::file(path, text),
            None => Document::from_variables(&environment),
        };
        Self::read(home, document, environment, None)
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
        Self::read(home, Document::file(path, text), environment, Some(name)).map(Some)
    }

    /// For a text that has yet to be saved in `home`.
    pub fn of_text(
        home: &Path,
        text: String,
        environment: Environment,
    ) -> Result<Self, ConfigError> {
        Self::read(
            home,
            Document::file(home.join(FILE), text),
            environment,
            None,
        )
    }

    fn read(
        home: &Path,
        document: Document,
        environment: Environment,
        only: Option<&str>,
    ) -> Result<Self, ConfigError> {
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
        inherit::inherit(tree.get_mut());
        let values = toml::Table::deserialize(Deserializer::from(tree.clone())).unwrap_or_default();
        let file = schema::File::deserialize(Deserializer::from(tree)).map_err(|error| {
            let message = suggest::improve(&environment.secrets([]).redact(error.message()));
            document.error_in(error.span().unwrap_or_default(), &message)
        })?;
        Ok(Self {
            file,
            values,
            environment,
            home: std::path::absolute(home).unwrap_or_else(|_| home.to_owned()),
            document,
        })
    }

    /// The file's text, or that which the usual variables stand for.
    pub fn text(home: &Path) -> Result<String, ConfigError> {
        let mut environment = Environment::of_process();
        environment.add_file(&home.join(ENV_FILE))?;
        Ok(text_file::read(&home.join(FILE))?
            .unwrap_or_else(|| Document::from_variables(&environment).text().to_owned()))
    }

    /// The variables that count without a file, each with the key that it stands for.
    pub fn variables_in_use(environment: &Environment) -> Vec<(String, String)> {
        variables::all()
            .filter(|it| it.is_in_use(environment))
            .map(|it| (it.name, it.key))
            .collect()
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
        // A platform's table falls back on its tokens' variables.
        let set = variables::all()
            .filter(|it| !it.name.ends_with("_TOKEN") && self.environment.get(&it.name).is_some());
        set.filter(|it| self.document.ignores(&it.name))
            .map(|Variable { name, key, .. }| {
                format!("{name} is ignored, because {FILE} exists. To use it, add {key} = \"${{{name}}}\"")
            })
            .collect()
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
