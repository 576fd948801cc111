//! OpenAI's chat completions, which most other servers speak too.

use lanegate_core::{Ending, ToolSpec};
use serde_json::{Map, Value, json};

use super::json::{
    append, count, field, has_value, into_object, into_objects, list, push_call, take, text,
    update, with,
};
use super::{Body, Completion, MAX_TOOL_CALLS, Partial, Request, Tokens, Wire, Written};
use crate::Api;
use crate::MediaKind;
use crate::conversation::{Call, Conversation, Native, Said};
use crate::failure::Failure;
use crate::media::{Binary, File, binaries};
use crate::messages::Message;

/// Servers differ in where they put reasoning, and each takes back only its own field.
const REASONING_FIELDS: [&str; 4] = [
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "extra_content",
];

pub(super) struct ChatCompletions;

impl Wire for ChatCompletions {
    fn path(&self, _: &Request) -> String {
        "chat/completions".to_owned()
    }

    fn body<'a>(
        &self,
        request: &Request<'a>,
        earlier: &'a [Message],
        current: &'a [Message],
    ) -> Body<'a> {
        let mut system = system_messages(request.conversation);
        let mut earlier = write_messages(request, earlier);
        let mut current = write_messages(request, current);
        // Other models are cached without being asked. Claude is not, whichever router it is
        // behind.
        if request.marks_cache() && request.settings.model.to_lowercase().contains("claude") {
            for messages in [&mut system, &mut earlier, &mut current] {
                if let Some(last) = messages.last_mut() {
                    last.edit(mark_for_cache);
                }
            }
        }
        let limit = if request.quirks.wants_max_completion_tokens {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        let messages: Vec<_> = system.into_iter().chain(earlier).chain(current).collect();
        let body = json!({
            "model": request.settings.model,
            limit: request.max_tokens(),
            "store": request.settings.is_openai_itself().then_some(false),
            "stream": request.is_streamed,
            "stream_options": request.is_streamed.then(|| json!({ "include_usage": true })),
        });
        Body {
            fields: into_object(with(body, "tools", request.tools(write_tool))),
            list_name: "messages",
            messages,
        }
    }

    fn fold(&self, partial: &mut Partial, mut event: Value) {
        for (name, value) in into_object(take(&mut event, "/choices/0/delta")) {
            match (name.as_str(), value) {
                ("content", content) => fold_content(partial, content),
                ("tool_calls", calls) => fold_calls(&mut partial.items, calls),
                ("reasoning_details", details) => {
                    fold_reasoning_details(&mut partial.message, details)
                }
                ("reasoning" | "reasoning_content" | "refusal", Value::String(more)) => {
                    append(&mut partial.message, &name, &more);
                }
                ("extra_content", extra) if !extra.is_null() => {
                    partial.message.insert(name, extra);
                }
                _ => {}
            }
        }
        let finish_reason = take(&mut event, "/choices/0/finish_reason");
        partial.has_stopped |= !text(&finish_reason).is_empty();
        let usage = match take(&mut event, "/usage") {
            Value::Null => take(&mut event, "/x_groq/usage"),
            usage => usage,
        };
        let model = take(&mut event, "/model");
        for (name, value) in [
            ("finish_reason", finish_reason),
            ("usage", usage),
            ("model", model),
        ] {
            if has_value(&value) {
                partial.fields.insert(name.to_owned(), value);
            }
        }
    }

    fn assemble(&self, partial: Partial) -> Value {
        let Partial {
            mut fields,
            mut message,
            items,
            ..
        } = partial;
        message.insert("tool_calls".to_owned(), items.into());
        let choice = json!({ "finish_reason": fields.remove("finish_reason") });
        let choice = with(choice, "message", message);
        fields.insert("choices".to_owned(), vec![choice].into());
        fields.into()
    }

    fn read(&self, mut answer: Value) -> Result<Completion, Failure> {
        let Value::Object(mut message) = take(&mut answer, "/choices/0/message") else {
            return Err(Failure::malformed());
        };
        let refusal = text(field(&message, "refusal"));
        let ending = match text(&answer["choices"][0]["finish_reason"]) {
            _ if !refusal.is_empty() => Ending::Refused,
            "length" => Ending::Cut,
            "model_length" => Ending::WindowFull,
            "content_filter" => Ending::Filtered,
            "error" | "abort" | "insufficient_system_resource" => return Err(Failure::cut_short()),
            _ => Ending::Whole,
        };
        let words = words_of(field(&message, "content")) + refusal;

        let has_reasoning_field = REASONING_FIELDS
            .iter()
            .any(|name| !text(field(&message, name)).is_empty());

        let (calls, native_calls) = read_calls(message.remove("tool_calls").unwrap_or_default());
        let mut native =
            assistant_message(message.remove("content").unwrap_or_default(), native_calls);
        for name in REASONING_FIELDS {
            if let Some(reasoning) = message.remove(name).filter(|value| !value.is_null()) {
                native[name] = reasoning;
            }
        }

        Ok(Completion {
            said: Said {
                text: words,
                calls,
                author: String::new(),
                native: Some(Native::new(Api::ChatCompletions, native)),
            },
            ending,
            has_reasoning_field,
            model: answer["model"].as_str().map(str::to_owned),
            tokens: read_tokens(&answer["usage"]),
        })
    }
}

