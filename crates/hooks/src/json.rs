//! Building the JSON that hooks are given.

use serde_json::Value;

/// Adds the keys of `more` to `base`, replacing any that it has. If either is not an object, `base`
/// is returned unchanged.
pub fn with(mut base: Value, more: Value) -> Value {
    if let Value::Object(fields) = &mut base
        && let Value::Object(more) = more
    {
        fields.extend(more);
    }
    base
}
