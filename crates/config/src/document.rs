//! The config's text, kept so that an error can name its file, line and key.

use std::ops::Range;
use std::path::PathBuf;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::variables::Variable;

const MAX_SHOWN_KEY: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct ConfigError {
    pub(crate) place: String,
    pub message: String,
}

pub(crate) struct Document {
    /// `None` for the text that stands for the environment.
    path: Option<PathBuf>,
    text: String,
    /// The variables that this text stands for, if it is not a file.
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
struct Written {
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
        self.path.as_ref().map_or_else(
            || "the environment".to_owned(),
            |path| path.display().to_string(),
        )
    }

    /// Never quotes the line, which may hold a secret.
    pub(crate) fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        let offset = error.span().unwrap_or_default().start;
        let (before, after) = self.text.split_at_checked(offset).unwrap_or_default();
        let line = format!(
            "{}{}",
            before.rsplit('\n').next().unwrap_or_default(),
            after.lines().next().unwrap_or_default()
        );
        let hint = if line.contains(['“', '”', '‘', '’']) {
            ". Use straight quotes"
        } else if line.contains('\u{a0}') {
            ". Replace its no-break spaces with plain ones"
        } else if error.message().contains("escape") || error.message().contains("unicode") {
            ". Put text with backslashes in 'single quotes'"
        } else if line
            .split_once('=')
            .is_some_and(|(_, value)| !value.trim_start().starts_with(['"', '\'', '[', '{']))
        {
            ". Text goes in quotes"
        } else {
            ""
        };
        let key = line.split_once('=').map(|(key, _)| key.trim());
        let is_plain = |key: &str| {
            key.chars()
                .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };
        let key = key.filter(|key| key.len() <= MAX_SHOWN_KEY && is_plain(key));
        self.error(
            Some(offset),
            key.unwrap_or_default(),
            &format!("{}{hint}", error.message()),
        )
    }

    pub(crate) fn error_in(&self, span: Range<usize>, message: &str) -> ConfigError {
        let covers = |it: &&Written| {
            it.key_span.contains(&span.start) || it.value_span.contains(&span.start)
        };
        // Keys come outermost first, and the innermost is the one to name.
        self.error(
            Some(span.start),
            self.keys().iter().rfind(covers).map_or("", |it| &it.key),
            message,
        )
    }

    pub(crate) fn error_at(&self, key: &str, message: &str) -> ConfigError {
        let is_at_or_above = |it: &&Written| format!("{key}.").starts_with(&format!("{}.", it.key));
        self.error(
            self.keys()
                .iter()
                .rfind(is_at_or_above)
                .map(|it| it.key_span.start),
            key,
            message,
        )
    }

    fn error(&self, offset: Option<usize>, key: &str, message: &str) -> ConfigError {
        let place = match (&self.path, offset) {
            (Some(path), Some(offset)) => {
                format!(
                    "{}:{}",
                    path.display(),
                    1 + self
                        .text
                        .bytes()
                        .take(offset)
                        .filter(|&byte| byte == b'\n')
                        .count()
                )
            }
            _ => match self.variables.iter().find(|variable| variable.key == key) {
                Some(variable) => variable.name.clone(),
                None => self.origin(),
            },
        };
        let is_named = key.is_empty() || self.path.is_none();
        ConfigError {
            place,
            message: if is_named {
                message.to_owned()
            } else {
                format!("`{key}`: {message}")
            },
        }
    }

    fn keys(&self) -> Vec<Written> {
        let mut keys = Vec::new();
        if let Ok(tree) = DeTable::parse(&self.text) {
            tree.get_ref().iter().for_each(|(key, value)| {
                list(key.get_ref().to_string(), key.span(), value, &mut keys)
            });
        }
        keys
    }
}

fn list(key: String, key_span: Range<usize>, value: &Spanned<DeValue>, keys: &mut Vec<Written>) {
    keys.push(Written {
        key: key.clone(),
        key_span,
        value_span: value.span(),
    });
    match value.get_ref() {
        DeValue::Table(table) => {
            table.iter().for_each(|(name, value)| {
                list(
                    format!("{key}.{}", name.get_ref()),
                    name.span(),
                    value,
                    keys,
                )
            });
        }
        DeValue::Array(items) => {
            for (number, item) in (1..)
                .zip(items.iter())
                .filter(|(_, item)| item.get_ref().is_table())
            {
                list(format!("{key}.{number}"), item.span(), item, keys);
            }
        }
        _ => {}
    }
}
