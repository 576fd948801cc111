//! A refusal, as `{"error": "the cause and the mend"}`.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use lanegate_store::StoreError;
use serde_json::json;

pub(crate) struct Problem(pub(crate) StatusCode, pub(crate) String);

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

impl Problem {
    pub(crate) fn bad_request(why: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, why.into())
    }

    pub(crate) fn unauthorized(why: impl Into<String>) -> Self {
        Self(StatusCode::UNAUTHORIZED, why.into())
    }

    pub(crate) fn not_found(why: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, why.into())
    }

    pub(crate) fn wrong_method() -> Self {
        Self(
            StatusCode::METHOD_NOT_ALLOWED,
            "this route takes another method; see the Allow header".to_owned(),
        )
    }

    pub(crate) fn too_many(why: impl Into<String>) -> Self {
        Self(StatusCode::TOO_MANY_REQUESTS, why.into())
    }

    /// The store's own words name files, so they go to the log alone.
    pub(crate) fn not_stored() -> Self {
        Self(
            StatusCode::SERVICE_UNAVAILABLE,
            "the store is not working, and nothing was taken. Try again".to_owned(),
        )
    }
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
        let header = match self.0 {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response
            .headers_mut()
            .extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
