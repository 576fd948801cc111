//! The fields in which each API takes a temperature, and a schema for the answer.

use serde_json::{Map, Value, json};

use super::json::overlay;
use crate::{Api, Wishes};

pub(super) fn add_to(body: &mut Map<String, Value>, api: Api, wishes: &Wishes) {
    let temperature = wishes.temperature.map(|value| temperature(api, value));
    let schema = wishes.schema.as_ref().map(|value| schema(api, value));
    for fields in temperature
        .iter()
        .chain(&schema)
        .filter_map(Value::as_object)
    {
        overlay(body, fields);
    }
}

fn temperature(api: Api, value: f64) -> Value {
    match api {
        Api::ChatCompletions | Api::Responses | Api::Anthropic => json!({ "temperature": value }),
        Api::Gemini => json!({ "generationConfig": { "temperature": value } }),
        Api::Ollama => json!({ "options": { "temperature": value } }),
    }
}

/// OpenAI's strict mode is off, because it refuses most schemas.
fn schema(api: Api, schema: &Value) -> Value {
    match api {
        Api::ChatCompletions => json!({ "response_format": {
            "type": "json_schema",
            "json_schema": { "name": "answer", "schema": schema, "strict": false },
        } }),
        Api::Responses => json!({ "text": {
            "format": { "type": "json_schema", "name": "answer", "schema": schema, "strict": false },
        } }),
        Api::Anthropic => json!({ "output_config": {
            "format": { "type": "json_schema", "schema": schema },
        } }),
        Api::Gemini => json!({ "generationConfig": {
            "responseMimeType": "application/json",
            "responseJsonSchema": schema,
        } }),
        Api::Ollama => json!({ "format": schema }),
    }
}
