//! Later turns get the earlier turns' tool calls and pictures, on every API.

use axum::response::Response;
use serde_json::{Value, json};

use super::caching::remove_marks;
use super::harness::{self, Harness, PNG, refusal, whole};
use super::{anthropic, gemini, ollama, responses};
use crate::{OpenAiApi, Provider};

const SIGNATURE: &str = "c2lnbmVk";
const ID: &str = "same_id";

struct Api {
    provider: Provider,
    api: Option<OpenAiApi>,
    /// The field that holds a request's messages.
    list: &'static str,
    says: fn(&str) -> Response,
    /// An answer that calls a tool, with reasoning.
    calls: Value,
}

fn apis() -> [Api; 5] {
    let args = json!({ "city": "Oslo" });
    let function = json!({ "name": "weather", "arguments": args });
    let chat_call = json!({ "id": ID, "type": "function", "function": function });
    [
        Api {
            provider: Provider::OpenAi,
            api: Some(OpenAiApi::Responses),
            list: "input",
            says: responses::says,
            calls: json!({ "output": [
                { "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE },
                { "type": "function_call", "call_id": ID, "name": "weather", "arguments": args },
            ] }),
        },
        Api {
            provider: Provider::OpenAi,
            api: None,
            list: "messages",
            says: harness::says,
            calls: json!({ "choices": [{
                "message": { "reasoning_content": SIGNATURE, "tool_calls": [chat_call] },
            }] }),
        },
        Api {
            provider: Provider::Anthropic,
            api: None,
            list: "messages",
            says: anthropic::says,
            calls: json!({ "content": [
                { "type": "thinking", "thinking": "", "signature": SIGNATURE },
                { "type": "tool_use", "id": ID, "name": "weather", "input": args },
            ] }),
        },
        Api {
            provider: Provider::Gemini,
            api: None,
            list: "contents",
            says: gemini::says,
            calls: json!({ "candidates": [{ "content": { "parts": [{
                "functionCall": { "id": ID, "name": "weather", "args": args },
                "thoughtSignature": SIGNATURE,
            }] } }] }),
        },
        Api {
            provider: Provider::Ollama,
            api: None,
            list: "messages",
            says: ollama::says,
            calls: json!({
                "message": { "thinking": SIGNATURE, "tool_calls": [chat_call] },
                "done": true,
            }),
        },
    ]
}

impl Api {
    async fn harness(&self) -> Harness {
        let mut harness =
            Harness::with(self.provider, |settings| settings.primary.api = self.api).await;
        harness.is_streamed = false;
        let says = self.says;
        harness.serve(move |_| says("Sunny."));
        harness
    }

    async fn use_tool(&self, harness: &mut Harness) {
        harness.script([whole(self.calls.clone())]);
        assert_eq!(harness.answer("weather?").await, "Sunny.");
    }
}

fn last_request(harness: &Harness) -> String {
    harness.bodies().pop().unwrap().to_string()
}

#[tokio::test]
async fn each_request_begins_with_the_last_though_call_ids_repeat() {
    for api in apis() {
        let mut harness = api.harness().await;
        harness.attach("a.png", "image/png", PNG);
        api.use_tool(&mut harness).await;
        api.use_tool(&mut harness).await;
        harness.answer("thanks").await;

        let mut lists = Vec::new();
        for mut body in harness.bodies() {
            remove_marks(&mut body);
            lists.push(body[api.list].as_array().unwrap().clone());
        }
        assert_eq!(lists.len(), 5);
        for pair in lists.windows(2) {
            assert!(pair[1].starts_with(&pair[0]), "{pair:#?}");
        }
        let last = last_request(&harness);
        // An id is in its call and in its result.
        for part in [SIGNATURE, "sunny in Oslo", ID, "call00001"] {
            assert_eq!(last.matches(part).count(), 2, "{part} in {last}");
        }
        assert_eq!(last.matches("iVBORw0KGgo").count(), 1, "{last}");
    }
}

#[tokio::test]
async fn another_model_gets_the_results_without_the_reasoning_or_the_ids() {
    for first in apis() {
        let mut earlier = first.harness().await;
        first.use_tool(&mut earlier).await;
        for second in apis() {
            let mut later = second.harness().await;
            later.history = earlier.history.clone();
            later.answer("thanks").await;
            let request = last_request(&later);
            assert!(request.contains("sunny in Oslo"), "{request}");
            assert!(
                !request.contains(SIGNATURE) && !request.contains(ID),
                "{request}"
            );
        }
    }
}

#[tokio::test]
async fn reasoning_is_not_sent_after_a_change_to_what_came_before_it() {
    let [_, _, claude, ..] = apis();
    let mut harness = claude.harness().await;
    claude.use_tool(&mut harness).await;
    harness.model.settings.system_prompt = "Be brief.".to_owned();
    claude.use_tool(&mut harness).await;
    harness.answer("thanks").await;
    let last = last_request(&harness);
    assert_eq!(last.matches(SIGNATURE).count(), 1, "{last}");
    assert_eq!(last.matches("sunny in Oslo").count(), 2, "{last}");
}

#[tokio::test]
async fn a_server_that_refuses_what_is_remembered_still_answers() {
    let [_, chat, ..] = apis();
    let mut harness = chat.harness().await;
    harness.attach("a.png", "image/png", PNG);
    chat.use_tool(&mut harness).await;

    harness.script([refusal(400, "Invalid signature")]);
    harness.answer("one").await;
    harness.answer("two").await;
    let request = last_request(&harness);
    assert!(!request.contains(SIGNATURE) && request.contains("sunny in Oslo"));

    harness.script([refusal(400, "unsupported image")]);
    assert!(!harness.ask("three").await.unwrap().has_files_unread());
    let request = last_request(&harness);
    assert!(!request.contains("base64") && request.contains("sunny in Oslo"));

    harness.script([refusal(400, "No.")]);
    harness.answer("four").await;
    assert!(!last_request(&harness).contains("sunny in Oslo"));
}

#[tokio::test]
async fn a_full_window_takes_the_results_before_any_words() {
    let [_, chat, ..] = apis();
    let mut harness = chat.harness().await;
    let call = json!({ "function": { "name": "weather", "arguments": { "times": 1000 } } });
    harness.script([whole(
        json!({ "choices": [{ "message": { "tool_calls": [call] } }] }),
    )]);
    harness.answer("my cat is Miso").await;
    harness.script([refusal(
        400,
        "This model's maximum context length is 2000 tokens",
    )]);
    harness.answer("thanks").await;
    let request = last_request(&harness);
    assert!(
        request.contains("Miso") && !request.contains("sunny in"),
        "{request}"
    );
}
