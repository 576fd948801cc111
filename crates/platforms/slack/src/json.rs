//! Reads payloads field by field, so that one unexpected field cannot make a message unreadable.

use serde_json::Value;

/// The items of an array. Any other value has none.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A string that is not blank. Slack often sends an empty string for a field without a value.
pub(crate) fn filled(field: &Value) -> Option<&str> {
    field.as_str().filter(|text| !text.trim().is_empty())
}
