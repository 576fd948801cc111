//! Error responses, as `{"error": "the cause, and how to fix it"}`.

use std::time::Duration;

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use lanegate_store::StoreError;
use serde_json::json;
use tokio::time::timeout;

const WRITE_DEADLINE: Duration = Duration::from_secs(30);

pub(crate) struct Problem(pub(crate) StatusCode, pub(crate) String);

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

impl Problem {
    pub(crate) fn bad_request(reason: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, reason.into())
    }

    pub(crate) fn unauthorized(reason: impl Into<String>) -> Self {
        Self(StatusCode::UNAUTHORIZED, reason.into())
    }

    pub(crate) fn not_found(reason: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, reason.into())
    }

    pub(crate) fn conflict(reason: impl Into<String>) -> Self {
        Self(StatusCode::CONFLICT, reason.into())
    }

    pub(crate) fn wrong_method() -> Self {
        Self(
            StatusCode::METHOD_NOT_ALLOWED,
            "this route takes another method; see the Allow header".to_owned(),
        )
    }

    pub(crate) fn too_many(reason: impl Into<String>) -> Self {
        Self(StatusCode::TOO_MANY_REQUESTS, reason.into())
    }

    /// The store's own error can name files, so it goes only to the log.
    pub(crate) fn not_stored() -> Self {
        Self(
            StatusCode::SERVICE_UNAVAILABLE,
            "the store is not working, and nothing was stored. Try again".to_owned(),
        )
    }
}

/// Waits for a write, but not through a whole outage. A node that has lost its connection in the
/// middle of a commit writes nothing else until it has learnt how that one ended.
///
/// A write that has timed out may still be stored. So the error names its `key`, with which the
/// client can repeat it safely.
pub(crate) async fn stored_in_time<T>(
    write: impl Future<Output = Result<T, StoreError>>,
    key: Option<&str>,
) -> Result<T> {
    if let Ok(result) = timeout(WRITE_DEADLINE, write).await {
        return Ok(result?);
    }
    let mut reason = "the store did not answer in time. Try again".to_owned();
    if let Some(key) = key {
        reason += &format!(" with the idempotency key {key}, because it may still store this");
    }
    Err(Problem(StatusCode::SERVICE_UNAVAILABLE, reason))
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        tracing::warn!("a request has failed: {error}");
        Self::not_stored()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.0, Json(json!({ "error": self.1 }))).into_response();
        let headers = response.headers_mut();
        match self.0 {
            StatusCode::UNAUTHORIZED => {
                headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
            }
            _ => {}
        }
        response
    }
}