/// A request as hooks see it, whatever the provider: without files and without reasoning.
pub(crate) fn neutral_body(
    conversation: &Conversation,
    model: &str,
    max_tokens: Option<u32>,
) -> Value {
    let (earlier, current) = conversation.messages();
    let mut messages = system_messages(conversation);
    for message in earlier.iter().chain(&current) {
        match message {
            Message::User { text, .. } => messages.push(user_message(text, &[])),
            Message::Assistant(said) => messages.push(Written::Json(neutral_message(said))),
            Message::Results(results) => messages.extend(results.iter().map(result_message)),
        }
    }
    let tools: Vec<_> = conversation.tools.iter().map(write_tool).collect();
    json!({ "model": model, "messages": messages, "tools": tools, "max_tokens": max_tokens })
}

fn write_messages<'a>(request: &Request, messages: &'a [Message]) -> Vec<Written<'a>> {
    let quirks = request.quirks;
    let mut written = Vec::with_capacity(messages.len());
    for message in messages {
        match message {
            Message::User { text, files } => {
                let is_result = |last: &Written| last.json()["role"] == "tool";
                if quirks.wants_assistant_after_results && written.last().is_some_and(is_result) {
                    written.push(Written::text("assistant", "I have the results."));
                }
                written.push(user_message(text, files));
            }
            Message::Assistant(said) if said.is_plain() && !quirks.wants_reasoning_content => {
                written.push(Written::text("assistant", &said.text));
            }
            Message::Assistant(said) => {
                let mut message = request
                    .native(said)
                    .cloned()
                    .unwrap_or_else(|| neutral_message(said));
                if quirks.wants_reasoning_content && text(&message["reasoning_content"]).is_empty()
                {
                    message["reasoning_content"] = " ".into();
                }
                written.push(Written::Json(message));
            }
            Message::Results(results) => written.extend(results.iter().map(result_message)),
        }
    }
    written
}

/// The system prompt as a message, or no message if it is empty.
pub(super) fn system_messages(conversation: &Conversation) -> Vec<Written<'_>> {
    if conversation.system.is_empty() {
        return Vec::new();
    }
    vec![Written::text("system", &conversation.system)]
}

fn user_message<'a>(text: &'a str, files: &[File]) -> Written<'a> {
    let mut parts: Vec<_> = binaries(files).map(write_file).collect();
    if parts.is_empty() {
        return Written::text("user", text);
    }
    parts.insert(0, json!({ "type": "text", "text": text }));
    Written::Json(with(json!({ "role": "user" }), "content", parts))
}

fn write_file(file: &Binary) -> Value {
    match file.kind {
        MediaKind::Image => json!({ "type": "image_url", "image_url": { "url": file.data_url() } }),
        MediaKind::Video => json!({ "type": "video_url", "video_url": { "url": file.data_url() } }),
        MediaKind::Audio => {
            let format = match file
                .media_type
                .trim_start_matches("audio/")
                .trim_start_matches("x-")
            {
                "mpeg" => "mp3",
                format => format,
            };
            json!({
                "type": "input_audio",
                "input_audio": { "data": &*file.base64, "format": format },
            })
        }
        MediaKind::Pdf | MediaKind::Text => {
            json!({
                "type": "file",
                "file": { "filename": file.name, "file_data": file.data_url() },
            })
        }
    }
}

fn neutral_message(said: &Said) -> Value {
    assistant_message(
        said.text.as_str().into(),
        said.calls.iter().map(write_call).collect(),
    )
}

