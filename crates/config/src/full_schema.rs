//! The JSON Schema that `lanegate schema` prints: the gateway's own tables, and each connector's.

use lanegate_adapter::connector::{Descriptor, Key, Kind};
use serde_json::{Map, Value, json};

use crate::platforms::{Platforms, read_text};

/// A test makes this file from the types in [`schema`](crate::schema), so that no release build has
/// to compile schemars.
pub(crate) const BASE: &str = include_str!("../base.schema.json");

/// The schema of `config.toml` for a program with these platforms.
pub fn json_schema(platforms: &Platforms) -> Value {
    let mut schema: Value = serde_json::from_str(BASE).unwrap_or_default();
    for descriptor in &platforms.descriptors {
        let name = format!("Platform-{}", descriptor.name);
        let table = table(descriptor, &name, &schema["definitions"]["Platform"]);
        schema["definitions"][&name] = table;
        schema["properties"][descriptor.name] = json!({
            "description": format!("A bot on {}.", descriptor.title),
            "allOf": [reference(&name)],
        });
    }
    schema
}

/// The connector's own keys, and then the keys of `policy`.
fn table(descriptor: &Descriptor, own_name: &str, policy: &Value) -> Value {
    let mut properties = Map::new();
    for key in &descriptor.keys {
        properties.insert(key.name.to_owned(), property(key));
    }
    if let Some(policy_keys) = policy["properties"].as_object() {
        properties.extend(policy_keys.clone());
    }
    let mut table = policy.clone();
    table["properties"] = properties.into();
    table["properties"]["accounts"]["additionalProperties"] = reference(own_name);
    table
}

fn property(key: &Key) -> Value {
    let mut property = json!({});
    if let Some(help) = key.help {
        property["description"] = help.into();
    }
    if let Some(default) = &key.default {
        property["default"] = match key.kind {
            Kind::Flag | Kind::Number | Kind::List => read_text(key, default).unwrap_or_default(),
            _ => default.as_str().into(),
        };
    }
    let form = match key.kind {
        Kind::Text | Kind::Secret | Kind::WebhookSecret | Kind::Password => reference("Text"),
        Kind::Url => reference("WebUrl"),
        Kind::Flag => reference("Flag"),
        Kind::Duration => reference("Span"),
        Kind::List => reference("List"),
        Kind::Number => json!({ "type": ["integer", "string"], "pattern": r"^-?[0-9]+$|\$\{" }),
    };
    property["allOf"] = json!([form]);
    property
}

fn reference(definition: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{definition}") })
}
