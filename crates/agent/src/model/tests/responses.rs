//! OpenAI's Responses API.

use axum::response::Response;
use lanegate_core::Ending;
use lanegate_model::Api;
use serde_json::{Value, json};

use super::harness::{Harness, PNG, events, refusal, whole};
use crate::{OpenAiApi, Provider};

const USE_RESPONSES: &str = "Function tools with reasoning_effort are not supported for \
    some-model in /v1/chat/completions. To use function tools, use /v1/responses or set \
    reasoning_effort to 'none'.";

async fn harness() -> Harness {
    Harness::with(Provider::OpenAi, |settings| {
        settings.primary.api = Some(OpenAiApi::Responses)
    })
    .await
}

fn message(text: &str, phase: &str) -> Value {
    let content = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
    json!({
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "phase": phase,
        "content": content,
    })
}

pub(super) fn says(text: &str) -> Response {
    whole(json!({
        "object": "response",
        "status": "completed",
        "error": null,
        "output": [message(text, "final_answer")],
    }))
}

#[tokio::test]
async fn a_tool_loop_sends_every_item_back_and_stores_nothing() {
    let mut harness = harness().await;
    let reasoning = json!({
        "type": "reasoning",
        "id": "rs_1",
        "summary": [],
        "encrypted_content": "c2VhbGVk",
    });
    let commentary = message("Looking.", "commentary");
    let call = json!({
        "type": "function_call",
        "id": "fc_1",
        "call_id": "call_1",
        "name": "weather",
        "arguments": r#"{"city":"Oslo"}"#,
    });
    let usage = json!({
        "input_tokens": 1500,
        "output_tokens": 40,
        "input_tokens_details": { "cached_tokens": 1024, "cache_write_tokens": 400 },
    });
    let done = |item: &Value| json!({ "type": "response.output_item.done", "item": item });
    harness.script([
        events(&[
            json!({
                "type": "response.created",
                "response": { "status": "in_progress", "error": null, "output": [] },
            }),
            json!({ "type": "response.reasoning_summary_text.delta", "delta": "musing" }),
            done(&reasoning),
            json!({ "type": "response.output_text.delta", "delta": "Looking." }),
            done(&commentary),
            json!({ "type": "response.function_call_arguments.delta", "delta": call["arguments"] }),
            done(&call),
            json!({
                "type": "response.completed",
                "response": { "status": "completed", "output": [reasoning, commentary, call] },
            }),
        ]),
        // Some proxies leave the output out of the last event.
        events(&[
            json!({ "type": "response.output_text.delta", "delta": "Sunny." }),
            done(&message("Sunny.", "final_answer")),
            json!({
                "type": "response.completed",
                "response": { "status": "completed", "output": [], "usage": usage },
            }),
        ]),
    ]);
    harness.attach("a.png", "image/png", PNG);
    harness.attach("b.pdf", "application/pdf", b"%PDF");
    assert_eq!(harness.answer("hi").await, "Sunny.");
    assert_eq!(harness.host.notes.lock().drafted, "Looking.Sunny.");
    assert_eq!(harness.tokens(), [1500, 40, 1024, 400]);

    let request = &harness.received()[1];
    assert_eq!(request.uri, "/v1/responses");
    assert_eq!(request.body["store"], false);
    assert_eq!(request.body["instructions"], "Be kind.");
    assert_eq!(request.body["tools"][0]["strict"], false);
    assert!(request.body.get("prompt_cache_options").is_none());
    let result =
        json!({ "type": "function_call_output", "call_id": "call_1", "output": "sunny in Oslo" });
    assert_eq!(
        request.body["input"].as_array().unwrap()[1..],
        [reasoning, commentary, call, result]
    );
    let parts = &request.body["input"][0]["content"];
    assert_eq!(
        [&parts[1]["type"], &parts[2]["type"]],
        ["input_image", "input_file"]
    );
}

#[tokio::test]
async fn openai_itself_gets_responses_and_a_proxy_gets_them_once_it_asks() {
    let official = Harness::with(Provider::OpenAi, |settings| {
        settings.primary.base_url = Provider::OpenAi.default_url().parse().unwrap();
    });
    assert_eq!(
        official.await.model.backends[0].client.api(),
        Api::Responses
    );

    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.script([refusal(400, USE_RESPONSES), says("a"), says("b")]);
    harness.answer("one").await;
    harness.answer("two").await;
    let uris: Vec<_> = harness
        .received()
        .into_iter()
        .map(|request| request.uri)
        .collect();
    assert_eq!(
        uris,
        ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    );
}

#[tokio::test]
async fn an_api_that_the_owner_has_chosen_is_kept() {
    let mut harness = Harness::with(Provider::OpenAi, |settings| {
        settings.primary.api = Some(OpenAiApi::ChatCompletions)
    })
    .await;
    harness.script([refusal(400, USE_RESPONSES)]);
    assert!(
        harness
            .ask("hi")
            .await
            .unwrap_err()
            .to_string()
            .contains("use /v1/responses")
    );
    assert_eq!(harness.bodies().len(), 1);
}

#[tokio::test]
async fn a_message_from_another_api_goes_back_in_its_neutral_form() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    let call = json!({
        "id": "call_1",
        "type": "function",
        "function": { "name": "weather", "arguments": "{}" },
    });
    let said =
        json!({ "content": "Looking.", "reasoning_content": "musing", "tool_calls": [call] });
    harness.script([
        whole(json!({ "choices": [{ "message": said }] })),
        refusal(400, USE_RESPONSES),
        says("done"),
    ]);
    harness.answer("hi").await;
    let input = &harness.bodies()[2]["input"];
    assert_eq!(
        input[1],
        json!({ "role": "assistant", "content": "Looking." })
    );
    assert_eq!(
        input[2],
        json!({
            "type": "function_call",
            "call_id": "call_1",
            "name": "weather",
            "arguments": "{}",
        })
    );
}

#[tokio::test]
async fn an_answer_says_how_it_ended() {
    let incomplete = |reason: &str| {
        events(&[
            json!({ "type": "response.output_text.delta", "delta": "First," }),
            json!({
                "type": "response.incomplete",
                "response": { "status": "incomplete", "incomplete_details": { "reason": reason } },
            }),
        ])
    };
    let refused =
        json!({ "type": "message", "content": [{ "type": "refusal", "refusal": "I decline." }] });
    let cases = [
        (incomplete("max_output_tokens"), "First,", Ending::Cut),
        (incomplete("content_filter"), "First,", Ending::Filtered),
        (
            whole(json!({ "status": "completed", "output": [refused] })),
            "I decline.",
            Ending::Refused,
        ),
    ];
    for (response, text, ending) in cases {
        let mut harness = harness().await;
        harness.script([response]);
        let answer = harness.ask("hi").await.unwrap();
        assert_eq!((answer.reply().text(), answer.ending()), (text, ending));
    }
}

#[tokio::test]
async fn an_error_in_a_stream_has_its_cause() {
    let failed = json!({
        "type": "response.failed",
        "response": { "status": "failed", "error": { "code": "invalid_prompt", "message": "No." } },
    });
    let error =
        json!({ "type": "error", "code": "insufficient_quota", "message": "No.", "param": null });
    for (event, reason) in [(failed, "content_policy_blocked"), (error, "billing")] {
        let mut harness = harness().await;
        harness.script([events(&[event])]);
        harness.ask("hi").await.unwrap_err();
        let calls = &harness.host.notes.lock().api_calls;
        assert_eq!(calls.len(), 1);
        assert_eq!(calls[0].failure.as_ref().unwrap().reason, reason);
    }
}
