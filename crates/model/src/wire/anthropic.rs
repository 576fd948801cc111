//! Anthropic's Messages API.

use lanegate_core::{Ending, ToolSpec};
use serde_json::{Value, json};

use super::json::{
    append, count, field, into_object, into_objects, list, parse_arguments, push_call, take, text,
    update, with,
};
use super::{Body, Completion, Partial, Request, Tokens, Wire, Written};
use crate::Api;
use crate::MediaKind;
use crate::conversation::{Native, Said};
use crate::failure::Failure;
use crate::media::{Binary, binaries};
use crate::messages::Message;

/// Every server that imitates this API knows this version, and Anthropic still serves it.
const VERSION: &str = "2023-06-01";
/// The API requires a limit. A model whose own is lower says so, and is asked again with that.
const DEFAULT_MAX_TOKENS: u32 = 32_000;

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn path(&self, _: &Request) -> String {
        "messages".to_owned()
    }

    fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)> {
        let mut headers = vec![("anthropic-version", VERSION.to_owned())];
        if let Some(key) = api_key {
            headers.push(("x-api-key", key.to_owned()));
        }
        headers
    }

    fn body<'a>(
        &self,
        request: &Request<'a>,
        earlier: &'a [Message],
        current: &'a [Message],
    ) -> Body<'a> {
        let conversation = request.conversation;
        let mut system = Value::from(text_blocks(&conversation.system));
        let mut earlier = write_messages(request, earlier);
        let mut current = write_messages(request, current);
        if request.marks_cache() {
            // Other chats share the first mark, and the turn's next step reads up to the last. The
            // one between serves the next turn when this prompt has documents or hooks' additions,
            // which the history does not keep.
            mark_for_cache(&mut system);
            for messages in [&mut earlier, &mut current] {
                if let Some(last) = messages.last_mut() {
                    last.edit(|message| mark_for_cache(&mut message["content"]));
                }
            }
        }
        let max_tokens = request.max_tokens().unwrap_or(DEFAULT_MAX_TOKENS);
        let mut messages = earlier;
        messages.extend(current);
        let body = json!({
            "model": request.settings.model,
            "system": (!conversation.system.is_empty()).then_some(system),
            "tools": request.tools(write_tool),
            "max_tokens": max_tokens.min(request.quirks.max_output.unwrap_or(u32::MAX)),
            "stream": request.is_streamed,
        });
        Body {
            fields: into_object(body),
            list_name: "messages",
            messages,
        }
    }

    fn fold(&self, partial: &mut Partial, mut event: Value) {
        let kind = take(&mut event, "/type");
        match text(&kind) {
            "message_start" => partial.fields = into_object(take(&mut event, "/message")),
            "content_block_start" => {
                let mut block = into_object(take(&mut event, "/content_block"));
                partial.new_text.push_str(text(field(&block, "text")));
                block.insert("index".to_owned(), take(&mut event, "/index"));
                partial.items.push(block);
            }
            "content_block_delta" => fold_delta(partial, &event["index"], &event["delta"]),
            "message_delta" => {
                partial.has_stopped |= event["delta"]["stop_reason"].is_string();
                update(&mut partial.fields, into_object(take(&mut event, "/delta")));
                if let Value::Object(usage) =
                    partial.fields.entry("usage").or_insert_with(|| json!({}))
                {
                    update(usage, into_object(take(&mut event, "/usage")));
                }
            }
            "message_stop" => partial.is_closed = true,
            _ => {}
        }
    }

    fn assemble(&self, partial: Partial) -> Value {
        let Partial {
            mut fields,
            mut items,
            ..
        } = partial;
        for block in &mut items {
            block.remove("index");
            if let Some(input) = block.remove("partial_json").filter(|json| json != "") {
                let parsed = parse_arguments(text(&input));
                block.insert("input".to_owned(), parsed.unwrap_or(input));
            }
        }
        fields.insert("content".to_owned(), items.into());
        fields.into()
    }

    fn read(&self, mut answer: Value) -> Result<Completion, Failure> {
        let content = take(&mut answer, "/content");
        if !content.is_array() {
            return Err(Failure::malformed());
        }
        let ending = match text(&answer["stop_reason"]) {
            "max_tokens" => Ending::Cut,
            "pause_turn" | "schema_enforcement_failed" => Ending::Stopped,
            "model_context_window_exceeded" => Ending::WindowFull,
            "refusal" => Ending::Refused,
            _ => Ending::Whole,
        };
        let mut blocks = into_objects(content);
        let mut words = String::new();
        let mut calls = Vec::new();
        for block in &mut blocks {
            match text(field(block, "type")) {
                "text" => words.push_str(text(field(block, "text"))),
                "tool_use" => {
                    let id = field(block, "id");
                    let call =
                        push_call(&mut calls, id, field(block, "name"), field(block, "input"));
                    block.insert("input".to_owned(), call.valid_args());
                    block.insert("id".to_owned(), call.id.into());
                }
                _ => {}
            }
        }
        // The API writes blank text blocks, but does not take them.
        blocks.retain(|block| {
            field(block, "type") != "text" || !text(field(block, "text")).trim().is_empty()
        });

        Ok(Completion {
            said: Said {
                text: words,
                calls,
                author: String::new(),
                native: Some(Native::new(Api::Anthropic, blocks.into())),
            },
            ending,
            has_reasoning_field: false,
            model: answer["model"].as_str().map(str::to_owned),
            tokens: read_tokens(&answer["usage"]),
        })
    }
}

