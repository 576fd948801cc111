//! Answers that never end, and answers that are no answers.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use lanegate_core::AgentErrorKind;
use serde_json::{Value, json};

use super::harness::{Harness, says, trickle};
use crate::{OpenAiApi, Provider};

fn data(event: Value) -> String {
    format!("data: {event}\n\n")
}

#[tokio::test]
async fn an_endless_answer_is_cut_off_while_it_is_read() {
    let words = "word ".repeat(10_000);
    let delta = |delta: Value| data(json!({ "choices": [{ "delta": delta }] }));
    let block = data(json!({
        "type": "content_block_start",
        "index": 0,
        "content_block": { "type": "thinking" },
    }));
    let thinking = data(json!({
        "type": "content_block_delta",
        "index": 0,
        "delta": { "type": "thinking_delta", "thinking": words },
    }));
    let chat = |piece| (Provider::OpenAi, None, String::new(), piece);
    let cases = [
        chat(delta(json!({ "content": words }))),
        chat(delta(json!({ "reasoning_content": words }))),
        chat(delta(
            json!({ "tool_calls": [{ "index": 0, "function": { "arguments": words } }] }),
        )),
        (
            Provider::OpenAi,
            Some(OpenAiApi::Responses),
            String::new(),
            data(json!({ "type": "response.function_call_arguments.delta", "delta": words })),
        ),
        (Provider::Anthropic, None, block, thinking),
        (
            Provider::Gemini,
            None,
            String::new(),
            data(json!({
                "candidates": [{
                    "content": { "parts": [{ "text": words, "thought": true }] },
                }],
            })),
        ),
        (
            Provider::Ollama,
            None,
            String::new(),
            format!("{}\n", json!({ "message": { "thinking": words } })),
        ),
    ];
    for (provider, api, start, piece) in cases {
        let mut harness = Harness::with(provider, |settings| settings.primary.api = api).await;
        let sent = Arc::new(AtomicUsize::new(0));
        let counter = sent.clone();
        let pieces = stream::iter([start])
            .chain(stream::repeat(piece))
            .map(move |piece| {
                counter.fetch_add(piece.len(), Ordering::Relaxed);
                Ok::<_, Infallible>(piece)
            });
        harness.script([Body::from_stream(pieces).into_response()]);
        assert_eq!(
            harness.ask("hi").await.unwrap_err().to_string(),
            "the answer is over 4 MiB"
        );
        // The sockets' buffers hold some of it.
        assert!(sent.load(Ordering::Relaxed) < 32 << 20);
    }
}

#[tokio::test]
async fn an_unstreamed_answer_has_the_same_limit() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.is_streamed = false;
    harness.script([says(&"x".repeat(5 << 20))]);
    assert_eq!(
        harness.ask("hi").await.unwrap_err().to_string(),
        "the answer is over 4 MiB"
    );
}

#[tokio::test]
async fn endless_json_and_an_endless_stream_each_name_their_limit() {
    let words = "word ".repeat(10_000);
    let json_limit = "a piece of the answer is over 8 MiB";
    let stream_limit = "the answer's stream is over 128 MiB";
    for (start, piece, error) in [
        ("data: ", words.clone(), json_limit),
        ("", format!("data: {words}\n"), json_limit),
        ("{\"choices\": \"", words.clone(), json_limit),
        ("{\"choices\": [\n", format!("\"{words}\",\n"), json_limit),
        ("", format!(": {words}\n"), stream_limit),
    ] {
        let mut harness = Harness::new(Provider::OpenAi).await;
        let pieces = stream::iter([start.to_owned()]).chain(stream::repeat(piece));
        let body = Body::from_stream(pieces.map(Ok::<_, Infallible>));
        harness.script([body.into_response()]);
        assert_eq!(harness.ask("hi").await.unwrap_err().to_string(), error);
    }
}

#[tokio::test]
async fn a_body_in_another_format_names_the_keys_to_check() {
    for body in [
        "<!doctype html>\n<p>Sign in</p>",
        "OK",
        r#"{"status":"ok"}"#,
        "data: not json\n\n",
    ] {
        let mut harness = Harness::new(Provider::OpenAi).await;
        harness.script([trickle(body)]);
        let error = harness.ask("hi").await.unwrap_err();
        assert_eq!(error.kind(), AgentErrorKind::Other, "{body}");
        assert!(error.to_string().contains("agent.base_url"), "{error}");
    }
}

#[tokio::test]
async fn a_flood_of_tool_calls_is_refused() {
    let calls = (0..5000)
        .map(|index| json!({ "index": index, "id": index.to_string() }))
        .collect::<Value>();
    let streamed = data(
        json!({ "choices": [{ "delta": { "tool_calls": calls }, "finish_reason": "tool_calls" }] }),
    );
    for body in [
        streamed,
        json!({ "choices": [{ "message": { "tool_calls": calls } }] }).to_string(),
    ] {
        let mut harness = Harness::new(Provider::OpenAi).await;
        harness.script([body.into_response()]);
        assert_eq!(
            harness.ask("hi").await.unwrap_err().to_string(),
            "the answer has over 256 tool calls"
        );
    }
}

#[tokio::test]
async fn json_with_very_many_small_values_is_refused_before_it_is_read() {
    let json = format!(r#"{{"x": [{}0]}}"#, r#"{"a":0},"#.repeat(150_000));
    for body in [format!("data: {json}\n\n"), json] {
        let mut harness = Harness::new(Provider::OpenAi).await;
        harness.script([body.into_response()]);
        assert_eq!(
            harness.ask("hi").await.unwrap_err().to_string(),
            "a piece of the answer has over 200000 JSON values"
        );
    }
}
