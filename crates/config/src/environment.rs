//! Variables: the process's, and those of the home folder's `.env`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use lanegate_util::{Secrets, is_named_like_secret};

use super::{ConfigError, text_file};

/// Every program needs these. If the process has set one, it never counts as coming from `.env`.
const BASIC: [&str; 5] = ["PATH", "HOME", "LANG", "TZ", "USER"];

/// Words that make an ordinary variable look like a secret, as in `KEYBOARD_LAYOUT`.
const HARMLESS_WORDS: [&str; 6] = [
    "KEYBOARD",
    "KEYMAP",
    "KEYWORD",
    "KEYRING_BACKEND",
    "TOKENIZER",
    "MAX_TOKENS",
];

/// The variables that the config can refer to.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment {
    values: BTreeMap<String, String>,
    /// The names in `.env`, including those that the process has set too.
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

impl Environment {
    /// The variables of this process. Any that are not Unicode are left out.
    pub fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// Returns the trimmed value of a variable. A blank variable counts as unset.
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

    /// Returns the variables without those that are named like secrets, unless `passed` lists them.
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

    /// Returns the values to mask: those of variables that are named like secrets, the passwords
    /// in URLs, and `others`.
    pub fn secrets(&self, others: impl IntoIterator<Item = String>) -> Secrets {
        let mut secrets: Vec<_> = others.into_iter().collect();
        for (name, value) in &self.values {
            let value = value.trim();
            // A variable such as SSH_KEY_PATH only says where a secret is.
            let is_path = Path::new(value).is_absolute() && Path::new(value).exists();
            if names_a_secret(name) && !is_path {
                secrets.push(value.to_owned());
            }
            if let Ok(url) = url::Url::parse(value)
                && let Some(password) = url.password()
            {
                let decoded = percent_encoding::percent_decode_str(password).decode_utf8_lossy();
                secrets.push(decoded.into_owned());
                secrets.push(password.to_owned());
            }
        }
        Secrets::new(secrets)
    }

    /// Adds the variables of a `.env` file. A variable that is already set keeps its value.
    pub fn add_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        for (name, value) in read_file(path)? {
            let is_set = self.get(&name).is_some();
            if !(is_set && BASIC.contains(&name.as_str())) {
                self.in_file.insert(name.clone());
            }
            if !is_set {
                self.values.insert(name, value);
            }
        }
        Ok(())
    }
}

/// Whether a variable's value must be masked. Masking an ordinary value would remove it from every
/// answer, so a name that looks like a secret only by chance does not count.
fn names_a_secret(name: &str) -> bool {
    let mut rest = name.to_uppercase();
    for word in HARMLESS_WORDS {
        rest = rest.replace(word, "");
    }
    is_named_like_secret(&rest)
}

/// Parses a `.env` file, and takes each value literally. The dotenv crates do not fit, because they
/// refuse the unquoted spaces and expand the `$` that the files of Hermes users contain.
fn read_file(path: &Path) -> Result<BTreeMap<String, String>, ConfigError> {
    let text = text_file::read(path)?.unwrap_or_default();
    let mut variables = BTreeMap::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let error = |message: &str| ConfigError {
            place: format!("{}:{number}", path.display()),
            message: message.to_owned(),
        };
        let Some((name, value)) = assignment(line) else {
            return Err(error("write one NAME=value on each line"));
        };
        let Some(value) = unquoted(value) else {
            return Err(error(&format!(
                "`{name}`: put straight quotes at both ends of the value, or none"
            )));
        };
        variables.insert(name.to_owned(), value.to_owned());
    }
    Ok(variables)
}

/// Splits a line of `.env` into its name and all that follows the `=`.
pub fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix("export ").unwrap_or(line);
    let (name, value) = line.split_once('=')?;
    let name = name.trim();
    let is_valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_valid.then_some((name, value))
}

/// Removes a value's quotes, and any comment after it. Returns `None` if it is badly quoted.
fn unquoted(value: &str) -> Option<&str> {
    let mut chars = value.trim().chars();
    match chars.next() {
        Some(quote @ ('"' | '\'')) => {
            let (inside, rest) = chars.as_str().split_once(quote)?;
            (rest.is_empty() || rest.trim_start().starts_with('#')).then_some(inside)
        }
        Some('“' | '‘') => None,
        _ => Some(without_comment(value).trim()),
    }
}

fn without_comment(mut value: &str) -> &str {
    for marker in [" #", "\t#"] {
        if let Some((before, _)) = value.split_once(marker) {
            value = before;
        }
    }
    value
}
