//! An external agent's tool calls, under the names that hooks already match.

use lanegate_core::ToolCall;
use lanegate_core::internal::made;
use serde_json::{Value, json};

/// `known` is all that the agent's updates have said of the call.
pub(super) fn call(known: &Value) -> ToolCall {
    let (mut args, title) = (
        Some(known["rawInput"].clone()).filter(Value::is_object).unwrap_or_else(|| json!({})),
        &known["title"],
    );
    let name = match known["kind"].as_str().unwrap_or("other") {
        "execute" => "terminal",
        "read" => "read_file",
        "edit" if args["content"].is_string() => "write_file",
        "edit" | "delete" | "move" => "patch",
        kind => known["name"].as_str().or(title.as_str()).unwrap_or(kind),
    };
    if name == "terminal" && !args["command"].is_string() {
        let words = args["command"]
            .as_array()
            .map(|words| Vec::from_iter(words.iter().filter_map(Value::as_str)).join(" "));
        args["command"] = words.map_or_else(|| title.clone(), Value::from);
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
    if args == json!({}) {
        args["title"] = title.clone();
    }
    let id = known["toolCallId"].as_str().unwrap_or_default();
    made(|it: &mut ToolCall| (it.id, it.name, it.args) = (id.to_owned(), name.to_owned(), args))
}

pub(super) fn output(known: &Value) -> String {
    let texts =
        known["content"].as_array().into_iter().flatten().filter_map(|part| part["content"]["text"].as_str());
    Some(Vec::from_iter(texts).join("\n"))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| known["rawOutput"].to_string())
}
