//! Gemini's `generateContent`.

use axum::response::Response;
use lanegate_core::{AgentErrorKind, Ending};
use serde_json::{Value, json};

use super::harness::{Harness, KEY, PNG, events, whole};
use crate::Provider;

fn chunk(parts: Value, finish_reason: Option<&str>) -> Value {
    json!({
        "candidates": [{
            "content": { "role": "model", "parts": parts },
            "finishReason": finish_reason,
        }],
    })
}

pub(super) fn says(text: &str) -> Response {
    whole(chunk(json!([{ "text": text }]), Some("STOP")))
}

#[tokio::test]
async fn signed_parts_go_back_as_they_came_and_thoughts_are_not_shown() {
    let mut harness = Harness::with(Provider::Gemini, |settings| {
        settings.primary.model = "models/gemini".to_owned();
        settings.primary.max_tokens = Some(500);
    })
    .await;
    let signed = json!({
        "functionCall": { "id": "c1", "name": "weather", "args": { "city": "Oslo" } },
        "thoughtSignature": "c2ln",
    });
    let unsigned = json!({ "functionCall": { "name": "weather", "args": { "city": "Rome" } } });
    let mut last = chunk(json!([{ "text": "Sunny." }]), Some("STOP"));
    last["usageMetadata"] = json!({
        "promptTokenCount": 3000,
        "cachedContentTokenCount": 2048,
        "candidatesTokenCount": 5,
        "thoughtsTokenCount": 70,
    });
    harness.script([
        events(&[
            chunk(json!([{ "text": "musing", "thought": true }]), None),
            chunk(json!([{ "text": "Look" }]), None),
            chunk(json!([{ "text": "ing." }, signed, unsigned]), None),
            chunk(json!([{ "text": "" }]), Some("STOP")),
        ]),
        events(&[last]),
    ]);
    harness.attach("a.png", "image/png", PNG);
    assert_eq!(harness.answer("hi").await, "Sunny.");
    assert_eq!(harness.host.notes.lock().drafted, "Looking.Sunny.");
    assert_eq!(harness.tokens(), [3000, 75, 2048, 0]);

    let request = &harness.received()[1];
    assert_eq!(
        request.uri,
        "/v1/models/gemini:streamGenerateContent?alt=sse"
    );
    assert_eq!(request.headers["x-goog-api-key"], KEY);
    assert_eq!(
        request.body["generationConfig"],
        json!({ "maxOutputTokens": 500 })
    );
    let contents = &request.body["contents"];
    assert_eq!(
        contents[1]["parts"],
        json!([{ "text": "musing", "thought": true }, { "text": "Looking." }, signed, unsigned])
    );
    let oslo = json!({ "id": "c1", "name": "weather", "response": { "output": "sunny in Oslo" } });
    let rome = json!({ "name": "weather", "response": { "output": "sunny in Rome" } });
    assert_eq!(
        contents[2]["parts"],
        json!([{ "functionResponse": oslo }, { "functionResponse": rome }])
    );
}

#[tokio::test]
async fn a_blocked_prompt_is_sent_once() {
    let blocked = json!({ "promptFeedback": { "blockReason": "PROHIBITED_CONTENT" } });
    for response in [events(std::slice::from_ref(&blocked)), whole(blocked)] {
        let mut harness = Harness::new(Provider::Gemini).await;
        harness.script([response]);
        assert_eq!(
            harness.ask("hi").await.unwrap_err().kind(),
            AgentErrorKind::Filtered
        );
        assert_eq!(harness.bodies().len(), 1);
    }
}

#[tokio::test]
async fn an_answer_says_how_it_ended_and_a_malformed_call_is_asked_for_again() {
    let mut harness = Harness::new(Provider::Gemini).await;
    let ended = |reason| events(&[chunk(json!([{ "text": "First," }]), Some(reason))]);
    harness.script([
        ended("MAX_TOKENS"),
        ended("RECITATION"),
        ended("MALFORMED_FUNCTION_CALL"),
        says("Hello."),
    ]);
    for ending in [Ending::Cut, Ending::Filtered, Ending::Whole] {
        assert_eq!(harness.ask("hi").await.unwrap().ending(), ending);
    }
    assert!(
        harness.bodies()[3]
            .to_string()
            .contains("Your last tool call was malformed")
    );
}
