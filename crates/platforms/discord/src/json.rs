//! Helpers for reading Discord's JSON.
//!
//! Payloads are read field by field, and not into serenity's structs, so that one unexpected field
//! cannot make a whole message unreadable.

use std::str::FromStr;

use serde_json::Value;

/// Parses an id, which Discord writes as a string.
pub(crate) fn id<Id: FromStr>(value: &Value) -> Option<Id> {
    value.as_str()?.parse().ok()
}

/// A string that is not blank.
pub(crate) fn words(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}
