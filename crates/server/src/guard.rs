//! The token, and the headers that keep other sites out.
//!
//! The token travels only in a header that a script must set. There is no cookie for a browser to
//! add by itself, and no CORS header, so another site's page can neither read a route nor post to
//! one.

use std::num::NonZeroU32;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use governor::Quota;
use lanegate_alerts::{bearer, same};

use super::problem::{Problem, Result};
use super::rate::Counted;
use super::{Endpoints, Shared};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
const SAFE_HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub(crate) fn has_token(endpoints: &Endpoints, headers: &HeaderMap) -> bool {
    match (&endpoints.http, bearer(headers)) {
        (Some(http), Some(given)) => same(given, &http.token),
        _ => false,
    }
}

/// Lets a request through if it has the token and is within the rate limit.
pub(crate) async fn require_token(
    State(app): Shared,
    request: Request,
    next: Next,
) -> Result<Response> {
    let endpoints = app.endpoints();
    let rate = match &endpoints.http {
        Some(http) if has_token(&endpoints, request.headers()) => http.requests_per_second,
        _ => {
            return Err(Problem::unauthorized(
                "send http.token as `Authorization: Bearer TOKEN`",
            ));
        }
    };
    // The API is counted separately, so that a busy client cannot lock the operator out of the
    // dashboard and the metrics.
    let counted = if request.uri().path().starts_with("/v1/") {
        Counted::Api
    } else {
        Counted::Monitoring
    };
    let quota = Quota::per_second(NonZeroU32::new(rate).unwrap_or(NonZeroU32::MIN));
    if !app.rate_limits.allow(counted, quota) {
        return Err(Problem::too_many(format!(
            "this is over http.requests_per_second = {rate}"
        )));
    }
    Ok(next.run(request).await)
}

pub(crate) async fn with_safe_headers(mut response: Response) -> Response {
    for (name, value) in SAFE_HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
