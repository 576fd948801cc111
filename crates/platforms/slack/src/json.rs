//! Reads payloads field by field, so that one unexpected field cannot make a message unreadable.

use serde_json::Value;

/// A string that is not blank. Slack often sends an empty string for a field without a value.
pub(crate) fn filled(field: &Value) -> Option<&str> {
    field.as_str().filter(|text| !text.trim().is_empty())
}