fn read_tokens(usage: &Value) -> Tokens {
    let cache_read = count(&usage["cache_read_input_tokens"]);
    let cache_write = count(&usage["cache_creation_input_tokens"]);
    Tokens {
        input: count(&usage["input_tokens"]) + cache_read + cache_write,
        output: count(&usage["output_tokens"]),
        cache_read,
        cache_write,
        reasoning: count(&usage["output_tokens_details"]["thinking_tokens"]),
        cost: usage["cost"].as_f64(),
    }
}

fn fold_delta(partial: &mut Partial, index: &Value, delta: &Value) {
    let Some(block) = partial
        .items
        .iter_mut()
        .rfind(|block| field(block, "index") == index)
    else {
        return;
    };
    match text(&delta["type"]) {
        "text_delta" => {
            append(block, "text", text(&delta["text"]));
            partial.new_text.push_str(text(&delta["text"]));
        }
        "thinking_delta" => append(block, "thinking", text(&delta["thinking"])),
        "input_json_delta" => append(block, "partial_json", text(&delta["partial_json"])),
        "signature_delta" => {
            block.insert("signature".to_owned(), delta["signature"].clone());
        }
        _ => {}
    }
}

fn write_messages<'a>(request: &Request, messages: &'a [Message]) -> Vec<Written<'a>> {
    let mut written = Vec::new();
    for message in messages {
        if let Some((role, text)) = message.as_text("assistant") {
            written.push(Written::block(role, text));
            continue;
        }
        let (role, content) = match message {
            Message::User { text, files } => {
                let mut blocks = text_blocks(text);
                blocks.extend(binaries(files).map(write_file));
                ("user", blocks)
            }
            Message::Assistant(said) => match request.native(said) {
                Some(blocks) => ("assistant", list(blocks).to_vec()),
                None => ("assistant", neutral_blocks(said)),
            },
            Message::Results(results) => {
                let blocks = results.iter().map(|(call, result)| {
                    json!({ "type": "tool_result", "tool_use_id": call.id, "content": result })
                });
                ("user", blocks.collect())
            }
        };
        written.push(Written::Json(with(
            json!({ "role": role }),
            "content",
            content,
        )));
    }
    written
}

/// One block with the text, or none if it is blank, since the API refuses a blank block.
fn text_blocks(text: &str) -> Vec<Value> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    vec![json!({ "type": "text", "text": text })]
}

fn neutral_blocks(said: &Said) -> Vec<Value> {
    let mut blocks = text_blocks(&said.text);
    for call in &said.calls {
        blocks.push(json!({
            "type": "tool_use",
            "id": call.id,
            "name": call.name,
            "input": call.valid_args(),
        }));
    }
    blocks
}

fn write_file(file: &Binary) -> Value {
    json!({
        "type": if file.kind == MediaKind::Image { "image" } else { "document" },
        "source": { "type": "base64", "media_type": file.media_type, "data": &*file.base64 },
    })
}

fn write_tool(tool: &ToolSpec) -> Value {
    json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters })
}

/// Asks for everything up to the end of `blocks` to be cached.
fn mark_for_cache(blocks: &mut Value) {
    if let Some(Value::Object(last)) = blocks.as_array_mut().and_then(|blocks| blocks.last_mut()) {
        last.insert("cache_control".to_owned(), json!({ "type": "ephemeral" }));
    }
}
