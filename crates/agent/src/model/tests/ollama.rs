//! Ollama's chat API.

use axum::response::Response;
use serde_json::{Value, json};

use super::harness::{Harness, KEY, PNG, trickle, whole};
use crate::Provider;

fn lines(lines: &[Value]) -> Response {
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    trickle(&text)
}

pub(super) fn says(text: &str) -> Response {
    whole(json!({
        "message": { "role": "assistant", "content": text },
        "done": true,
        "done_reason": "stop",
    }))
}

#[tokio::test]
async fn each_result_is_a_message_and_the_window_is_asked_for() {
    let mut harness = Harness::with(Provider::Ollama, |settings| {
        settings
            .primary
            .extra_body
            .insert("options".to_owned(), json!({ "temperature": 0.2 }));
    })
    .await;
    let call = |city: &str| {
        let call =
            json!({ "function": { "index": 0, "name": "weather", "arguments": { "city": city } } });
        json!({
            "message": { "role": "assistant", "content": "", "tool_calls": [call] },
            "done": false,
        })
    };
    let done = json!({
        "message": { "content": "" },
        "done": true,
        "done_reason": "stop",
        "prompt_eval_count": 30,
        "eval_count": 9,
    });
    let thinking = json!({ "message": { "content": "", "thinking": "musing" }, "done": false });
    harness.script([
        lines(&[thinking, call("Oslo"), call("Rome"), done.clone()]),
        lines(&[
            json!({ "message": { "content": "Sunny." }, "done": false }),
            done,
        ]),
    ]);
    harness.attach("a.png", "image/png", PNG);
    assert_eq!(harness.answer("hi").await, "Sunny.");
    assert_eq!(harness.tokens(), [30, 9, 0, 0]);

    let request = &harness.received()[1];
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        request.body["options"],
        json!({ "num_ctx": 32768, "temperature": 0.2 })
    );
    assert_eq!(request.body["truncate"], false);
    let messages = &request.body["messages"];
    assert_eq!(messages[1]["images"].as_array().unwrap().len(), 1);
    assert_eq!(messages[2]["thinking"], "musing");
    assert_eq!(
        [&messages[3]["content"], &messages[4]["content"]],
        ["sunny in Oslo", "sunny in Rome"]
    );
    assert_eq!(messages[4]["tool_name"], "weather");
}

#[tokio::test]
async fn a_stream_that_ends_early_or_fails_is_no_answer() {
    let mut harness =
        Harness::with(Provider::Ollama, |settings| settings.primary.api_key = None).await;
    let start = json!({ "message": { "content": "Half" }, "done": false });
    let crash = json!({ "error": "an error was encountered while running the model" });
    harness.script([
        lines(std::slice::from_ref(&start)),
        lines(&[start, crash]),
        says("Whole."),
    ]);
    assert_eq!(harness.answer("hi").await, "Whole.");
    assert!(!harness.received()[0].headers.contains_key("authorization"));
}
