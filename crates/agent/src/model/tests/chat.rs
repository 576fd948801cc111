//! Chat completions, as OpenAI and the compatible servers write them.

use axum::response::Response;
use lanegate_core::{Agent, Ending};
use serde_json::{Value, json};

use super::harness::{Harness, KEY, PNG, error, events, refusal, says, trickle, whole};
use crate::{MediaKind, Provider};

/// A stream of these deltas. It has no `[DONE]`, which some servers leave out.
fn deltas(deltas: &[Value], finish_reason: &str) -> Response {
    let mut chunks: Vec<_> = deltas
        .iter()
        .map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] }))
        .collect();
    chunks
        .push(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": finish_reason }] }));
    events(&chunks)
}

/// One streamed piece of a tool call.
fn piece(index: Value, id: Value, name: Value, arguments: &str) -> Value {
    json!({
        "tool_calls": [{
            "index": index,
            "id": id,
            "function": { "name": name, "arguments": arguments },
        }],
    })
}

fn weather_call() -> Value {
    piece(
        json!(0),
        json!("call_1"),
        json!("weather"),
        r#"{"city":"Oslo"}"#,
    )
}

#[tokio::test]
async fn a_streamed_answer_is_read_with_its_cached_tokens() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    let usage = json!({
        "prompt_tokens": 900,
        "completion_tokens": 7,
        "prompt_tokens_details": { "cached_tokens": 800 },
    });
    let first = json!({
        "choices": [{ "delta": { "role": "assistant", "content": "Grüße " } }],
        "usage": null,
    });
    // The second event is spread over two lines.
    harness.script([trickle(&format!(
        ": keep-alive\n\n\
         data: {first}\n\n\
         data:{{\"choices\":[{{\"delta\":\n\
         data: {{\"content\":\"😀\"}},\"finish_reason\":\"stop\"}}]}}\n\n\
         data: {{\"choices\":[],\"usage\":{usage}}}\n\ndata: [DONE]\n\n"
    ))]);
    assert_eq!(harness.answer("hi").await, "Grüße 😀");
    assert_eq!(harness.host.notes.lock().drafted, "Grüße 😀");
    assert_eq!(harness.tokens(), [900, 7, 800, 0]);

    let request = &harness.received()[0];
    assert_eq!(request.uri, "/v1/chat/completions");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(request.body["model"], "some-model-max");
    assert_eq!(
        request.body["stream_options"],
        json!({ "include_usage": true })
    );
}

