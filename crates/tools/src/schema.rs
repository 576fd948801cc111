//! Rewrites a tool's JSON Schema into the part of the standard that every provider takes.
//!
//! The result may allow more than the original. That is safe, because the tool still checks its own
//! arguments.

use serde_json::{Map, Value, json};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// The most branches to follow. Real schemas have fewer, and the limit ends a cycle of references.
const MAX_VISITS: u32 = 200;

/// Providers want a plain object with `properties` at the top, and `items` on every array.
pub(crate) fn portable(schema: &Value) -> Value {
    let mut top = schema.as_object().cloned().unwrap_or_default();
    let Flat {
        properties,
        required,
    } = flatten(schema, schema, &mut 0);
    let dropped = [
        "$schema", "$ref", "required", "enum", "const", "not", "if", "then", "else",
    ];
    top.retain(|key, _| !COMBINATORS.contains(&key.as_str()) && !dropped.contains(&key.as_str()));
    top.insert("type".to_owned(), "object".into());
    top.insert("properties".to_owned(), properties.into());
    if !required.is_empty() {
        top.insert("required".to_owned(), required.into());
    }
    let mut top = Value::Object(top);
    repair(&mut top);
    top
}

#[derive(Default)]
struct Flat {
    properties: Map<String, Value>,
    required: Vec<String>,
}

/// The properties of a schema and of all its branches. One is required only if every alternative
/// requires it.
fn flatten(schema: &Value, root: &Value, visits: &mut u32) -> Flat {
    let mut flat = Flat::default();
    *visits += 1;
    if *visits > MAX_VISITS {
        return flat;
    }
    if let Some(properties) = schema["properties"].as_object() {
        flat.add_properties(properties.clone());
    }
    flat.add_required(
        list(&schema["required"])
            .iter()
            .filter_map(Value::as_str)
            .map(str::to_owned),
    );

    let referred = schema["$ref"]
        .as_str()
        .and_then(|pointer| root.pointer(pointer.strip_prefix('#')?));
    for part in referred.into_iter().chain(list(&schema["allOf"])) {
        let part = flatten(part, root, visits);
        flat.add_properties(part.properties);
        flat.add_required(part.required);
    }
    for combinator in ["anyOf", "oneOf"] {
        let mut in_every_branch: Option<Vec<String>> = None;
        for branch in list(&schema[combinator]) {
            let branch = flatten(branch, root, visits);
            flat.add_properties(branch.properties);
            let common = in_every_branch.get_or_insert_with(|| branch.required.clone());
            common.retain(|name| branch.required.contains(name));
        }
        flat.add_required(in_every_branch.unwrap_or_default());
    }
    flat
}

impl Flat {
    /// Where branches differ on a property, as they do on the one that tells them apart, it may be
    /// either.
    fn add_properties(&mut self, properties: Map<String, Value>) {
        for (name, schema) in properties {
            let known = self
                .properties
                .entry(name)
                .or_insert_with(|| schema.clone());
            if *known == schema {
                continue;
            }
            let has_one_field = known.as_object().is_some_and(|fields| fields.len() == 1);
            match known.get_mut("anyOf") {
                Some(Value::Array(alternatives)) if has_one_field => {
                    if !alternatives.contains(&schema) {
                        alternatives.push(schema);
                    }
                }
                _ => *known = json!({ "anyOf": [known.take(), schema] }),
            }
        }
    }

    fn add_required(&mut self, names: impl IntoIterator<Item = String>) {
        for name in names {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
    }
}

/// Fixes what providers refuse, at any depth. The JSON parser limits that depth.
fn repair(schema: &mut Value) {
    // `true` is a valid schema, which Ollama cannot read.
    if !schema.is_object() {
        *schema = json!({});
    }
    let Value::Object(fields) = schema else {
        return;
    };
    let kind = fields.get("type").unwrap_or(&Value::Null);
    if kind == "array" || list(kind).contains(&"array".into()) {
        fields.entry("items").or_insert_with(|| json!({}));
    }
    // Draft 3 had `required: true` on a property, and drafts before 2020 had a list of `items`.
    fields.retain(|key, value| key != "required" || value.is_array());
    if let Some(items) = fields
        .get_mut("items")
        .filter(|items| !list(items).is_empty())
    {
        *items = json!({ "anyOf": items.take() });
    }
    for (key, value) in fields {
        let children: Vec<&mut Value> = match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().collect()
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(branches)) => {
                branches.iter_mut().collect()
            }
            ("items", child) | ("additionalProperties", child @ Value::Object(_)) => vec![child],
            _ => Vec::new(),
        };
        for child in children {
            repair(child);
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_schema_is_unchanged() {
        let schema = json!({
            "type": "object",
            "properties": {
                "required": { "type": "boolean" },
                "items": { "anyOf": [{ "type": "string" }] },
            },
            "required": ["items"],
            "additionalProperties": false,
        });
        assert_eq!(portable(&schema), schema);
    }

    #[test]
    fn a_union_becomes_one_object_that_allows_every_branch() {
        let by_id = json!({
            "properties": { "by": { "const": "id" }, "id": {} },
            "required": ["by", "id"],
        });
        let by_name = json!({
            "properties": { "by": { "const": "name" }, "name": {} },
            "required": ["by", "name"],
        });
        let schema =
            json!({ "oneOf": [{ "$ref": "#/$defs/id" }, by_name], "$defs": { "id": by_id } });
        let portable = portable(&schema);
        assert_eq!(portable["type"], "object");
        assert_eq!(portable["required"], json!(["by"]));
        assert_eq!(
            portable["properties"],
            json!({
                "by": { "anyOf": [{ "const": "id" }, { "const": "name" }] },
                "id": {},
                "name": {},
            })
        );
        assert!(portable.get("oneOf").is_none());
    }

    #[test]
    fn what_providers_refuse_is_repaired_at_any_depth() {
        let inner = json!({ "any": true, "list": { "type": ["array", "null"], "required": true } });
        let schema = json!({
            "properties": { "pair": { "type": "array", "items": [{ "properties": inner }] } },
        });
        let repaired = json!({ "any": {}, "list": { "type": ["array", "null"], "items": {} } });
        assert_eq!(
            portable(&schema)["properties"]["pair"]["items"],
            json!({ "anyOf": [{ "properties": repaired }] })
        );
    }

    #[test]
    fn nothing_and_a_cycle_become_an_empty_object() {
        for schema in [json!(null), json!({}), json!({ "$ref": "#" })] {
            assert_eq!(
                portable(&schema),
                json!({ "type": "object", "properties": {} })
            );
        }
    }
}
