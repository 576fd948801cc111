//! Keeps JSON of many small values from filling the memory. Once it is parsed, such a value takes
//! up to a hundred times its text, so a limit on bytes is not enough.

use serde_json::Value;

/// How many values one JSON message from another program may have.
pub const MAX_JSON_VALUES: usize = 500_000;

/// Whether a text has over [`MAX_JSON_VALUES`] commas and opening brackets outside its strings.
pub fn has_too_many_values(json: &[u8]) -> bool {
    if json.len() <= MAX_JSON_VALUES {
        return false;
    }
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => {
                bytes.next();
            }
            b'{' | b'[' | b',' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count > MAX_JSON_VALUES
}

/// The bytes of a value's strings and keys, plus `per_value` for itself and each value inside it.
pub fn json_size(value: &Value, per_value: usize) -> usize {
    let size = |value| json_size(value, per_value);
    let inner = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| key.len() + size(value))
            .sum(),
        _ => 0,
    };
    per_value + inner
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_refused(value: &Value) -> bool {
        has_too_many_values(value.to_string().as_bytes())
    }

    #[test]
    fn the_limit_is_exact() {
        assert!(!is_refused(&json!(vec![0; MAX_JSON_VALUES])));
        assert!(is_refused(&json!(vec![0; MAX_JSON_VALUES + 1])));
    }

    #[test]
    fn only_signs_outside_strings_count() {
        let table = r#"a,"b",["#.repeat(MAX_JSON_VALUES);
        assert!(!is_refused(&json!({ "text": table })));
        for text in ["\"", "\\"] {
            assert!(is_refused(&json!([text, vec![0; MAX_JSON_VALUES]])));
        }
    }
}
