//! Reads the loosely typed values in other tools' YAML and JSON files.

use std::path::Path;

use lanegate_hooks::text_file;
use serde_json::Value;

/// Reads a JSON file, which is null if it is missing. An error is worded to follow the file's path.
pub(crate) fn read_json(path: &Path) -> Result<Value, String> {
    match text_file::read(path)? {
        Some(text) => serde_json::from_str(&text).map_err(|error| format!("is not JSON: {error}")),
        None => Ok(Value::Null),
    }
}

/// The fields of a table. Any other value has none.
pub(crate) fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Whether a value is or contains anything other than nulls and blank strings.
pub(crate) fn has_content(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_content),
        Value::Array(items) => items.iter().any(has_content),
        plain => scalar(plain).is_some(),
    }
}

/// A string, a number or a boolean as trimmed text. A blank string counts as no value.
pub(crate) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Reads a list, one string with commas, or a list that `hermes config set` has saved as a string.
pub(crate) fn words(value: &Value) -> Vec<String> {
    let items = match value {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    let is_wrapping = |c: char| c.is_whitespace() || matches!(c, '[' | ']' | '"' | '\'');
    let mut words = Vec::new();
    for text in items.iter().filter_map(scalar) {
        for word in text.split(',') {
            let word = word.trim_matches(is_wrapping);
            if !word.is_empty() {
                words.push(word.to_owned());
            }
        }
    }
    words
}

/// Reads a switch as Hermes does. Any word that does not mean "on" turns it off.
pub(crate) fn flag(value: &Value) -> Option<bool> {
    let word = scalar(value)?.to_lowercase();
    Some(matches!(word.as_str(), "true" | "1" | "yes" | "on"))
}