#[tokio::test]
async fn streamed_calls_are_told_apart_however_a_server_marks_them() {
    let null = || Value::Null;
    let name = || json!("weather");
    let oslo = r#"{"city":"Oslo"}"#;
    let rome = r#"{"city":"Rome"}"#;
    let by_index = vec![
        piece(json!(0), json!("a"), name(), r#"{"city":"#),
        piece(json!(1), json!("b"), name(), r#"{"city":"#),
        piece(json!(0), null(), null(), r#""Oslo"}"#),
        piece(json!(1), json!(""), json!(""), r#""Rome"}"#),
    ];
    let with_no_index = vec![
        piece(null(), json!("a"), name(), oslo),
        piece(null(), json!("b"), name(), rome),
    ];
    let with_one_index = vec![
        piece(json!(0), json!("a"), name(), oslo),
        piece(json!(0), json!("b"), name(), rome),
    ];
    let with_no_id = vec![
        piece(json!(0), null(), name(), oslo),
        piece(json!(0), null(), name(), rome),
    ];
    let with_one_id = vec![
        piece(json!(0), json!("a"), name(), oslo),
        piece(json!(1), json!("a"), name(), rome),
    ];
    let with_repeats = vec![
        piece(json!(0), json!("a"), name(), r#"{"city":"#),
        piece(json!(0), json!("a"), name(), r#""Oslo"}"#),
        piece(json!(1), json!("b"), name(), r#"{"city":"#),
        piece(json!(1), json!("c"), null(), r#""Rome"}"#),
    ];
    for pieces in [
        by_index,
        with_no_index,
        with_one_index,
        with_no_id,
        with_one_id,
        with_repeats,
    ] {
        let mut harness = Harness::new(Provider::OpenAi).await;
        harness.script([deltas(&pieces, "tool_calls"), says("done")]);
        harness.answer("hi").await;
        assert_eq!(
            harness.host.notes.lock().ran,
            [json!({ "city": "Oslo" }), json!({ "city": "Rome" })],
            "{pieces:?}"
        );
        let messages = &harness.bodies()[1]["messages"];
        assert_eq!(
            messages[3]["tool_call_id"],
            messages[2]["tool_calls"][0]["id"]
        );
        assert_eq!(
            messages[4]["tool_call_id"],
            messages[2]["tool_calls"][1]["id"]
        );
        assert_ne!(messages[3]["tool_call_id"], messages[4]["tool_call_id"]);
    }
}

#[tokio::test]
async fn empty_arguments_run_and_broken_ones_go_back_to_the_model() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    let calls = [
        piece(json!(0), json!("a"), json!("weather"), ""),
        piece(json!(1), json!("b"), json!("weather"), "{\"ci"),
    ];
    harness.script([deltas(&calls, "tool_calls"), says("done")]);
    assert_eq!(harness.answer("hi").await, "done");
    assert_eq!(harness.host.notes.lock().ran, [json!({})]);
    let messages = &harness.bodies()[1]["messages"];
    assert_eq!(messages[2]["tool_calls"][1]["function"]["arguments"], "{}");
    assert!(
        messages[4]["content"]
            .as_str()
            .unwrap()
            .contains("not a valid JSON object")
    );
}

#[tokio::test]
async fn a_call_that_was_cut_never_runs_and_is_not_asked_for_forever() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.serve(|_| deltas(&[weather_call()], "length"));
    assert_eq!(harness.ask("hi").await.unwrap().ending(), Ending::Cut);
    assert!(harness.host.notes.lock().ran.is_empty());
    assert_eq!(harness.bodies().len(), 3);
}

#[tokio::test]
async fn reasoning_goes_back_in_the_field_that_it_came_in_and_is_never_shown() {
    for field in ["reasoning", "reasoning_content"] {
        let mut harness = Harness::new(Provider::OpenAi).await;
        let first = [
            json!({ field: "I wonder" }),
            json!({ field: " a lot." }),
            json!({ "content": "Wait." }),
            weather_call(),
        ];
        harness.script([
            deltas(&first, "tool_calls"),
            deltas(&[json!({ "content": "<think>hm</think>Sunny." })], "stop"),
        ]);
        assert_eq!(harness.answer("hi").await, "Sunny.");
        let said = &harness.bodies()[1]["messages"][2];
        assert_eq!(said[field], "I wonder a lot.");
        assert_eq!(
            said.as_object().unwrap().keys().collect::<Vec<_>>(),
            ["role", "content", "tool_calls", field]
        );
        let notes = harness.host.notes.lock();
        assert_eq!(notes.drafted, "Wait.Sunny.");
        assert_eq!(notes.lead_ins, ["Wait."]);
    }
}

#[tokio::test]
async fn a_model_whose_template_opens_its_reasoning_is_not_streamed_until_that_ends() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.serve(|_| {
        deltas(
            &[
                json!({ "content": "musing" }),
                json!({ "content": "\n</think>\n\nHello." }),
            ],
            "stop",
        )
    });
    assert_eq!(harness.answer("one").await, "Hello.");
    harness.host.notes.lock().drafted.clear();
    assert_eq!(harness.answer("two").await, "Hello.");
    assert_eq!(harness.host.notes.lock().drafted, "Hello.");
    harness.script([deltas(
        &[json!({ "content": "musing with no end" })],
        "length",
    )]);
    assert_eq!(harness.answer("three").await, "");
}

#[tokio::test]
async fn a_server_that_takes_no_user_after_a_result_gets_an_assistant_between() {
    let mut harness = Harness::with(Provider::OpenAi, |settings| settings.max_steps = 2).await;
    let complaint = refusal(400, "Unexpected role 'user' after role 'tool'");
    harness.script([
        deltas(&[weather_call()], "tool_calls"),
        complaint,
        says("done"),
    ]);
    harness.answer("hi").await;
    let messages = harness.bodies()[2]["messages"].as_array().unwrap().clone();
    let roles: Vec<_> = messages.iter().map(|message| &message["role"]).collect();
    assert_eq!(roles[3..], ["tool", "assistant", "user"]);
}

#[tokio::test]
async fn openrouters_reasoning_blocks_go_back_whole_with_their_signatures() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    let text = |text: &str, signature: Value| {
        json!({
            "type": "reasoning.text",
            "text": text,
            "signature": signature,
            "format": "anthropic-claude-v1",
            "index": 0,
        })
    };
    let encrypted =
        json!({ "type": "reasoning.encrypted", "data": "c2VhbGVk", "id": "call_1", "index": 0 });
    let blocks = [
        text("One, ", Value::Null),
        text("two.", Value::Null),
        text("", json!("c2ln")),
        encrypted.clone(),
    ];
    let mut first = blocks
        .map(|block| json!({ "reasoning_details": [block] }))
        .to_vec();
    first.push(weather_call());
    harness.script([deltas(&first, "tool_calls"), says("done")]);
    harness.answer("hi").await;
    assert_eq!(
        harness.bodies()[1]["messages"][2]["reasoning_details"],
        json!([text("One, two.", json!("c2ln")), encrypted])
    );
}

#[tokio::test]
async fn geminis_signature_on_a_call_goes_back() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    let signature = json!({ "google": { "thought_signature": "c2ln" } });
    let mut call = weather_call();
    call["tool_calls"][0]["extra_content"] = signature.clone();
    // This endpoint says `stop` after a call.
    harness.script([deltas(&[call], "stop"), says("done")]);
    assert_eq!(harness.answer("hi").await, "done");
    assert_eq!(
        harness.bodies()[1]["messages"][2]["tool_calls"][0]["extra_content"],
        signature
    );
}

#[tokio::test]
async fn mistrals_thinking_parts_are_not_the_answer() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    let thinking =
        json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "musing" }] });
    harness.script([deltas(
        &[json!({ "content": [thinking, { "type": "text", "text": "Hello." }] })],
        "stop",
    )]);
    assert_eq!(harness.answer("hi").await, "Hello.");
}

