//! Ollama's own chat API. Unlike its imitation of OpenAI's, it lets a request choose the context
//! window.

use lanegate_core::Ending;
use serde_json::{Value, json};

use super::json::{append, count, field, into_object, into_objects, push_call, take, text};
use super::{Body, Completion, Partial, Request, Tokens, Wire, Written, chat};
use crate::Api;
use crate::conversation::{Call, Native, Said};
use crate::failure::Failure;
use crate::media::binaries;
use crate::messages::Message;

/// Room for the default history, tools and an answer. Ollama's own default is 4,096 on most
/// machines.
const CONTEXT_TOKENS: u32 = 32_768;

pub(super) struct Ollama;

impl Wire for Ollama {
    fn path(&self, _: &Request) -> String {
        "api/chat".to_owned()
    }

    fn body<'a>(
        &self,
        request: &Request<'a>,
        earlier: &'a [Message],
        current: &'a [Message],
    ) -> Body<'a> {
        let mut messages = chat::system_messages(request.conversation);
        for message in earlier.iter().chain(current) {
            match message.as_text("assistant") {
                Some((role, text)) => messages.push(Written::text(role, text)),
                None => messages.extend(write(request, message).into_iter().map(Written::Json)),
            }
        }
        let mut options = json!({ "num_ctx": CONTEXT_TOKENS });
        if let Some(limit) = request.max_tokens() {
            options["num_predict"] = limit.into();
        }
        let body = json!({
            "model": request.settings.model,
            "tools": request.tools(chat::write_tool),
            "options": options,
            // Otherwise Ollama drops the oldest messages that do not fit, and does not say so.
            "truncate": false,
            "stream": request.is_streamed,
        });
        Body {
            fields: into_object(body),
            list_name: "messages",
            messages,
        }
    }

    fn fold(&self, partial: &mut Partial, mut event: Value) {
        let mut message = take(&mut event, "/message");
        append(&mut partial.message, "content", text(&message["content"]));
        append(&mut partial.message, "thinking", text(&message["thinking"]));
        partial.new_text.push_str(text(&message["content"]));
        partial
            .items
            .extend(into_objects(take(&mut message, "/tool_calls")));
        if event["done"] == true {
            partial.fields = into_object(event);
            partial.has_stopped = true;
            partial.is_closed = true;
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
        fields.insert("message".to_owned(), message.into());
        fields.into()
    }

    fn read(&self, mut answer: Value) -> Result<Completion, Failure> {
        let mut message = take(&mut answer, "/message");
        if !message.is_object() {
            return Err(Failure::malformed());
        }
        let mut said = Said::plain(text(&message["content"]));
        for given in into_objects(take(&mut message, "/tool_calls")) {
            let function = field(&given, "function");
            push_call(
                &mut said.calls,
                field(&given, "id"),
                &function["name"],
                &function["arguments"],
            );
        }
        let mut native = neutral_message(&said);
        let has_reasoning_field = !text(&message["thinking"]).is_empty();
        if has_reasoning_field {
            native["thinking"] = take(&mut message, "/thinking");
        }
        said.native = Some(Native::new(Api::Ollama, native));
        Ok(Completion {
            said,
            has_reasoning_field,
            ending: if answer["done_reason"] == "length" {
                Ending::Cut
            } else {
                Ending::Whole
            },
            model: answer["model"].as_str().map(str::to_owned),
            tokens: Tokens {
                input: count(&answer["prompt_eval_count"]),
                output: count(&answer["eval_count"]),
                ..Tokens::default()
            },
        })
    }
}

fn write(request: &Request, message: &Message) -> Vec<Value> {
    match message {
        Message::User { text, files } => {
            let mut message = json!({ "role": "user", "content": text });
            let images: Vec<_> = binaries(files).map(|file| &*file.base64).collect();
            if !images.is_empty() {
                message["images"] = images.into();
            }
            vec![message]
        }
        Message::Assistant(said) => match request.native(said) {
            Some(native) => vec![native.clone()],
            None => vec![neutral_message(said)],
        },
        Message::Results(results) => results
            .iter()
            .map(|(call, result)| result_message(call, result))
            .collect(),
    }
}

fn neutral_message(said: &Said) -> Value {
    let mut message = json!({ "role": "assistant", "content": said.text });
    if !said.calls.is_empty() {
        message["tool_calls"] = said.calls.iter().map(write_call).collect();
    }
    message
}

fn write_call(call: &Call) -> Value {
    json!({ "id": call.id, "function": { "name": call.name, "arguments": call.valid_args() } })
}

fn result_message(call: &Call, result: &str) -> Value {
    json!({ "role": "tool", "tool_name": call.name, "tool_call_id": call.id, "content": result })
}
