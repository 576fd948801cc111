//! Makes `base.schema.json` from the config's types. This module is compiled only for tests.
//!
//! The binary adds its connectors' tables to that file, in `full_schema`.

use std::borrow::Cow;

use lanegate_pipeline::Notice;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};
use strum::VariantNames;

use super::schema::File;
use super::values::{
    Amount, Choice, Count, Flag, List, OneOrMore, Span, SpanOrOff, Text, WebUrl, Words,
};

/// A string with a variable in it can stand for any value.
const VARIABLE: &str = r"\$\{";

macro_rules! described {
    ($($value:ident: $schema:tt),* $(,)?) => {$(
        impl JsonSchema for $value {
            fn schema_name() -> Cow<'static, str> {
                stringify!($value).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

described! {
    Text: { "type": ["string", "integer", "boolean"] },
    List: { "type": ["array", "string", "integer"], "items": { "type": ["string", "integer"] } },
    Words: { "type": ["array", "string"], "items": { "type": ["string", "integer"] } },
    Flag: {
        "type": ["boolean", "string"],
        "pattern": format!("^(true|false|yes|no|on|off|1|0)$|{VARIABLE}"),
    },
    Count: {
        "type": ["integer", "string"],
        "minimum": 1,
        "pattern": format!("^[0-9]+$|{VARIABLE}"),
    },
    Amount: {
        "type": ["number", "string"],
        "minimum": 0,
        "pattern": format!("^[0-9.]+$|{VARIABLE}"),
    },
    Span: {
        "type": "string",
        "pattern": format!("^[0-9.]+ ?[A-Za-z]|{VARIABLE}"),
        "examples": ["30s", "5m", "2h"],
    },
    SpanOrOff: {
        "type": ["string", "boolean"],
        "pattern": format!("[A-Za-z]|{VARIABLE}"),
        "examples": ["off", "30m", "7d"],
    },
    WebUrl: { "type": "string", "pattern": format!("^https?://|{VARIABLE}") },
}

impl<T: VariantNames> JsonSchema for Choice<T> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>()
            .rsplit("::")
            .next()
            .unwrap()
            .into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let either_case = |letter: char| format!("[{letter}{}]", letter.to_ascii_uppercase());
        let words: Vec<String> = T::VARIANTS
            .iter()
            .map(|word| word.chars().map(either_case).collect())
            .collect();
        let pattern = format!("^({})$|{VARIABLE}", words.join("|"));
        json_schema!({
            "anyOf": [{ "enum": T::VARIANTS }, { "type": "string", "pattern": pattern }]
        })
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMore<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}s", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = json!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<T>()] });
        json_schema!({ "anyOf": [one, { "type": "array", "items": one }] })
    }
}

pub(crate) fn notice_texts(_: &mut SchemaGenerator) -> Schema {
    let mut texts = Map::new();
    for &name in Notice::VARIANTS {
        let default = name.parse::<Notice>().unwrap().default_text();
        texts.insert(
            name.to_owned(),
            json!({ "type": "string", "default": default }),
        );
    }
    json_schema!({ "type": "object", "properties": texts, "additionalProperties": false })
}

/// Removes null from an optional value, because TOML has none. What remains is wrapped in `allOf`,
/// because draft 7 ignores a description that is next to a bare reference.
fn without_nulls(schema: &mut Schema) {
    if let Some([only, null]) = schema
        .get("anyOf")
        .and_then(Value::as_array)
        .map(Vec::as_slice)
        && null["type"] == "null"
    {
        schema.insert("allOf".into(), json!([only]));
        schema.remove("anyOf");
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
}

#[test]
fn the_base_schema_is_that_of_the_types() {
    let settings = SchemaSettings::draft07()
        .with_transform(schemars::transform::RecursiveTransform(without_nulls));
    let mut schema = settings.into_generator().into_root_schema_for::<File>();
    schema.insert("title".into(), "Lanegate's config.toml".into());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/base.schema.json");
        let text = serde_json::to_string_pretty(&schema).unwrap();
        std::fs::write(path, text + "\n").unwrap();
        return;
    }
    let published: Value = serde_json::from_str(crate::full_schema::BASE).unwrap();
    assert!(
        published == *schema.as_value(),
        "run this test with UPDATE_SCHEMA=1, and commit the file"
    );
}
