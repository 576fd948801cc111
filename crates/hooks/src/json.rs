//! Building the JSON that hooks are given.

use serde_json::Value;

/// `base`, with the keys of `more` laid over it.
pub fn with(mut base: Value, more: Value) -> Value {
    if let (Some(base), Value::Object(more)) = (base.as_object_mut(), more) {
        base.extend(more);
    }
    base
}
