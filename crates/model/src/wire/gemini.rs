//! Gemini's `generateContent`. It caches a repeated start of a request without being asked.

use lanegate_core::{Ending, ToolSpec};
use serde_json::{Map, Value, json};

use super::json::{
    append, count, field, into_object, into_objects, list, push_call, take, text, update, with,
};
use super::{Body, Completion, Partial, Request, Tokens, Wire, Written};
use crate::Api;
use crate::conversation::{Call, Native, Said};
use crate::failure::Failure;
use crate::media::{File, binaries};
use crate::messages::Message;

/// Gemini requires a signature on each call of the current turn, and takes this for a call that it
/// did not write.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) struct Gemini;

impl Wire for Gemini {
    fn path(&self, request: &Request) -> String {
        let model = request.settings.model.trim_start_matches("models/");
        let method = if request.is_streamed {
            "streamGenerateContent?alt=sse"
        } else {
            "generateContent"
        };
        format!("models/{model}:{method}")
    }

    fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)> {
        match api_key {
            Some(key) => vec![("x-goog-api-key", key.to_owned())],
            None => Vec::new(),
        }
    }

    fn body<'a>(
        &self,
        request: &Request<'a>,
        earlier: &'a [Message],
        current: &'a [Message],
    ) -> Body<'a> {
        let mut body = json!({});
        let system = &request.conversation.system;
        if !system.is_empty() {
            body["systemInstruction"] = json!({ "parts": [{ "text": system }] });
        }
        if let Some(declarations) = request.tools(write_tool) {
            body["tools"] = json!([{ "functionDeclarations": declarations }]);
        }
        if let Some(limit) = request.max_tokens() {
            body["generationConfig"] = json!({ "maxOutputTokens": limit });
        }
        Body {
            fields: into_object(body),
            list_name: "contents",
            messages: write_contents(request, earlier.iter().chain(current)),
        }
    }

    fn fold(&self, partial: &mut Partial, mut event: Value) {
        for part in into_objects(take(&mut event, "/candidates/0/content/parts")) {
            partial.new_text.push_str(words_of(&part));
            match partial.items.last_mut() {
                Some(last)
                    if is_unsigned_text(last)
                        && is_unsigned_text(&part)
                        && is_thought(last) == is_thought(&part) =>
                {
                    append(last, "text", text(field(&part, "text")));
                }
                _ => partial.items.push(part),
            }
        }
        let finish_reason = take(&mut event, "/candidates/0/finishReason");
        partial.has_stopped |=
            finish_reason.is_string() || event["promptFeedback"]["blockReason"].is_string();
        let mut fields = into_object(event);
        fields.remove("candidates");
        fields.insert("finishReason".to_owned(), finish_reason);
        update(&mut partial.fields, fields);
    }

    fn assemble(&self, partial: Partial) -> Value {
        let Partial {
            mut fields, items, ..
        } = partial;
        let candidate =
            json!({ "content": { "parts": items }, "finishReason": fields.remove("finishReason") });
        fields.insert("candidates".to_owned(), json!([candidate]));
        fields.into()
    }

    fn read(&self, mut answer: Value) -> Result<Completion, Failure> {
        if let Some(reason) = answer["promptFeedback"]["blockReason"].as_str() {
            return Err(Failure::blocked(reason));
        }
        if !answer["candidates"].is_array() && !answer["usageMetadata"].is_object() {
            return Err(Failure::malformed());
        }
        let ending = match text(&answer["candidates"][0]["finishReason"]) {
            "" | "STOP" | "FINISH_REASON_UNSPECIFIED" => Ending::Whole,
            reason
            @ ("MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL") => {
                return Err(Failure::garbled(reason));
            }
            "MAX_TOKENS" | "CONTINUATION" => Ending::Cut,
            "OTHER" | "TOO_MANY_TOOL_CALLS" | "MISSING_THOUGHT_SIGNATURE" => Ending::Stopped,
            // The rest name one filter or another, and there are more with each release.
            _ => Ending::Filtered,
        };
        let mut parts = into_objects(take(&mut answer, "/candidates/0/content/parts"));
        let words = parts.iter().map(words_of).collect();
        let mut calls = Vec::new();
        for part in &mut parts {
            if let Some(Value::Object(given)) = part.get_mut("functionCall") {
                let call = push_call(
                    &mut calls,
                    field(given, "id"),
                    field(given, "name"),
                    field(given, "args"),
                );
                given.insert("args".to_owned(), call.valid_args());
            }
        }
        // The API ends a stream with an empty text part, but does not take one.
        parts.retain(|part| !is_unsigned_text(part) || field(part, "text") != "");

        let usage = &answer["usageMetadata"];
        let reasoning = count(&usage["thoughtsTokenCount"]);
        Ok(Completion {
            said: Said {
                text: words,
                calls,
                author: String::new(),
                native: Some(Native::new(Api::Gemini, parts.into())),
            },
            ending,
            has_reasoning_field: false,
            model: answer["modelVersion"].as_str().map(str::to_owned),
            tokens: Tokens {
                input: count(&usage["promptTokenCount"]) + count(&usage["toolUsePromptTokenCount"]),
                output: count(&usage["candidatesTokenCount"]) + reasoning,
                cache_read: count(&usage["cachedContentTokenCount"]),
                cost: None,
                cache_write: 0,
                reasoning,
            },
        })
    }
}

