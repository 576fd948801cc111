//! An external agent's tool calls, under the names that hooks already match.

use lanegate_core::ToolCall;
use lanegate_util::made;
use serde_json::{Value, json};

/// `known` is all that the agent's updates have said of the call.
pub(super) fn call(known: &Value) -> ToolCall {
    let (mut args, title) = (
        Some(known["rawInput"].clone())
            .filter(Value::is_object)
            .unwrap_or_else(|| json!({})),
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
    let diff = known["content"]
        .as_array()
        .and_then(|parts| parts.iter().find(|part| part["path"] == args["path"]));
    if let Some(diff) =
        diff.filter(|diff| diff["newText"].is_string() && known["rawInput"].is_null())
    {
        (args["old_string"], args["new_string"]) =
            (diff["oldText"].clone(), diff["newText"].clone());
    }
    if let Some(kind @ ("delete" | "move")) = known["kind"].as_str() {
        args["action"] = kind.into();
    }
    if args == json!({}) {
        args["title"] = title.clone();
    }
    let id = known["toolCallId"].as_str().unwrap_or_default();
    made(|it: &mut ToolCall| (it.id, it.name, it.args) = (id.to_owned(), name.to_owned(), args))
}

/// The call, and one more for each further file that it names, so that each is guarded and approved.
pub(super) fn calls(known: &Value) -> Vec<ToolCall> {
    let mut calls = vec![call(known)];
    let places = ["locations", "content"]
        .iter()
        .flat_map(|key| known[key].as_array())
        .flatten();
    for path in places
        .filter_map(|place| place["path"].as_str())
        .filter(|_| known["kind"] != "execute")
    {
        if !calls.iter().any(|call| call.arg("path") == Some(path)) {
            let mut about = known.clone();
            (about["rawInput"], about["locations"]) = (Value::Null, json!([{ "path": path }]));
            calls.push(call(&about));
        }
    }
    calls
}

pub(super) fn output(known: &Value) -> String {
    let texts = known["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|part| part["content"]["text"].as_str());
    Some(Vec::from_iter(texts).join("\n"))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| known["rawOutput"].to_string())
}