#[tokio::test]
async fn a_server_that_refuses_its_own_reasoning_is_asked_without() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.script([
        deltas(
            &[json!({ "reasoning": "hm" }), weather_call()],
            "tool_calls",
        ),
        refusal(
            400,
            "'messages.2' : for 'role:assistant' property 'reasoning' is unsupported",
        ),
        says("done"),
    ]);
    assert_eq!(harness.answer("hi").await, "done");
    let said = &harness.bodies()[2]["messages"][2];
    assert!(
        said.get("reasoning").is_none() && said["tool_calls"][0]["id"] == "call_1",
        "{said}"
    );
}

#[tokio::test]
async fn a_servers_complaint_changes_this_request_and_later_ones() {
    let mistral = json!({
        "object": "error",
        "type": "invalid_request_error",
        "message": {
            "detail": [{
                "type": "extra_forbidden",
                "loc": ["body", "stream_options"],
                "msg": "Extra inputs are not permitted",
            }],
        },
    });
    type Holds = fn(&Value) -> bool;
    let cases: [(Response, Holds); 4] = [
        (error(422, mistral), |body| {
            body.get("stream_options").is_none()
        }),
        (
            refusal(
                400,
                "Unsupported parameter: 'max_tokens' is not supported with this model. Use \
                 'max_completion_tokens' instead.",
            ),
            |body| body["max_completion_tokens"] == 100 && body.get("max_tokens").is_none(),
        ),
        (
            refusal(
                400,
                "Your organization must be verified to stream this model.",
            ),
            |body| body["stream"] == false,
        ),
        (
            refusal(
                400,
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            ),
            |body| body["messages"][2]["reasoning_content"].is_string(),
        ),
    ];
    for (complaint, holds) in cases {
        let mut harness = Harness::with(Provider::OpenAi, |settings| {
            settings.primary.max_tokens = Some(100)
        })
        .await;
        harness.script([says("a"), complaint, says("b"), says("c")]);
        for text in ["one", "two", "three"] {
            harness.answer(text).await;
        }
        let bodies = harness.bodies();
        assert!(
            !holds(&bodies[1]) && holds(&bodies[2]) && holds(&bodies[3]),
            "{}",
            bodies[3]
        );
    }
}