fn write_contents<'a>(
    request: &Request,
    messages: impl Iterator<Item = &'a Message<'a>>,
) -> Vec<Written<'a>> {
    let mut contents = Vec::new();
    for message in messages {
        if let Some((role, text)) = message.as_text("model") {
            contents.push(Written::part(role, text));
            continue;
        }
        let (role, parts) = match message {
            Message::User { text, files } => ("user", user_parts(text, files)),
            Message::Assistant(said) => match request.native(said) {
                Some(parts) => ("model", list(parts).to_vec()),
                None => ("model", neutral_parts(said)),
            },
            Message::Results(results) => {
                let asked = list(&contents.last().map_or(&Value::Null, Written::json)["parts"]);
                let parts = results
                    .iter()
                    .map(|(call, result)| write_result(asked, call, result));
                ("user", parts.collect())
            }
        };
        contents.push(Written::Json(with(json!({ "role": role }), "parts", parts)));
    }
    contents
}

fn user_parts(text: &str, files: &[File]) -> Vec<Value> {
    let mut parts = vec![json!({ "text": text })];
    for file in binaries(files) {
        parts.push(json!({ "inlineData": { "mimeType": file.media_type, "data": &*file.base64 } }));
    }
    parts
}

fn is_thought(part: &Map<String, Value>) -> bool {
    field(part, "thought") == true
}

/// A part with a signature must go back as it came, so only these may be joined.
fn is_unsigned_text(part: &Map<String, Value>) -> bool {
    part.contains_key("text") && !part.contains_key("thoughtSignature")
}

fn words_of(part: &Map<String, Value>) -> &str {
    if is_thought(part) {
        ""
    } else {
        text(field(part, "text"))
    }
}

fn neutral_parts(said: &Said) -> Vec<Value> {
    let mut parts = Vec::new();
    if !said.text.is_empty() {
        parts.push(json!({ "text": said.text }));
    }
    for call in &said.calls {
        let function = json!({ "name": call.name, "args": call.valid_args() });
        parts.push(json!({ "functionCall": function, "thoughtSignature": NO_SIGNATURE }));
    }
    parts
}

/// A result has an id only if its call, among the parts in `asked`, had one.
fn write_result(asked: &[Value], call: &Call, result: &str) -> Value {
    let mut response = json!({ "name": call.name, "response": { "output": result } });
    if asked
        .iter()
        .any(|part| part["functionCall"]["id"] == call.id)
    {
        response["id"] = call.id.as_str().into();
    }
    json!({ "functionResponse": response })
}

fn write_tool(tool: &ToolSpec) -> Value {
    // `parameters` would take only a small part of JSON Schema.
    json!({
        "name": tool.name,
        "description": tool.description,
        "parametersJsonSchema": tool.parameters,
    })
}
