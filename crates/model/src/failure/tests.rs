//! Each provider's errors, and what is made of them.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{Cause, Failure, Overflow};

fn failure(status: u16, body: &Value) -> Failure {
    Failure::of_response(status, &HeaderMap::new(), &body.to_string())
}

fn with_message(message: &str) -> Value {
    json!({ "error": { "message": message } })
}

fn with_code(code: &str, message: &str) -> Value {
    json!({ "error": { "code": code, "message": message } })
}

#[test]
fn the_cause_is_read_from_more_than_the_status() {
    let over_quota = "You exceeded your current quota, please check your plan and billing details.";
    let passed_on = json!({
        "error": {
            "message": "Provider returned error",
            "metadata": { "raw": with_message("Invalid schema for function 'a'").to_string() },
        },
    });
    let cases = [
        (
            401,
            with_code("invalid_api_key", "Incorrect API key provided"),
            Cause::BadKey,
        ),
        (
            400,
            json!([{ "error": { "message": "API key not valid.", "status": "INVALID_ARGUMENT" } }]),
            Cause::BadKey,
        ),
        (401, json!({ "error": "unauthorized" }), Cause::BadKey),
        (
            429,
            with_code("insufficient_quota", over_quota),
            Cause::NoCredit,
        ),
        (
            429,
            json!({ "error": { "message": over_quota, "status": "RESOURCE_EXHAUSTED" } }),
            Cause::RateLimit,
        ),
        (
            429,
            with_message(
                "Rate limit reached. Upgrade at https://console.groq.com/settings/billing",
            ),
            Cause::RateLimit,
        ),
        (
            402,
            with_message("This request requires more credits"),
            Cause::NoCredit,
        ),
        (
            400,
            with_message("Your credit balance is too low to access the Anthropic API."),
            Cause::NoCredit,
        ),
        (
            404,
            with_code("model_not_found", "The model `x` does not exist"),
            Cause::NoSuchModel,
        ),
        (
            404,
            json!({ "error": "model \"x\" not found, try pulling it first" }),
            Cause::NoSuchModel,
        ),
        (
            400,
            with_message("x/y is not a valid model ID"),
            Cause::NoSuchModel,
        ),
        (
            404,
            with_message("No endpoints found that support tool use."),
            Cause::NoTools,
        ),
        (
            400,
            json!({ "error": "registry.ollama.ai/library/x does not support tools" }),
            Cause::NoTools,
        ),
        (
            500,
            with_message("tools param requires --jinja flag"),
            Cause::NoTools,
        ),
        (
            400,
            json!({
                "object": "error",
                "message": "\"auto\" tool choice requires --enable-auto-tool-choice",
            }),
            Cause::NoTools,
        ),
        (
            404,
            with_message("No endpoints found that support image input"),
            Cause::NoFiles,
        ),
        (
            500,
            with_message("image input is not supported - hint: you may need to provide the mmproj"),
            Cause::NoFiles,
        ),
        (
            404,
            with_message(
                "This model is only supported in v1/responses and not in v1/chat/completions.",
            ),
            Cause::Rejected,
        ),
        (
            404,
            with_message("No endpoints found matching your data policy"),
            Cause::Rejected,
        ),
        (
            400,
            with_message("tools.1.custom.input_schema: input_schema does not support oneOf"),
            Cause::BadSchema,
        ),
        (400, passed_on, Cause::BadSchema),
        (
            400,
            with_code("content_filter", "The response was filtered"),
            Cause::Blocked,
        ),
        (
            400,
            with_code("tool_use_failed", "Failed to call a function."),
            Cause::Garbled,
        ),
        (
            413,
            with_message("Request exceeds the maximum allowed number of bytes."),
            Cause::TooLarge,
        ),
        (
            529,
            json!({ "error": { "type": "overloaded_error", "message": "Overloaded" } }),
            Cause::Outage,
        ),
        (502, json!("<html>Bad Gateway</html>"), Cause::Outage),
        (
            400,
            with_message("temperature must be below 2"),
            Cause::Rejected,
        ),
    ];
    for (status, body, cause) in cases {
        assert_eq!(failure(status, &body).cause, cause, "{body}");
    }
}

#[test]
fn an_overflow_gives_its_numbers() {
    let llama = json!({
        "error": {
            "message": "too long",
            "type": "exceed_context_size_error",
            "n_prompt_tokens": 2500,
            "n_ctx": 2048,
        },
    });
    let cases = [
        (400, llama, Some(2048), Some(2500)),
        (
            400,
            with_message("prompt is too long: 213462 tokens > 200000 maximum"),
            Some(200_000),
            Some(213_462),
        ),
        (
            400,
            with_message(
                "This model's maximum context length is 8,192 tokens. However, your messages \
                 resulted in 9,000 tokens.",
            ),
            Some(8192),
            Some(9000),
        ),
        (
            400,
            with_message(
                "This endpoint's maximum context length is 4096 tokens. However, you \
                 requested about 5000 tokens",
            ),
            Some(4096),
            Some(5000),
        ),
        (
            400,
            with_message(
                "The input token count (1196265) exceeds the maximum number of tokens allowed \
                 (1048575).",
            ),
            Some(1_048_575),
            Some(1_196_265),
        ),
        (
            413,
            with_message(
                "Request too large for model `x` on tokens per minute (TPM): Limit 8000, \
                 Requested 9500",
            ),
            Some(8000),
            Some(9500),
        ),
        (
            400,
            with_code(
                "context_length_exceeded",
                "Your input exceeds the context window of this model.",
            ),
            None,
            None,
        ),
        (
            400,
            json!({ "error": "the input length exceeds the context length" }),
            None,
            None,
        ),
    ];
    for (status, body, limit, used) in cases {
        assert_eq!(
            failure(status, &body).cause,
            Cause::Overflow(Overflow { limit, used }),
            "{body}"
        );
    }
}

#[test]
fn a_wait_is_read_wherever_it_is_given() {
    let wait = |header: Option<(&'static str, &str)>, body: Value| {
        let mut headers = HeaderMap::new();
        if let Some((name, value)) = header {
            headers.insert(name, value.parse().unwrap());
        }
        Failure::of_response(429, &headers, &body.to_string())
            .wait
            .map(|wait| wait.as_millis())
    };
    let gemini =
        json!({ "error": { "details": [{ "violations": [] }, { "retryDelay": "6.5s" }] } });
    assert_eq!(wait(Some(("retry-after", "2")), json!({})), Some(2000));
    assert_eq!(wait(Some(("retry-after-ms", "250")), json!({})), Some(250));
    assert_eq!(wait(None, gemini), Some(6500));
    assert_eq!(
        wait(
            None,
            with_message("Please try again in 8m24.5s. Need more tokens?")
        ),
        Some(504_500)
    );
    assert_eq!(
        wait(None, with_message("Please try again in 820ms.")),
        Some(820)
    );
    assert_eq!(
        wait(
            Some(("retry-after", "-1e999")),
            with_message("Please try again in a while.")
        ),
        None
    );
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(7200));
    assert!(wait(Some(("retry-after", &date)), json!({})) > Some(3_600_000));
}

#[test]
fn the_values_in_a_validation_error_stay_out_of_the_log() {
    let body = json!({
        "detail": [{
            "loc": ["body", "messages"],
            "msg": "Field required",
            "input": "a private word",
        }],
    });
    assert_eq!(
        failure(422, &body).to_string(),
        r#"HTTP 422: "Field required" at ["body","messages"]"#
    );
}
