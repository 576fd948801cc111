//! Variables: the process's, and those of the home folder's `.env`.

use std::collections::BTreeMap;
use std::path::Path;

use lanegate_core::internal::{Secrets, is_named_like_secret};

use super::{ConfigError, text_file};

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Environment(BTreeMap<String, String>);

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl Environment {
    pub(crate) fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// A blank variable counts as unset.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        self.0.clone().into_iter().collect()
    }

    /// Without those that are named like secrets, unless `passed` lists them.
    pub(super) fn stripped(&self, passed: &[String]) -> Vec<(String, String)> {
        self.variables()
            .into_iter()
            .filter(|(name, _)| !is_named_like_secret(name) || passed.contains(name))
            .collect()
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The values of variables that are named like secrets, and `others`.
    pub(crate) fn secrets(&self, others: impl IntoIterator<Item = String>) -> Secrets {
        let values = self
            .0
            .iter()
            .filter(|(name, _)| is_named_like_secret(name))
            .map(|(_, value)| value.trim().to_owned());
        Secrets::new(values.chain(others))
    }

    /// Adds what the process has not set. The files that Hermes users bring hold unquoted spaces and `$`, which the
    /// shell-like dotenv crates refuse or expand, so values are taken as they stand.
    pub(crate) fn add_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let text = text_file::read(path)?.unwrap_or_default();
        let mut from_file = BTreeMap::new();
        for (number, line) in (1..)
            .zip(text.lines().map(str::trim))
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        {
            let fault = |message: &str| ConfigError {
                place: format!("{}:{number}", path.display()),
                message: message.to_owned(),
            };
            let (name, value) = assignment(line).ok_or_else(|| fault("write one NAME=value on each line"))?;
            let value = unquoted(value).ok_or_else(|| {
                fault(&format!("`{name}`: put straight quotes at both ends of the value, or none"))
            })?;
            from_file.insert(name, value);
        }
        from_file.retain(|name, _| self.get(name).is_none());
        self.0.extend(from_file.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
        Ok(())
    }
}

pub(crate) fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let name = name.trim();
    (!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')).then_some((name, value))
}

fn unquoted(value: &str) -> Option<&str> {
    let mut chars = value.trim().chars();
    match chars.next() {
        Some(quote @ ('"' | '\'')) => {
            let (inside, rest) = chars.as_str().split_once(quote)?;
            (rest.is_empty() || rest.trim_start().starts_with('#')).then_some(inside)
        }
        Some('“' | '‘') => None,
        _ => {
            [" #", "\t#"].iter().try_fold(value, |value, comment| value.split(comment).next()).map(str::trim)
        }
    }
}