fn assistant_message(content: Value, calls: Vec<Value>) -> Value {
    // Some chat templates fail on a null, and OpenAI refuses an empty list of calls.
    let content = if content.is_null() {
        "".into()
    } else {
        content
    };
    let mut message = with(json!({ "role": "assistant" }), "content", content);
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

fn write_call(call: &Call) -> Value {
    let function = json!({ "name": call.name, "arguments": call.valid_args().to_string() });
    json!({ "id": call.id, "type": "function", "function": function })
}

fn result_message<'a>((call, result): &(Call, &str)) -> Written<'a> {
    Written::Json(json!({ "role": "tool", "tool_call_id": call.id, "content": result }))
}

pub(super) fn write_tool(tool: &ToolSpec) -> Value {
    let function = json!({
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
    });
    with(json!({ "type": "function" }), "function", function)
}

/// Asks for everything up to the end of `message` to be cached.
fn mark_for_cache(message: &mut Value) {
    let Some(content) = message.get_mut("content") else {
        return;
    };
    // Anthropic refuses a mark on an empty text.
    if !text(content).trim().is_empty() {
        *content = json!([{ "type": "text", "text": content.take() }]);
    }
    if let Some(Value::Object(part)) = content.as_array_mut().and_then(|parts| parts.last_mut()) {
        part.insert("cache_control".to_owned(), json!({ "type": "ephemeral" }));
    }
}

/// Content is a string, except that Mistral's reasoning models write a list of parts with their
/// thinking among them.
fn words_of(content: &Value) -> String {
    let mut words = text(content).to_owned();
    for part in list(content) {
        if part["type"] == "text" {
            words.push_str(text(&part["text"]));
        }
    }
    words
}

fn fold_content(partial: &mut Partial, content: Value) {
    let words = words_of(&content);
    append(&mut partial.message, "content", &words);
    partial.new_text.push_str(&words);
}

fn fold_calls(calls: &mut Vec<Map<String, Value>>, pieces: Value) {
    for mut piece in into_objects(pieces) {
        // The answer will be refused, and searching more calls would take long.
        if calls.len() > MAX_TOOL_CALLS {
            return;
        }
        let mut function = into_object(piece.remove("function").unwrap_or_default());
        let position = match continued_call(calls, &piece, &function) {
            Some(position) => position,
            None => {
                calls.push(into_object(json!({ "function": {} })));
                calls.len() - 1
            }
        };
        let Some(call) = calls.get_mut(position) else {
            continue;
        };
        update(call, piece);
        if let Some(Value::Object(known)) = call.get_mut("function") {
            if let Some(more) = function.get("arguments").and_then(Value::as_str) {
                append(known, "arguments", more);
                function.remove("arguments");
            }
            update(known, function);
        }
    }
}

/// The call that a streamed piece belongs to, or `None` if it begins one.
///
/// OpenAI gives each call an index. Other servers give none, or give every call the same one and
/// differ in the id, or make up a new id for each piece. So only a piece that has a name can begin
/// a second call at an index.
fn continued_call(
    calls: &[Map<String, Value>],
    piece: &Map<String, Value>,
    function: &Map<String, Value>,
) -> Option<usize> {
    let index = field(piece, "index");
    let id = text(field(piece, "id"));
    let is_at_index = |call: &Map<String, Value>| index.is_null() || field(call, "index") == index;
    let with_id = calls
        .iter()
        .rposition(|call| !id.is_empty() && is_at_index(call) && field(call, "id") == id);
    let position = with_id.or_else(|| calls.iter().rposition(is_at_index))?;
    if text(field(function, "name")).is_empty() {
        return Some(position);
    }
    if !id.is_empty() && with_id.is_none() {
        return None;
    }
    // A name with no new id is either repeated in every piece, or begins a call after one that is
    // complete.
    let so_far = text(&field(calls.get(position)?, "function")["arguments"]);
    let begins_anew = text(field(function, "arguments"))
        .trim_start()
        .starts_with('{')
        && serde_json::from_str::<serde::de::IgnoredAny>(so_far).is_ok();
    (!begins_anew).then_some(position)
}

/// OpenRouter streams each block of reasoning in pieces, and checks its signature against the whole
/// block.
fn fold_reasoning_details(message: &mut Map<String, Value>, pieces: Value) {
    for mut piece in into_objects(pieces) {
        let Value::Array(blocks) = message
            .entry("reasoning_details")
            .or_insert_with(|| json!([]))
        else {
            return;
        };
        let text_field = match text(field(&piece, "type")) {
            "reasoning.text" => Some("text"),
            "reasoning.summary" => Some("summary"),
            _ => None,
        };
        let open = blocks
            .last_mut()
            .and_then(Value::as_object_mut)
            .filter(|block| {
                let is_same = ["type", "index"]
                    .iter()
                    .all(|name| block.get(*name) == piece.get(*name));
                is_same && text(field(block, "signature")).is_empty()
            });
        match (open, text_field) {
            (Some(block), Some(name)) => {
                append(block, name, text(&piece.remove(name).unwrap_or_default()));
                update(block, piece);
            }
            _ => blocks.push(piece.into()),
        }
    }
}

/// Returns the calls, and the same calls in the form in which they are sent back.
fn read_calls(tool_calls: Value) -> (Vec<Call>, Vec<Value>) {
    let mut calls = Vec::new();
    let mut native_calls = Vec::new();
    for given in into_objects(tool_calls) {
        let function = field(&given, "function");
        let call = push_call(
            &mut calls,
            field(&given, "id"),
            &function["name"],
            &function["arguments"],
        );
        let mut native = write_call(&call);
        // Gemini's signature for the call.
        if let Some(extra) = given.get("extra_content").filter(|extra| !extra.is_null()) {
            native["extra_content"] = extra.clone();
        }
        native_calls.push(native);
    }
    (calls, native_calls)
}

fn read_tokens(usage: &Value) -> Tokens {
    let details = &usage["prompt_tokens_details"];
    let input = count(&usage["prompt_tokens"]);
    // Some servers count reasoning in the total alone.
    let rest_of_total = count(&usage["total_tokens"]).saturating_sub(input);
    Tokens {
        input,
        output: count(&usage["completion_tokens"]).max(rest_of_total),
        // The second name is DeepSeek's.
        cache_read: count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
        cache_write: count(&details["cache_write_tokens"]),
        reasoning: count(&usage["completion_tokens_details"]["reasoning_tokens"]),
        cost: usage["cost"].as_f64(),
    }
}
