//! Mutations of each API's stream, read as a real response is.

use serde_json::Value;

use crate::{Api, response};

/// The events of a stream in which the model says "Hi", and calls the tool `look`.
const STREAMS: [(Api, &str); 5] = [
    (
        Api::ChatCompletions,
        r#"[{"choices": [{"delta": {"content": "Hi", "reasoning_details": [{"type": "reasoning.text", "text": "t"}]}}]},
            {"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "look", "arguments": "{"}}]}}]},
            {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": "}"}}]}, "finish_reason": "tool_calls"}]},
            {"usage": {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}}]"#,
    ),
    (
        Api::Responses,
        r#"[{"type": "response.output_text.delta", "delta": "Hi"},
            {"type": "response.output_item.done",
             "item": {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}},
            {"type": "response.output_item.done",
             "item": {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}},
            {"type": "response.completed", "response": {"status": "completed", "usage": {"input_tokens": 3}}}]"#,
    ),
    (
        Api::Anthropic,
        r#"[{"type": "message_start", "message": {"usage": {"input_tokens": 3}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
            {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "c", "name": "look"}},
            {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": "{}"}},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
            {"type": "message_stop"}]"#,
    ),
    (
        Api::Gemini,
        r#"[{"candidates": [{"content": {"parts": [{"text": "t", "thought": true}, {"text": "Hi"}]}}]},
            {"candidates": [{"content": {"parts": [{"functionCall": {"name": "look", "args": {}}}]}, "finishReason": "STOP"}],
             "usageMetadata": {"promptTokenCount": 3}}]"#,
    ),
    (
        Api::Ollama,
        r#"[{"message": {"content": "Hi", "thinking": "t"}},
            {"message": {"tool_calls": [{"function": {"name": "look", "arguments": {}}}]}},
            {"done": true, "done_reason": "stop", "prompt_eval_count": 3}]"#,
    ),
];

/// Writes a list of events as the API sends them. Any other text is the body as it is.
fn body_of(api: Api, text: &str) -> String {
    let Ok(events) = serde_json::from_str::<Vec<Value>>(text) else {
        return text.to_owned();
    };
    let frame = |event: &Value| match api {
        Api::Ollama => format!("{event}\n"),
        _ => format!("data: {event}\n\n"),
    };
    events.iter().map(frame).collect()
}

#[test]
fn a_fuzzed_stream_is_refused_or_gives_calls_with_ids_of_their_own() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    for (api, events) in STREAMS {
        let read = |text: &str| {
            let response = ::http::Response::new(body_of(api, text)).into();
            runtime
                .block_on(response::read(response, api, &mut |_| ()))
                .ok()
        };
        let said = read(events).unwrap().said;
        assert_eq!((&*said.text, &*said.calls[0].name), ("Hi", "look"));

        lanegate_test_support::fuzz(&[events, &body_of(api, events)], |text| {
            let calls = read(text)
                .map(|answer| answer.said.calls)
                .unwrap_or_default();
            for (index, call) in calls.iter().enumerate() {
                assert!(!call.id.is_empty());
                assert!(calls[..index].iter().all(|earlier| earlier.id != call.id));
            }
        });
    }
}
