//! What happens when a model is down, slow to recover, or silent.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use lanegate_core::{Agent, AgentErrorKind};
use serde_json::json;

use super::harness::{Harness, PNG, refusal, says};
use crate::Provider;

/// An agent, and the servers of its two fallbacks. The first of those takes no files.
async fn chain() -> [Harness; 3] {
    let second = Harness::with(Provider::OpenAi, |settings| settings.primary.media.clear()).await;
    let third = Harness::new(Provider::OpenAi).await;
    let first = Harness::with(Provider::OpenAi, |settings| {
        for fallback in [&second, &third] {
            settings
                .fallbacks
                .push(fallback.model.settings.primary.clone());
        }
    })
    .await;
    first.host.notes.lock().parks = true;
    [first, second, third]
}

fn limited(seconds: u32) -> Response {
    refusal(429, &format!("Please try again in {seconds}s."))
}

#[tokio::test]
async fn each_model_gets_the_files_that_it_takes() {
    let [mut first, second, third] = chain().await;
    first.serve(|_| refusal(401, "No."));
    second.script([says("Blind."), refusal(400, "No."), refusal(400, "No.")]);
    third.serve(|_| says("Seen."));

    first.attach("a.png", "image/png", PNG);
    assert!(first.ask("look").await.unwrap().has_files_unread());
    first.attach("b.png", "image/png", PNG);
    assert!(!first.ask("look").await.unwrap().has_files_unread());
    assert!(!json!(second.bodies()).to_string().contains("base64"));
    assert!(third.bodies()[0].to_string().contains("base64"));
    assert_eq!(first.bodies().len(), 1);
}

#[tokio::test]
async fn when_all_fail_the_error_is_the_one_that_may_pass_soonest() {
    let [mut first, second, third] = chain().await;
    first.script([refusal(401, "bad key")]);
    second.script([limited(900)]);
    third.script([limited(60)]);
    let error = first.ask("hi").await.unwrap_err();
    assert_eq!(error.kind(), AgentErrorKind::RateLimited);
    assert_eq!(error.retry_after(), Some(Duration::from_secs(60)));
    assert!(error.to_string().contains("bad key"), "{error}");

    // Models that are cooling down are asked if no other is left.
    first.script([refusal(401, "bad key")]);
    second.script([says("Back.")]);
    assert_eq!(first.model.complete("hi").await.unwrap(), "Back.");
}

#[tokio::test]
async fn a_request_that_the_first_model_rejects_does_not_wait_for_a_fallback() {
    let [mut first, second, third] = chain().await;
    first.serve(|_| refusal(400, "No."));
    second.serve(|_| limited(60));
    third.serve(|_| limited(60));
    let error = first.ask("hi").await.unwrap_err();
    assert_eq!(error.kind(), AgentErrorKind::Rejected);
}

#[tokio::test]
async fn a_blocked_prompt_goes_to_no_other_model() {
    let [mut first, second, _] = chain().await;
    first.script([refusal(400, "Output blocked by content filtering policy")]);
    let error = first.ask("hi").await.unwrap_err();
    assert_eq!(error.kind(), AgentErrorKind::Filtered);
    assert!(second.bodies().is_empty());
}

#[tokio::test]
async fn a_turn_that_can_be_parked_does_not_sleep_through_a_wait() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.host.notes.lock().parks = true;
    harness.script([limited(20)]);
    let error = harness.ask("hi").await.unwrap_err();
    assert_eq!(error.retry_after(), Some(Duration::from_secs(20)));
    assert_eq!(harness.bodies().len(), 1);
}

#[tokio::test]
async fn a_stream_that_goes_silent_is_asked_for_again() {
    let mut harness = Harness::with(Provider::OpenAi, |settings| {
        settings.primary.request_timeout = Duration::from_secs(15);
    })
    .await;
    let event = json!({ "choices": [{ "delta": { "content": "Hel" } }] });
    let start = stream::iter([Ok::<_, Infallible>(format!("data: {event}\n\n"))]);
    let silent = Body::from_stream(start.chain(stream::pending())).into_response();
    harness.script([silent, says("Hello.")]);
    assert_eq!(harness.answer("hi").await, "Hello.");
    let failure = harness.host.notes.lock().api_calls[0]
        .failure
        .clone()
        .unwrap();
    assert_eq!(failure.message, "the server sent nothing for 3 s");
}
