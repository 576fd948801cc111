//! The config's text, kept so that an error can name its file, line and key.

use std::ops::Range;
use std::path::PathBuf;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::variables::Variable;

const MAX_SHOWN_KEY: usize = 200;

/// A problem in the config, with the place where it is.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct ConfigError {
    /// A file and a line, or the name of a variable.
    pub(crate) place: String,
    pub message: String,
}

/// The text of a config, and where it comes from.
pub(crate) struct Document {
    /// `None` if the text was made from variables.
    path: Option<PathBuf>,
    text: String,
    /// The variables that the text was made from, if it is not a file.
    variables: Vec<Variable>,
}

/// A mistake, with the part of the text that it is in.
pub(crate) struct Mistake {
    pub(crate) span: Range<usize>,
    pub(crate) message: String,
}

impl Mistake {
    pub(crate) fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self {
            span,
            message: message.into(),
        }
    }
}

/// A key, with where it and its value are written.
struct KeyPosition {
    key: String,
    key_span: Range<usize>,
    value_span: Range<usize>,
}

impl Document {
    pub(crate) fn file(path: PathBuf, text: String) -> Self {
        Self {
            path: Some(path),
            text,
            variables: Vec::new(),
        }
    }

    /// Makes a config that sets the key of each variable that is in use.
    pub(crate) fn from_variables(mut variables: Vec<Variable>) -> Self {
        variables.retain(|variable| variable.is_in_use);
        let mut text = String::new();
        for Variable { name, key, .. } in &variables {
            text += &format!("{key} = \"${{{name}}}\"\n");
        }
        Self {
            path: None,
            text,
            variables,
        }
    }

    /// Whether this file leaves out a variable that would count without it.
    pub(crate) fn ignores(&self, variable: &str) -> bool {
        self.path.is_some() && !self.text.contains(variable)
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_written(&self) -> bool {
        self.path.is_some() && !self.text.trim().is_empty()
    }

    pub(crate) fn origin(&self) -> String {
        match &self.path {
            Some(path) => path.display().to_string(),
            None => "the environment".to_owned(),
        }
    }

    /// Describes a TOML syntax error. It never quotes the line, which may contain a secret.
    pub(crate) fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        let offset = error.span().unwrap_or_default().start;
        let line = self.line_at(offset);
        let message = format!("{}{}", error.message(), syntax_hint(&line, error.message()));
        self.error(Some(offset), plain_key(&line).unwrap_or_default(), &message)
    }

    /// Makes an error about whatever is written at `span`.
    pub(crate) fn error_in(&self, span: Range<usize>, message: &str) -> ConfigError {
        let position = self.innermost_key(|position| {
            position.key_span.contains(&span.start) || position.value_span.contains(&span.start)
        });
        let key = position.map(|position| position.key).unwrap_or_default();
        self.error(Some(span.start), &key, message)
    }

    /// Makes an error about a dotted key. It points to that key, or to the nearest table above it.
    pub(crate) fn error_at(&self, key: &str, message: &str) -> ConfigError {
        let wanted = format!("{key}.");
        let position =
            self.innermost_key(|position| wanted.starts_with(&format!("{}.", position.key)));
        let offset = position.map(|position| position.key_span.start);
        self.error(offset, key, message)
    }

    fn error(&self, offset: Option<usize>, key: &str, message: &str) -> ConfigError {
        let place = self.place(offset, key);
        // Without a file, the user has written a variable and no key.
        let message = if key.is_empty() || self.path.is_none() {
            message.to_owned()
        } else {
            format!("`{key}`: {message}")
        };
        ConfigError { place, message }
    }

    fn place(&self, offset: Option<usize>, key: &str) -> String {
        if let Some(path) = &self.path
            && let Some(offset) = offset
        {
            return format!("{}:{}", path.display(), self.line_number(offset));
        }
        match self.variables.iter().find(|variable| variable.key == key) {
            Some(variable) => variable.name.clone(),
            None => self.origin(),
        }
    }

    fn line_number(&self, offset: usize) -> usize {
        let before = self.text.bytes().take(offset);
        1 + before.filter(|&byte| byte == b'\n').count()
    }

    fn line_at(&self, offset: usize) -> String {
        let (before, after) = self.text.split_at_checked(offset).unwrap_or_default();
        let start = before.rsplit('\n').next().unwrap_or_default();
        let end = after.lines().next().unwrap_or_default();
        format!("{start}{end}")
    }

    fn innermost_key(&self, matches: impl Fn(&KeyPosition) -> bool) -> Option<KeyPosition> {
        let tree = DeTable::parse(&self.text).ok()?;
        let mut positions = Vec::new();
        for (key, value) in tree.get_ref() {
            collect_positions(key.get_ref(), key.span(), value, &mut positions);
        }
        positions.into_iter().rfind(matches)
    }
}

/// Advice on the usual causes of a syntax error, as an ending for the parser's `message`.
fn syntax_hint(line: &str, message: &str) -> &'static str {
    let has_bare_value = line
        .split_once('=')
        .is_some_and(|(_, value)| !value.trim_start().starts_with(['"', '\'', '[', '{']));
    if line.contains(['“', '”', '‘', '’']) {
        ". Use straight quotes"
    } else if line.contains('\u{a0}') {
        ". Replace its no-break spaces with plain ones"
    } else if message.contains("escape") || message.contains("unicode") {
        ". Put text with backslashes in 'single quotes'"
    } else if has_bare_value {
        ". Text goes in quotes"
    } else {
        ""
    }
}

/// The key that a line sets, if it is short and plain enough to show.
fn plain_key(line: &str) -> Option<&str> {
    let (key, _) = line.split_once('=')?;
    let key = key.trim();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    (key.len() <= MAX_SHOWN_KEY && key.chars().all(is_allowed)).then_some(key)
}

/// Adds the position of `key`, and then those of all the keys below it. The tables in an array are
/// numbered from 1, as in `routes.1.profile`.
fn collect_positions(
    key: &str,
    key_span: Range<usize>,
    value: &Spanned<DeValue>,
    positions: &mut Vec<KeyPosition>,
) {
    positions.push(KeyPosition {
        key: key.to_owned(),
        key_span,
        value_span: value.span(),
    });
    match value.get_ref() {
        DeValue::Table(table) => {
            for (name, value) in table {
                let key = format!("{key}.{}", name.get_ref());
                collect_positions(&key, name.span(), value, positions);
            }
        }
        DeValue::Array(items) => {
            for (number, item) in (1..).zip(items.iter()) {
                if item.get_ref().is_table() {
                    collect_positions(&format!("{key}.{number}"), item.span(), item, positions);
                }
            }
        }
        _ => {}
    }
}
