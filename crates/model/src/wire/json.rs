//! Reading and building JSON whose shape a server chooses. None of it panics on another shape.

use lanegate_util::json_size;
use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Map, Value};

use super::MAX_TOOL_CALLS;
use crate::conversation::Call;

/// What any value costs, so that an endless run of empty ones counts too.
const VALUE_BYTES: usize = 16;
pub(crate) const MAX_VALUES: usize = 200_000;
/// Mistral takes only ids of nine letters and digits.
const CALL_ID_CHARS: usize = 9;

/// Whether JSON may have so many values that reading it would fill the memory. A small value takes
/// a hundred times its text. Signs inside strings count too, and no model writes that many.
pub(crate) fn is_too_dense(json: &str) -> bool {
    json.len() > MAX_VALUES && json.matches(['{', '[', ',']).count() > MAX_VALUES
}

/// Reads a call's arguments from their text, unless that is not JSON or is [too dense](is_too_dense).
pub(super) fn parse_arguments(json: &str) -> Option<Value> {
    if is_too_dense(json) {
        return None;
    }
    serde_json::from_str(json).ok()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Reads a token count. It is capped so that sums cannot overflow; no real count is near the cap.
pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Takes out what is at a path such as `/choices/0/delta`. This runs for each event of a stream, and
/// `Value::pointer_mut` would allocate for each segment.
pub(super) fn take(mut value: &mut Value, path: &str) -> Value {
    for segment in path.split('/').skip(1) {
        let inner = match segment.parse::<usize>() {
            Ok(index) => value.get_mut(index),
            Err(_) => value.get_mut(segment),
        };
        let Some(inner) = inner else {
            return Value::Null;
        };
        value = inner;
    }
    value.take()
}

pub(super) fn into_object(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

/// Adds a value that may be large, such as a conversation. `json!` would copy all of it.
pub(super) fn with(object: Value, name: &str, value: impl Into<Value>) -> Value {
    let mut fields = into_object(object);
    fields.insert(name.to_owned(), value.into());
    fields.into()
}

pub(super) fn into_objects(value: Value) -> Vec<Map<String, Value>> {
    match value {
        Value::Array(items) => items
            .into_iter()
            .filter(Value::is_object)
            .map(into_object)
            .collect(),
        _ => Vec::new(),
    }
}

pub(super) fn field<'a>(object: &'a Map<String, Value>, name: &str) -> &'a Value {
    object.get(name).unwrap_or(&Value::Null)
}

/// Adds to the text under `name`.
pub(super) fn append(object: &mut Map<String, Value>, name: &str, more: &str) {
    match object.get_mut(name) {
        Some(Value::String(text)) => text.push_str(more),
        _ => {
            object.insert(name.to_owned(), more.into());
        }
    }
}

/// Streams repeat a field as null or `""` when they have nothing new for it.
pub(super) fn has_value(value: &Value) -> bool {
    !value.is_null() && value != ""
}

/// Copies the fields that [have a value](has_value).
pub(super) fn update(object: &mut Map<String, Value>, newer: Map<String, Value>) {
    object.extend(newer.into_iter().filter(|(_, value)| has_value(value)));
}

/// Merges `extra` into `object`, at every depth.
pub(super) fn overlay(object: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (object.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(extra)) => overlay(inner, extra),
            _ => {
                object.insert(name.clone(), value.clone());
            }
        }
    }
}

/// About how many bytes a value holds.
pub(crate) fn size_of(value: &Value) -> usize {
    json_size(value, VALUE_BYTES)
}

pub(super) fn size_of_object(fields: &Map<String, Value>) -> usize {
    let content: usize = fields
        .iter()
        .map(|(name, value)| name.len() + size_of(value))
        .sum();
    VALUE_BYTES + content
}

/// Adds a call to those of one message, and gives it an id of its own if the server has not.
///
/// Arguments come as JSON or as JSON in a string. Text that is not JSON is kept, and the model is
/// told of its mistake.
pub(super) fn push_call(calls: &mut Vec<Call>, id: &Value, name: &Value, args: &Value) -> Call {
    let given_id = text(id);
    let is_taken = calls
        .iter()
        .take(MAX_TOOL_CALLS)
        .any(|call| call.id == given_id);
    let id = if given_id.is_empty() || is_taken {
        Alphanumeric.sample_string(&mut rand::rng(), CALL_ID_CHARS)
    } else {
        given_id.to_owned()
    };
    let args = match args {
        Value::String(json) if json.trim().is_empty() => Value::Null,
        Value::String(json) => parse_arguments(json).unwrap_or_else(|| args.clone()),
        other => other.clone(),
    };
    let args = if args.is_null() {
        Value::Object(Map::new())
    } else {
        args
    };
    let call = Call {
        id,
        name: text(name).to_owned(),
        args,
    };
    calls.push(call.clone());
    call
}
