//! Anthropic's Messages API.

use axum::response::Response;
use lanegate_core::Ending;
use serde_json::{Value, json};

use super::harness::{Harness, KEY, PNG, error, events, whole};
use crate::Provider;

fn message(content: Value, stop_reason: &str) -> Response {
    whole(json!({
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": stop_reason,
    }))
}

pub(super) fn says(text: &str) -> Response {
    message(json!([{ "type": "text", "text": text }]), "end_turn")
}

fn invalid(message: &str) -> Response {
    error(
        400,
        json!({
            "type": "error",
            "error": { "type": "invalid_request_error", "message": message },
        }),
    )
}

fn thinks_and_calls() -> Response {
    let start = |index: u32, block: Value| {
        json!({
            "type": "content_block_start",
            "index": index,
            "content_block": block,
        })
    };
    let delta = |index: u32, delta: Value| {
        json!({
            "type": "content_block_delta",
            "index": index,
            "delta": delta,
        })
    };
    let usage = json!({
        "input_tokens": 10,
        "cache_read_input_tokens": 2000,
        "cache_creation_input_tokens": 300,
        "output_tokens": 1,
    });
    events(&[
        json!({
            "type": "message_start",
            "message": { "model": "claude", "content": [], "usage": usage },
        }),
        json!({ "type": "ping" }),
        start(
            0,
            json!({ "type": "thinking", "thinking": "", "signature": "" }),
        ),
        delta(
            0,
            json!({ "type": "thinking_delta", "thinking": "I should " }),
        ),
        delta(0, json!({ "type": "thinking_delta", "thinking": "look." })),
        delta(0, json!({ "type": "signature_delta", "signature": "c2ln" })),
        start(
            1,
            json!({ "type": "redacted_thinking", "data": "c2VhbGVk" }),
        ),
        start(2, json!({ "type": "text", "text": "" })),
        start(
            3,
            json!({ "type": "tool_use", "id": "toolu_1", "name": "weather", "input": {} }),
        ),
        delta(
            3,
            json!({ "type": "input_json_delta", "partial_json": "{\"city\":" }),
        ),
        delta(
            3,
            json!({ "type": "input_json_delta", "partial_json": "\"Oslo\"}" }),
        ),
        start(
            4,
            json!({ "type": "tool_use", "id": "toolu_2", "name": "weather", "input": {} }),
        ),
        delta(4, json!({ "type": "input_json_delta", "partial_json": "" })),
        json!({
            "type": "message_delta",
            "delta": { "stop_reason": "tool_use" },
            "usage": { "output_tokens": 50, "input_tokens": null },
        }),
        json!({ "type": "message_stop" }),
    ])
}

#[tokio::test]
async fn signed_thinking_goes_back_unchanged_with_both_results_in_one_message() {
    let mut harness = Harness::new(Provider::Anthropic).await;
    harness.script([thinks_and_calls(), says("Sunny.")]);
    harness.attach("a.jpg", "image/jpeg", PNG);
    harness.attach("b.pdf", "application/pdf", b"%PDF");
    let usage = harness.ask("hi").await.unwrap().usage();
    assert_eq!((usage.input_tokens(), usage.output_tokens()), (2310, 50));
    assert_eq!(harness.host.notes.lock().drafted, "");

    let request = &harness.received()[1];
    assert_eq!(request.headers["x-api-key"], KEY);
    let messages = &request.body["messages"];
    assert_eq!(
        messages[0]["content"][1]["source"]["media_type"],
        "image/png"
    );
    assert_eq!(messages[0]["content"][2]["type"], "document");
    assert_eq!(
        messages[1]["content"],
        json!([
            { "type": "thinking", "thinking": "I should look.", "signature": "c2ln" },
            { "type": "redacted_thinking", "data": "c2VhbGVk" },
            { "type": "tool_use", "id": "toolu_1", "name": "weather", "input": { "city": "Oslo" } },
            { "type": "tool_use", "id": "toolu_2", "name": "weather", "input": {} },
        ])
    );
    let results = &messages[2]["content"];
    assert_eq!(
        [&results[0]["content"], &results[1]["content"]],
        ["sunny in Oslo", "sunny in town"]
    );
}

#[tokio::test]
async fn thinking_whose_signature_is_refused_is_left_out_for_that_request_alone() {
    let mut harness = Harness::new(Provider::Anthropic).await;
    let stale = invalid("messages.1.content.0: Invalid `signature` in `thinking` block");
    harness.script([
        thinks_and_calls(),
        stale,
        says("a"),
        thinks_and_calls(),
        says("b"),
    ]);
    harness.answer("one").await;
    harness.answer("two").await;
    let bodies = harness.bodies();
    assert_eq!(bodies[2]["messages"][1]["content"][0]["type"], "tool_use");
    assert_eq!(bodies[4]["messages"][5]["content"][0]["type"], "thinking");
}

#[tokio::test]
async fn a_model_with_a_lower_output_limit_gets_that() {
    let mut harness = Harness::new(Provider::Anthropic).await;
    let too_many = invalid(
        "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for claude",
    );
    harness.script([too_many, says("Hello.")]);
    harness.answer("hi").await;
    assert_eq!(harness.bodies()[1]["max_tokens"], 8192);
}

#[tokio::test]
async fn a_refused_answer_runs_no_tool_and_a_cut_one_says_so() {
    let mut harness = Harness::new(Provider::Anthropic).await;
    let call = json!({ "type": "tool_use", "id": "toolu_1", "name": "weather", "input": {} });
    harness.script([
        message(json!([call]), "refusal"),
        message(json!([{ "type": "text", "text": "First," }]), "max_tokens"),
    ]);
    assert_eq!(harness.ask("one").await.unwrap().ending(), Ending::Refused);
    assert_eq!(harness.ask("two").await.unwrap().ending(), Ending::Cut);
    assert!(harness.host.notes.lock().ran.is_empty());
}
