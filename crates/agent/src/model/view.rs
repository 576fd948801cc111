//! A request as hooks see it.

use genai::chat::{ChatMessage, ChatRequest, ToolCall};
use serde_json::{Value, json};

use super::ModelSettings;

pub(super) fn body(settings: &ModelSettings, request: &ChatRequest) -> Value {
    let system = request.system.iter().map(|text| json!({ "role": "system", "content": text }));
    let tools = request.tools.iter().flatten().map(|tool| {
        json!({ "type": "function", "function": { "name": tool.name.to_string(), "description": tool.description, "parameters": tool.schema } })
    });
    let messages: Value = system.chain(request.messages.iter().flat_map(messages)).collect();
    json!({ "model": settings.model, "messages": messages, "tools": tools.collect::<Value>(), "max_tokens": settings.max_tokens })
}

fn messages(message: &ChatMessage) -> Vec<Value> {
    let results = message.content.tool_responses();
    if !results.is_empty() {
        return results
            .iter()
            .map(|it| json!({ "role": "tool", "tool_call_id": it.call_id, "content": it.content }))
            .collect();
    }
    let mut shown = json!({ "role": message.role.to_string().to_lowercase(), "content": message.content.texts().join("\n") });
    let function = |it: &ToolCall| json!({ "id": it.call_id, "type": "function", "function": { "name": it.fn_name, "arguments": it.fn_arguments.to_string() } });
    if message.content.contains_tool_call() {
        shown["tool_calls"] = message.content.tool_calls().into_iter().map(function).collect();
    }
    vec![shown]
}

pub(super) fn without_password(url: &str) -> String {
    let authority = url.split_once("://").and_then(|(scheme, rest)| {
        Some((scheme, rest.split_once('@').filter(|(user, _)| !user.contains('/'))?.1))
    });
    authority.map_or_else(|| url.to_owned(), |(scheme, rest)| format!("{scheme}://{rest}"))
}
