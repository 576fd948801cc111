//! OpenAI's Responses API.

use lanegate_core::{Ending, ToolSpec};
use serde_json::{Map, Value, json};

use super::json::{append, count, field, into_object, into_objects, list, push_call, take, text};
use super::{Body, Completion, Partial, Request, Tokens, Wire, Written};
use crate::Api;
use crate::MediaKind;
use crate::conversation::{Call, Native, Said};
use crate::failure::Failure;
use crate::media::{Binary, File, binaries};
use crate::messages::Message;

pub(super) struct Responses;

impl Wire for Responses {
    fn path(&self, _: &Request) -> String {
        "responses".to_owned()
    }

    fn body<'a>(
        &self,
        request: &Request<'a>,
        earlier: &'a [Message],
        current: &'a [Message],
    ) -> Body<'a> {
        let conversation = request.conversation;
        let mut input = Vec::new();
        for message in earlier.iter().chain(current) {
            match message.as_text("assistant") {
                Some((role, text)) => input.push(Written::text(role, text)),
                None => input.extend(write_items(request, message).into_iter().map(Written::Json)),
            }
        }
        let body = json!({
            "model": request.settings.model,
            "instructions": (!conversation.system.is_empty()).then_some(&conversation.system),
            "tools": request.tools(write_tool),
            "max_output_tokens": request.max_tokens(),
            // By default OpenAI would keep each conversation. Since it does not, we carry the
            // reasoning ourselves.
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": conversation.cache_key,
            "stream": request.is_streamed,
        });
        Body {
            fields: into_object(body),
            list_name: "input",
            messages: input,
        }
    }

    fn fold(&self, partial: &mut Partial, mut event: Value) {
        let kind = take(&mut event, "/type");
        match text(&kind) {
            "response.output_item.done" => {
                partial.items.push(into_object(take(&mut event, "/item")));
                partial.message.clear();
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                partial.fields = into_object(take(&mut event, "/response"));
                // The last event repeats the output, except on some proxies.
                let output = into_objects(partial.fields.remove("output").unwrap_or_default());
                if output.len() > partial.items.len() {
                    partial.items = output;
                    partial.message.clear();
                }
                partial
                    .fields
                    .retain(|name, _| !matches!(name.as_str(), "instructions" | "tools"));
                partial.has_stopped = true;
                partial.is_closed = true;
            }
            "response.output_text.delta" | "response.refusal.delta" => {
                append(&mut partial.message, "text", text(&event["delta"]));
                partial.new_text.push_str(text(&event["delta"]));
            }
            // These come again with their item. Until then they are kept so that they count toward
            // the size limit.
            kind if kind.ends_with(".delta") => {
                append(&mut partial.message, "other", text(&event["delta"]))
            }
            _ => {}
        }
    }

    fn assemble(&self, partial: Partial) -> Value {
        let Partial {
            mut fields,
            mut items,
            mut message,
            ..
        } = partial;
        if let Some(unfinished) = message.remove("text") {
            let content = json!([{ "type": "output_text", "text": unfinished, "annotations": [] }]);
            items.push(into_object(
                json!({ "type": "message", "role": "assistant", "content": content }),
            ));
        }
        fields.insert("output".to_owned(), items.into());
        fields.into()
    }

    fn read(&self, mut answer: Value) -> Result<Completion, Failure> {
        let output = take(&mut answer, "/output");
        if !output.is_array() {
            return Err(Failure::malformed());
        }
        let mut ending = match (
            text(&answer["status"]),
            text(&answer["incomplete_details"]["reason"]),
        ) {
            ("failed" | "cancelled", _) => return Err(Failure::cut_short()),
            (_, "content_filter") => Ending::Filtered,
            ("incomplete", _) => Ending::Cut,
            _ => Ending::Whole,
        };
        let mut items = into_objects(output);
        let mut paragraphs = Vec::new();
        let mut calls = Vec::new();
        for item in &mut items {
            match text(field(item, "type")) {
                "message" => {
                    let parts = list(field(item, "content"));
                    if parts.iter().any(|part| part["type"] == "refusal") {
                        ending = Ending::Refused;
                    }
                    let words = parts
                        .iter()
                        .flat_map(|part| [text(&part["text"]), text(&part["refusal"])]);
                    paragraphs.push(words.collect::<String>());
                }
                "function_call" => {
                    let id = field(item, "call_id");
                    let call = push_call(
                        &mut calls,
                        id,
                        field(item, "name"),
                        field(item, "arguments"),
                    );
                    item.insert("arguments".to_owned(), call.valid_args().to_string().into());
                    item.insert("call_id".to_owned(), call.id.into());
                }
                _ => {}
            }
        }
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        let native = items
            .iter()
            .all(can_go_back)
            .then(|| Native::new(Api::Responses, items.into()));

        Ok(Completion {
            said: Said {
                text: paragraphs.join("\n\n"),
                calls,
                author: String::new(),
                native,
            },
            ending,
            has_reasoning_field: false,
            model: answer["model"].as_str().map(str::to_owned),
            tokens: read_tokens(&answer["usage"]),
        })
    }
}

fn read_tokens(usage: &Value) -> Tokens {
    Tokens {
        input: count(&usage["input_tokens"]),
        output: count(&usage["output_tokens"]),
        cache_read: count(&usage["input_tokens_details"]["cached_tokens"]),
        cache_write: count(&usage["input_tokens_details"]["cache_write_tokens"]),
        reasoning: count(&usage["output_tokens_details"]["reasoning_tokens"]),
        cost: usage["cost"].as_f64(),
    }
}

/// Whether an item can be sent back in a later request. Reasoning that is only an id cannot,
/// because it points to something that OpenAI has not stored.
fn can_go_back(item: &Map<String, Value>) -> bool {
    field(item, "type") != "reasoning"
        || field(item, "encrypted_content").is_string()
        || !list(field(item, "content")).is_empty()
}

fn write_items(request: &Request, message: &Message) -> Vec<Value> {
    match message {
        Message::User { text, files } => vec![user_message(text, files)],
        Message::Assistant(said) => match request.native(said) {
            Some(items) => list(items).to_vec(),
            None => neutral_items(said),
        },
        Message::Results(results) => results
            .iter()
            .map(|(call, result)| result_item(call, result))
            .collect(),
    }
}

fn user_message(text: &str, files: &[File]) -> Value {
    let mut parts: Vec<_> = binaries(files).map(write_file).collect();
    if parts.is_empty() {
        return json!({ "role": "user", "content": text });
    }
    parts.insert(0, json!({ "type": "input_text", "text": text }));
    json!({ "role": "user", "content": parts })
}

fn write_file(file: &Binary) -> Value {
    match file.kind {
        MediaKind::Image => {
            json!({ "type": "input_image", "image_url": file.data_url(), "detail": "auto" })
        }
        _ => json!({ "type": "input_file", "filename": file.name, "file_data": file.data_url() }),
    }
}

fn neutral_items(said: &Said) -> Vec<Value> {
    let mut items = Vec::new();
    if !said.text.is_empty() {
        items.push(json!({ "role": "assistant", "content": said.text }));
    }
    for call in &said.calls {
        let arguments = call.valid_args().to_string();
        items.push(json!({
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": arguments,
        }));
    }
    items
}

fn result_item(call: &Call, result: &str) -> Value {
    json!({ "type": "function_call_output", "call_id": call.id, "output": result })
}

fn write_tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        // Strict mode would make every optional argument a required one.
        "strict": false,
    })
}
