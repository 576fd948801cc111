//! An external agent's tool calls, under the names that hooks already match.
//!
//! Throughout, `known` is the sum of all that the agent's updates have said about one call.

use lanegate_core::ToolCall;
use serde_json::{Value, json};

/// Translates the agent's call into the nearest call of a built-in tool.
pub(super) fn call(known: &Value) -> ToolCall {
    let name = tool_name(known);
    let mut call = ToolCall::default();
    call.id = known["toolCallId"].as_str().unwrap_or_default().to_owned();
    call.name = name.to_owned();
    call.args = arguments(known, name);
    call
}

fn tool_name(known: &Value) -> &str {
    match known["kind"].as_str().unwrap_or("other") {
        "execute" => "terminal",
        "read" => "read_file",
        "edit" if known["rawInput"]["content"].is_string() => "write_file",
        "edit" | "delete" | "move" => "patch",
        kind => known["name"]
            .as_str()
            .or(known["title"].as_str())
            .unwrap_or(kind),
    }
}

/// The agent's own arguments, together with those that the built-in tool `name` would have.
fn arguments(known: &Value, name: &str) -> Value {
    let mut args = match &known["rawInput"] {
        input @ Value::Object(_) => input.clone(),
        _ => json!({}),
    };
    if name == "terminal" && !args["command"].is_string() {
        args["command"] = match args["command"].as_array() {
            Some(words) => {
                let words: Vec<_> = words.iter().filter_map(Value::as_str).collect();
                words.join(" ").into()
            }
            None => known["title"].clone(),
        };
    }
    let paths = [
        &args["path"],
        &args["file_path"],
        &args["filePath"],
        &known["locations"][0]["path"],
        &known["content"][0]["path"],
    ];
    let path = paths.into_iter().find(|path| path.is_string()).cloned();
    if let Some(path) = path {
        args["path"] = path;
    }
    let content = list(&known["content"]);
    if known["rawInput"].is_null()
        && let Some(diff) = content.iter().find(|part| part["path"] == args["path"])
        && diff["newText"].is_string()
    {
        args["old_string"] = diff["oldText"].clone();
        args["new_string"] = diff["newText"].clone();
    }
    if let Some(kind @ ("delete" | "move")) = known["kind"].as_str() {
        args["action"] = kind.into();
    }
    if args == json!({}) {
        args["title"] = known["title"].clone();
    }
    args
}

/// The call, and one more for each further file that it names, so that each file is guarded and
/// approved.
pub(super) fn calls(known: &Value) -> Vec<ToolCall> {
    let mut calls = vec![call(known)];
    if known["kind"] == "execute" {
        return calls;
    }
    let places = list(&known["locations"])
        .iter()
        .chain(list(&known["content"]));
    for path in places.filter_map(|place| place["path"].as_str()) {
        if !calls.iter().any(|call| call.arg("path") == Some(path)) {
            let mut for_path = known.clone();
            for_path["rawInput"] = Value::Null;
            for_path["locations"] = json!([{ "path": path }]);
            calls.push(call(&for_path));
        }
    }
    calls
}

/// The text of a finished call's result, or its raw output if it has no text.
pub(super) fn output(known: &Value) -> String {
    let texts: Vec<_> = list(&known["content"])
        .iter()
        .filter_map(|part| part["content"]["text"].as_str())
        .collect();
    let text = texts.join("\n");
    if text.is_empty() {
        known["rawOutput"].to_string()
    } else {
        text
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
