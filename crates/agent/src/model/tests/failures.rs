//! How a turn goes on, or ends, after a provider's error.

use std::time::Duration;

use axum::response::{IntoResponse, Redirect};
use lanegate_core::AgentErrorKind;
use serde_json::json;

use super::harness::{Harness, PNG, error, refusal, says};
use crate::Provider;

#[tokio::test]
async fn a_long_wait_and_an_empty_account_are_not_waited_out() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.script([
        refusal(429, "Please try again in 5m0s."),
        error(
            429,
            json!({ "error": { "code": "insufficient_quota", "message": "No." } }),
        ),
    ]);
    let limited = harness.ask("one").await.unwrap_err();
    assert_eq!(
        (limited.kind(), limited.retry_after()),
        (AgentErrorKind::RateLimited, Some(Duration::from_secs(300)))
    );
    assert_eq!(
        harness.ask("two").await.unwrap_err().kind(),
        AgentErrorKind::OutOfCredit
    );
    assert_eq!(harness.bodies().len(), 2);
}

#[tokio::test]
async fn a_model_that_takes_no_images_answers_without_the_picture() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.script([
        refusal(404, "No endpoints found that support image input"),
        says("I cannot see it."),
    ]);
    harness.attach("a.png", "image/png", PNG);
    assert!(harness.ask("look").await.unwrap().has_files_unread());
    assert!(
        harness.bodies()[1]["messages"][1]["content"]
            .as_str()
            .unwrap()
            .contains("cannot open the attached files")
    );
}

#[tokio::test]
async fn tools_that_the_owner_wants_are_not_dropped() {
    let mut harness = Harness::new(Provider::OpenAi).await;
    harness.script([refusal(404, "No endpoints found that support tool use.")]);
    assert_eq!(
        harness.ask("hi").await.unwrap_err().kind(),
        AgentErrorKind::ToolsRefused
    );
    assert_eq!(harness.bodies().len(), 1);
}

#[tokio::test]
async fn a_redirect_takes_the_key_to_no_other_server() {
    let elsewhere = Harness::new(Provider::Anthropic).await;
    let mut harness = Harness::new(Provider::Anthropic).await;
    let away = Redirect::temporary(elsewhere.model.settings.primary.base_url.as_str());
    harness.script([
        Redirect::temporary("/moved").into_response(),
        away.into_response(),
    ]);
    assert!(
        harness
            .ask("hi")
            .await
            .unwrap_err()
            .to_string()
            .contains("a redirect to another server")
    );
    assert_eq!(harness.received()[1].uri, "/moved");
    assert!(elsewhere.received().is_empty());
}
