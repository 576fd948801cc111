//! How each provider writes an answer, whole or as a stream. Every answer costs 20 tokens in and 5
//! out.

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Api {
    OpenAi,
    Anthropic,
    Gemini,
    Ollama,
}

impl Api {
    /// The API that a request to this path belongs to.
    pub(super) fn at(path: &str) -> Self {
        if path.ends_with("/messages") {
            Self::Anthropic
        } else if path.ends_with(":generateContent") || path.ends_with(":streamGenerateContent") {
            Self::Gemini
        } else if path.ends_with("/api/chat") {
            Self::Ollama
        } else {
            Self::OpenAi
        }
    }

    /// An unstreamed answer with this text.
    pub(super) fn completion(self, text: &str) -> Value {
        let message = json!({ "role": "assistant", "content": text });
        match self {
            Self::OpenAi => {
                let usage =
                    json!({ "prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25 });
                let choice =
                    json!({ "index": 0, "message": message, "delta": {}, "finish_reason": "stop" });
                json!({ "model": "fake", "choices": [choice], "usage": usage })
            }
            Self::Anthropic => {
                let usage = json!({ "input_tokens": 20, "output_tokens": 5 });
                let block = json!({ "type": "text", "text": text });
                json!({
                    "model": "fake",
                    "content": [block],
                    "stop_reason": "end_turn",
                    "usage": usage,
                })
            }
            Self::Gemini => {
                let usage = json!({
                    "promptTokenCount": 20,
                    "candidatesTokenCount": 5,
                    "totalTokenCount": 25,
                });
                let candidate = json!({ "content": gemini_content(text), "finishReason": "STOP" });
                json!({ "modelVersion": "fake", "candidates": [candidate], "usageMetadata": usage })
            }
            Self::Ollama => {
                json!({
                    "model": "fake",
                    "message": message,
                    "done": true,
                    "prompt_eval_count": 20,
                    "eval_count": 5,
                })
            }
        }
    }

    /// An unstreamed answer that asks for these tools.
    pub(super) fn calls(self, calls: &[(String, Value)]) -> Value {
        let mut answer = self.completion("");
        let list = match self {
            Self::OpenAi => &mut answer["choices"][0]["message"]["tool_calls"],
            Self::Anthropic => &mut answer["content"],
            Self::Gemini => &mut answer["candidates"][0]["content"]["parts"],
            Self::Ollama => &mut answer["message"]["tool_calls"],
        };
        *list = calls
            .iter()
            .enumerate()
            .map(|(index, (name, args))| self.call(index, name, args))
            .collect();
        answer
    }

    fn call(self, index: usize, name: &str, args: &Value) -> Value {
        let id = format!("call_{index}");
        match self {
            Self::OpenAi => {
                // A string is sent as it is, so that a test can send arguments that are not JSON.
                let arguments = match args {
                    Value::String(text) => text.clone(),
                    _ => args.to_string(),
                };
                let function = json!({ "name": name, "arguments": arguments });
                json!({ "index": index, "id": id, "type": "function", "function": function })
            }
            Self::Anthropic => json!({ "type": "tool_use", "id": id, "name": name, "input": args }),
            Self::Gemini => json!({ "functionCall": { "name": name, "args": args } }),
            Self::Ollama => json!({ "function": { "name": name, "arguments": args } }),
        }
    }

    /// The whole stream of an answer that asks for these tools.
    pub(super) fn streamed_calls(self, calls: &[(String, Value)]) -> String {
        let whole = self.calls(calls);
        let events = match self {
            Self::OpenAi => {
                let delta = &whole["choices"][0]["message"];
                vec![json!({ "choices": [{ "index": 0, "delta": delta }] })]
            }
            Self::Anthropic => anthropic_call_events(calls),
            Self::Gemini => return self.event(&whole),
            Self::Ollama => vec![json!({ "message": whole["message"], "done": false })],
        };
        let mut stream = self.opening().unwrap_or_default();
        for event in &events {
            stream += &self.event(event);
        }
        stream + &self.closing()
    }

    /// The content type of a stream.
    pub(super) fn stream_type(self) -> &'static str {
        if self == Self::Ollama {
            "application/x-ndjson"
        } else {
            "text/event-stream"
        }
    }

    /// The events before a stream's first piece. Only Anthropic has any.
    pub(super) fn opening(self) -> Option<String> {
        if self != Self::Anthropic {
            return None;
        }
        let usage = json!({ "input_tokens": 20, "output_tokens": 0 });
        let message = json!({ "type": "message_start", "message": { "usage": usage } });
        let text = json!({ "type": "text", "text": "" });
        let block = json!({ "type": "content_block_start", "index": 0, "content_block": text });
        Some(self.event(&message) + &self.event(&block))
    }

    /// The event that adds `text` to a streamed answer.
    pub(super) fn piece(self, text: &str) -> String {
        let data = match self {
            Self::OpenAi => json!({ "choices": [{ "index": 0, "delta": { "content": text } }] }),
            Self::Anthropic => {
                let delta = json!({ "type": "text_delta", "text": text });
                json!({ "type": "content_block_delta", "index": 0, "delta": delta })
            }
            Self::Gemini => json!({ "candidates": [{ "content": gemini_content(text) }] }),
            Self::Ollama => {
                json!({ "message": { "role": "assistant", "content": text }, "done": false })
            }
        };
        self.event(&data)
    }

    /// The events that end a stream.
    pub(super) fn closing(self) -> String {
        match self {
            Self::OpenAi => self.event(&self.completion("")) + "data: [DONE]\n\n",
            Self::Anthropic => {
                let events = [
                    json!({ "type": "content_block_stop", "index": 0 }),
                    json!({
                        "type": "message_delta",
                        "delta": { "stop_reason": "end_turn" },
                        "usage": { "output_tokens": 5 },
                    }),
                    json!({ "type": "message_stop" }),
                ];
                events.iter().map(|event| self.event(event)).collect()
            }
            Self::Gemini | Self::Ollama => self.event(&self.completion("")),
        }
    }

    fn event(self, data: &Value) -> String {
        match (self, data["type"].as_str()) {
            (Self::Ollama, _) => format!("{data}\n"),
            (_, Some(name)) => format!("event: {name}\ndata: {data}\n\n"),
            (_, None) => format!("data: {data}\n\n"),
        }
    }
}

/// Each call closes the block before it and opens its own. Block 0 is the opening's empty text.
fn anthropic_call_events(calls: &[(String, Value)]) -> Vec<Value> {
    let mut events = Vec::new();
    for (previous, (name, args)) in calls.iter().enumerate() {
        let index = previous + 1;
        let id = format!("call_{index}");
        let block = json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
        let delta = json!({ "type": "input_json_delta", "partial_json": args.to_string() });
        events.extend([
            json!({ "type": "content_block_stop", "index": previous }),
            json!({ "type": "content_block_start", "index": index, "content_block": block }),
            json!({ "type": "content_block_delta", "index": index, "delta": delta }),
        ]);
    }
    events
}

fn gemini_content(text: &str) -> Value {
    json!({ "role": "model", "parts": [{ "text": text }] })
}
