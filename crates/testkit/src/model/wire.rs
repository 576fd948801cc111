//! How each provider writes an answer, whole or as a stream. Every answer costs 20 tokens in and 5 out.

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Api {
    OpenAi,
    Anthropic,
    Gemini,
    Ollama,
}

impl Api {
    pub(super) fn at(path: &str) -> Self {
        match path {
            _ if path.ends_with("/messages") => Self::Anthropic,
            _ if path.ends_with("enerateContent") => Self::Gemini,
            _ if path.ends_with("/api/chat") => Self::Ollama,
            _ => Self::OpenAi,
        }
    }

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
                let (usage, block) = (
                    json!({ "input_tokens": 20, "output_tokens": 5 }),
                    json!({ "type": "text", "text": text }),
                );
                json!({ "model": "fake", "content": [block], "stop_reason": "end_turn", "usage": usage })
            }
            Self::Gemini => {
                let usage = json!({ "promptTokenCount": 20, "candidatesTokenCount": 5, "totalTokenCount": 25 });
                let candidate = json!({ "content": gemini_content(text), "finishReason": "STOP" });
                json!({ "modelVersion": "fake", "candidates": [candidate], "usageMetadata": usage })
            }
            Self::Ollama => {
                json!({ "model": "fake", "message": message, "done": true, "prompt_eval_count": 20, "eval_count": 5 })
            }
        }
    }

    pub(super) fn calls(self, calls: &[(String, Value)]) -> Value {
        let written = calls.iter().enumerate().map(|(index, (name, args))| {
            let id = format!("call_{index}");
            match self {
                Self::OpenAi => {
                    // A string stands for itself, so that a test can send what is no JSON.
                    let arguments = args.as_str().map_or_else(|| args.to_string(), str::to_owned);
                    json!({ "index": index, "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })
                }
                Self::Anthropic => json!({ "type": "tool_use", "id": id, "name": name, "input": args }),
                Self::Gemini => json!({ "functionCall": { "name": name, "args": args } }),
                Self::Ollama => json!({ "function": { "name": name, "arguments": args } }),
            }
        });
        let mut answer = self.completion("");
        *match self {
            Self::OpenAi => &mut answer["choices"][0]["message"]["tool_calls"],
            Self::Anthropic => &mut answer["content"],
            Self::Gemini => &mut answer["candidates"][0]["content"]["parts"],
            Self::Ollama => &mut answer["message"]["tool_calls"],
        } = written.collect();
        answer
    }

    pub(super) fn streamed_calls(self, calls: &[(String, Value)]) -> String {
        let whole = self.calls(calls);
        let events = match self {
            Self::OpenAi => {
                vec![json!({ "choices": [{ "index": 0, "delta": whole["choices"][0]["message"] }] })]
            }
            Self::Anthropic => Vec::from_iter((1..).zip(calls).flat_map(|(index, (name, args))| {
                let block =
                    json!({ "type": "tool_use", "id": format!("call_{index}"), "name": name, "input": {} });
                let delta = json!({ "type": "input_json_delta", "partial_json": args.to_string() });
                [
                    json!({ "type": "content_block_stop", "index": index - 1 }),
                    json!({ "type": "content_block_start", "index": index, "content_block": block }),
                    json!({ "type": "content_block_delta", "index": index, "delta": delta }),
                ]
            })),
            Self::Gemini => return self.event(&whole),
            Self::Ollama => vec![json!({ "message": whole["message"], "done": false })],
        };
        let events = events.iter().map(|event| self.event(event));
        self.opening()
            .into_iter()
            .chain(events)
            .chain([self.closing()])
            .collect()
    }

    pub(super) fn stream_type(self) -> &'static str {
        if self == Self::Ollama {
            "application/x-ndjson"
        } else {
            "text/event-stream"
        }
    }

    pub(super) fn opening(self) -> Option<String> {
        let message = json!({ "type": "message_start", "message": { "usage": { "input_tokens": 20, "output_tokens": 0 } } });
        let block = json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } });
        (self == Self::Anthropic).then(|| self.event(&message) + &self.event(&block))
    }

    pub(super) fn piece(self, text: &str) -> String {
        self.event(&match self {
            Self::OpenAi => json!({ "choices": [{ "index": 0, "delta": { "content": text } }] }),
            Self::Anthropic => json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": text } }),
            Self::Gemini => json!({ "candidates": [{ "content": gemini_content(text) }] }),
            Self::Ollama => json!({ "message": { "role": "assistant", "content": text }, "done": false }),
        })
    }

    pub(super) fn closing(self) -> String {
        match self {
            Self::OpenAi => self.event(&self.completion("")) + "data: [DONE]\n\n",
            Self::Anthropic => {
                let end = json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 5 } });
                let events = [
                    json!({ "type": "content_block_stop", "index": 0 }),
                    end,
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

fn gemini_content(text: &str) -> Value {
    json!({ "role": "model", "parts": [{ "text": text }] })
}