#[tokio::test]
async fn an_answer_says_how_it_ended() {
    let cases = [
        (
            json!({ "content": "First," }),
            "length",
            "First,",
            Ending::Cut,
        ),
        (
            json!({ "content": "Well" }),
            "content_filter",
            "Well",
            Ending::Filtered,
        ),
        (
            json!({ "content": null, "refusal": "I decline." }),
            "stop",
            "I decline.",
            Ending::Refused,
        ),
        (
            json!({ "reasoning_content": "Too much thought" }),
            "length",
            "",
            Ending::Cut,
        ),
    ];
    for (message, finish_reason, text, ending) in cases {
        let unstreamed =
            whole(json!({ "choices": [{ "message": message, "finish_reason": finish_reason }] }));
        for response in [deltas(&[message], finish_reason), unstreamed] {
            let mut harness = Harness::new(Provider::OpenAi).await;
            harness.script([response]);
            let answer = harness.ask("hi").await.unwrap();
            assert_eq!((answer.reply().text(), answer.ending()), (text, ending));
        }
    }
}

#[tokio::test]
async fn an_empty_answer_is_asked_for_again_but_not_forever() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.script([says(""), says("<think>only this</think>"), says("Hello.")]);
    assert_eq!(harness.answer("hi").await, "Hello.");
    harness.serve(|_| says(" "));
    assert_eq!(
        harness.ask("again").await.unwrap_err().to_string(),
        "the model's answer is empty"
    );
    assert_eq!(harness.bodies().len(), 6);
}

#[tokio::test]
async fn files_and_extra_fields_are_in_the_request() {
    let mut harness = Harness::with(Provider::OpenAi, |settings| {
        settings.primary.media.push(MediaKind::Audio);
        settings.primary.base_url.set_query(Some("api-version=1"));
        let extra = json!({
            "reasoning_effort": "low",
            "tool_choice": "auto",
            "stream_options": { "include_obfuscation": false },
        });
        settings.primary.extra_body = extra.as_object().unwrap().clone();
    })
    .await;
    harness.attach("a.jpg", "image/jpeg", PNG);
    harness.attach("b.pdf", "application/pdf", b"%PDF");
    harness.attach("c.mp3", "audio/mpeg", b"ID3");
    harness.script([says("seen")]);
    harness.answer("look").await;
    let request = &harness.received()[0];
    assert_eq!(request.uri, "/v1/chat/completions?api-version=1");
    assert_eq!(
        [
            &request.body["reasoning_effort"],
            &request.body["tool_choice"]
        ],
        ["low", "auto"]
    );
    assert_eq!(
        request.body["stream_options"],
        json!({ "include_usage": true, "include_obfuscation": false })
    );
    let parts = &request.body["messages"][1]["content"];
    assert!(
        parts[1]["image_url"]["url"]
            .as_str()
            .unwrap()
            .starts_with("data:image/png;base64,")
    );
    assert_eq!(
        parts[2]["file"],
        json!({ "filename": "b.pdf", "file_data": "data:application/pdf;base64,JVBERg==" })
    );
    assert_eq!(
        parts[3]["input_audio"],
        json!({ "data": "SUQz", "format": "mp3" })
    );

    harness.script([says("a summary")]);
    harness.model.complete("sum up").await.unwrap();
    assert!(harness.bodies()[1].get("tool_choice").is_none());
}
