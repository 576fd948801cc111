//! Gives a call's arguments the types that its tool's schema names. Models often write `"42"` for
//! `42`, a list as a string of JSON, or one item for a list.

use serde_json::Value;

/// Changes what can be changed without loss, and leaves the rest for the tool to refuse.
pub(crate) fn coerce(value: &mut Value, schema: &Value) {
    let types = types_of(schema);
    if !types.iter().any(|name| has_type(value, name))
        && let Some(converted) = types.iter().find_map(|name| convert(value, name))
    {
        *value = converted;
    }
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                coerce(field, &schema["properties"][name]);
            }
        }
        Value::Array(items) => {
            for item in items {
                coerce(item, &schema["items"]);
            }
        }
        _ => {}
    }
}

fn types_of(schema: &Value) -> Vec<&str> {
    match &schema["type"] {
        Value::String(name) => vec![name],
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    }
}

fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => false,
    }
}

fn convert(value: &Value, name: &str) -> Option<Value> {
    if let Some(text) = value.as_str() {
        let json = match name {
            "boolean" => text.to_lowercase(),
            _ => text.to_owned(),
        };
        if let Ok(parsed) = serde_json::from_str(&json)
            && has_type(&parsed, name)
        {
            return Some(parsed);
        }
    }
    (name == "array" && !value.is_null()).then(|| Value::Array(vec![value.clone()]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_get_their_schemas_types_unless_that_would_lose_something() {
        let numbers = json!({ "type": "array", "items": { "type": "integer" } });
        let cases = [
            (json!({ "type": "integer" }), json!(" 42"), json!(42)),
            (json!({ "type": "integer" }), json!("4.5"), json!("4.5")),
            (json!({ "type": "number" }), json!("4.5"), json!(4.5)),
            (json!({ "type": "boolean" }), json!("False"), json!(false)),
            (
                json!({ "type": ["integer", "string"] }),
                json!("007"),
                json!("007"),
            ),
            (
                json!({ "type": ["integer", "null"] }),
                json!("null"),
                json!(null),
            ),
            (
                json!({ "type": "object" }),
                json!(r#"{"a": 1}"#),
                json!({ "a": 1 }),
            ),
            (numbers.clone(), json!(r#"["1", 2]"#), json!([1, 2])),
            (numbers.clone(), json!("3"), json!([3])),
            (numbers, json!(null), json!(null)),
            (json!({}), json!("1"), json!("1")),
        ];
        for (schema, given, expected) in cases {
            let mut args = json!({ "x": given });
            coerce(
                &mut args,
                &json!({ "type": "object", "properties": { "x": schema } }),
            );
            assert_eq!(args["x"], expected, "{schema}");
        }
    }
}
