//! A small context window, when nothing can be summarized.

use axum::response::Response;
use lanegate_core::{AgentErrorKind, Ending, Entry, Role};
use serde_json::{Value, json};

use super::harness::{Harness, error, refusal, says, whole};
use crate::Provider;

/// Refuses as llama.cpp does with a window of 2,000 tokens, each of four bytes.
fn overflow(body: &Value) -> Option<Response> {
    let tokens = body.to_string().len() / 4;
    let full = json!({
        "type": "exceed_context_size_error",
        "message": "full",
        "n_prompt_tokens": tokens,
        "n_ctx": 2000,
    });
    (tokens > 2000).then(|| error(400, json!({ "error": full })))
}

fn long_history() -> Vec<Entry> {
    let exchange = |number| {
        [
            Entry::new(Role::User, format!("fact{number} {}", "é".repeat(300))),
            Entry::new(Role::Assistant, "ok"),
        ]
    };
    (0..40).flat_map(exchange).collect()
}

#[tokio::test]
async fn the_oldest_history_goes_and_the_limit_is_paid_for_once() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.serve(|body| overflow(body).unwrap_or_else(|| says("Hello.")));
    harness.history = long_history();
    for text in ["one", "two", "three"] {
        assert_eq!(harness.answer(text).await, "Hello.");
    }
    let bodies = harness.bodies();
    assert_eq!(bodies.len(), 4);
    let last = bodies[3].to_string();
    assert!(
        last.contains("fact39") && !last.contains("fact0 "),
        "{last}"
    );
    assert_eq!(bodies[3]["messages"][1]["role"], "user");
}

#[tokio::test]
async fn an_error_without_numbers_is_narrowed_down() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.serve(|body| match overflow(body) {
        Some(_) => refusal(400, "Your input exceeds the context window of this model."),
        None => says("Hello."),
    });
    harness.history = long_history();
    assert_eq!(harness.answer("hi").await, "Hello.");
}

#[tokio::test]
async fn a_huge_tool_result_is_cut_and_the_tool_does_not_run_again() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    let call = |id: &str, times: u32| {
        json!({
            "id": id,
            "function": { "name": "weather", "arguments": { "city": "Tromsø", "times": times } },
        })
    };
    harness.script([whole(
        json!({ "choices": [{ "message": { "tool_calls": [call("a", 5000), call("b", 1)] } }] }),
    )]);
    harness.serve(|body| overflow(body).unwrap_or_else(|| says("Sunny.")));
    harness.history = vec![
        Entry::new(Role::User, "my cat is Miso"),
        Entry::new(Role::Assistant, "ok"),
    ];
    assert_eq!(harness.answer("hi").await, "Sunny.");
    assert_eq!(harness.host.notes.lock().ran.len(), 2);
    let messages = harness.bodies().pop().unwrap()["messages"].take();
    assert_eq!(messages[1]["content"], "my cat is Miso");
    assert!(
        messages[5]["content"]
            .as_str()
            .unwrap()
            .ends_with("does not fit in your context window.]")
    );
    assert_eq!(messages[6]["content"], "sunny in Tromsø");
}

#[tokio::test]
async fn a_message_that_cannot_fit_fails_alone() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.serve(|body| overflow(body).unwrap_or_else(|| says("Hello.")));
    harness.answer("my cat is Miso").await;
    assert_eq!(
        harness.ask(&"word ".repeat(5000)).await.unwrap_err().kind(),
        AgentErrorKind::ContextFull
    );
    harness.attach("log.txt", "text/plain", "line\n".repeat(5000).as_bytes());
    assert!(harness.ask("read this").await.unwrap().has_files_unread());
    assert!(harness.bodies().pop().unwrap().to_string().contains("Miso"));
}

#[tokio::test]
async fn an_answer_that_fills_the_window_is_asked_for_again_with_more_room() {
    let cut = || {
        let choice = json!({ "message": { "content": "The" }, "finish_reason": "length" });
        whole(json!({
            "choices": [choice],
            "usage": { "prompt_tokens": 2040, "completion_tokens": 8 },
        }))
    };
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.history = long_history();
    harness.script([cut(), says("The whole answer.")]);
    assert_eq!(harness.answer("hi").await, "The whole answer.");
    harness.script([cut(), cut()]);
    assert_eq!(harness.ask("again").await.unwrap().ending(), Ending::Cut);

    let mut harness = Harness::with(Provider::OpenAi, |settings| {
        settings.primary.max_tokens = Some(8)
    })
    .await;
    harness.history = long_history();
    harness.script([cut()]);
    assert_eq!(harness.ask("hi").await.unwrap().ending(), Ending::Cut);
}

#[tokio::test]
async fn the_long_arguments_of_earlier_calls_make_room_too() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.serve(|body| {
        let results = body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "tool");
        let call = json!({
            "function": { "name": "weather", "arguments": { "report": "x".repeat(3000) } },
        });
        let next = whole(json!({ "choices": [{ "message": { "tool_calls": [call] } }] }));
        overflow(body).unwrap_or(if results.count() < 6 {
            next
        } else {
            says("Done.")
        })
    });
    assert_eq!(harness.answer("hi").await, "Done.");
    assert_eq!(harness.host.notes.lock().ran.len(), 6);
}

#[tokio::test]
async fn a_max_tokens_that_fills_the_window_is_lowered() {
    let mut harness = Harness::with(Provider::OpenAi, |settings| {
        settings.primary.max_tokens = Some(4096)
    })
    .await;
    let full =
        "This model's maximum context length is 4096 tokens. However, you requested 4296 tokens";
    harness.script([refusal(400, full), says("Hello.")]);
    assert_eq!(harness.answer("hi").await, "Hello.");
    assert_eq!(harness.bodies()[1]["max_tokens"], 1024);
}
