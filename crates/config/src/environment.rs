//! Variables: the process's, and those of the home folder's `.env`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use lanegate_util::{Secrets, is_named_like_secret};

use super::{ConfigError, text_file};

/// No program works without these, and the process has its own.
const BASIC: [&str; 5] = ["PATH", "HOME", "LANG", "TZ", "USER"];

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment {
    values: BTreeMap<String, String>,
    /// The names in `.env`, also where the process has been given the same variable.
    in_file: BTreeSet<String>,
}

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self {
            values: variables.into_iter().collect(),
            in_file: BTreeSet::new(),
        }
    }
}

/// Not named like a secret, or only by chance, as `KEYBOARD_LAYOUT` is. Its value must not be masked in every answer.
fn is_ordinary_setting(name: &str) -> bool {
    let mut rest = name.to_uppercase();
    for word in [
        "KEYBOARD",
        "KEYMAP",
        "KEYWORD",
        "KEYRING_BACKEND",
        "TOKENIZER",
        "MAX_TOKENS",
    ] {
        rest = rest.replace(word, "");
    }
    !is_named_like_secret(&rest)
}

impl Environment {
    pub fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// A blank variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.values.insert(name.to_owned(), value.to_owned());
    }

    pub fn variables(&self) -> Vec<(String, String)> {
        self.values.clone().into_iter().collect()
    }

    /// Without those that are named like secrets, unless `passed` lists them.
    pub(crate) fn stripped(&self, passed: &[String]) -> Vec<(String, String)> {
        self.variables()
            .into_iter()
            .filter(|(name, _)| !is_named_like_secret(name) || passed.contains(name))
            .collect()
    }

    pub(crate) fn is_set(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    pub fn is_from_file(&self, name: &str) -> bool {
        self.in_file.contains(name)
    }

    /// The values of variables that are named like secrets, the passwords in URLs, and `others`.
    pub fn secrets(&self, others: impl IntoIterator<Item = String>) -> Secrets {
        let mut values = Vec::from_iter(others);
        for (name, value) in &self.values {
            let value = value.trim();
            // Such as SSH_KEY_PATH, which only says where a secret is.
            let is_place = Path::new(value).is_absolute() && Path::new(value).exists();
            if !is_ordinary_setting(name) && !is_place {
                values.push(value.to_owned());
            }
            if let Some(password) = url::Url::parse(value)
                .ok()
                .as_ref()
                .and_then(url::Url::password)
            {
                values.push(
                    percent_encoding::percent_decode_str(password)
                        .decode_utf8_lossy()
                        .into_owned(),
                );
                values.push(password.to_owned());
            }
        }
        Secrets::new(values)
    }

    /// Adds what the process has not set. The files that Hermes users bring hold unquoted spaces and `$`, which the
    /// shell-like dotenv crates refuse or expand, so values are taken as they stand.
    pub fn add_file(&mut self, path: &Path) -> Result<(), ConfigError> {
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
            let (name, value) =
                assignment(line).ok_or_else(|| fault("write one NAME=value on each line"))?;
            let value = unquoted(value).ok_or_else(|| {
                fault(&format!(
                    "`{name}`: put straight quotes at both ends of the value, or none"
                ))
            })?;
            from_file.insert(name, value);
        }
        let is_own = |name: &str| BASIC.contains(&name) && self.get(name).is_some();
        let names = Vec::from_iter(
            from_file
                .keys()
                .filter(|name| !is_own(name))
                .map(|name| (*name).to_owned()),
        );
        self.in_file.extend(names);
        from_file.retain(|name, _| self.get(name).is_none());
        self.values.extend(
            from_file
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        Ok(())
    }
}

pub fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line
        .strip_prefix("export ")
        .unwrap_or(line)
        .split_once('=')?;
    let name = name.trim();
    (!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        .then_some((name, value))
}

fn unquoted(value: &str) -> Option<&str> {
    let mut chars = value.trim().chars();
    match chars.next() {
        Some(quote @ ('"' | '\'')) => {
            let (inside, rest) = chars.as_str().split_once(quote)?;
            (rest.is_empty() || rest.trim_start().starts_with('#')).then_some(inside)
        }
        Some('“' | '‘') => None,
        _ => [" #", "\t#"]
            .iter()
            .try_fold(value, |value, comment| value.split(comment).next())
            .map(str::trim),
    }
}
