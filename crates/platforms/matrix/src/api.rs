//! Calls to the homeserver, and what its errors mean.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use lanegate_adapter::connector::Url;
use lanegate_adapter::reqwest::RequestBuilder;
use lanegate_adapter::{Failure, HttpClient, Response, excerpt};
use lanegate_core::{Download, FetchError};
use parking_lot::RwLock;
use ruma::UserId;
use ruma::api::auth_scheme::{AuthScheme, SendAccessToken};
use ruma::api::client::config::get_global_account_data;
use ruma::api::path_builder::VersionHistory;
use ruma::api::{IncomingResponse, OutgoingRequest, SupportedVersions};
use ruma::serde::Raw;
use serde::Serialize;
use serde_json::Value;

/// The first version with authenticated media, and with cross-signing that needs no password.
pub(crate) const VERSION: &str = "v1.11";
pub(crate) const UNKNOWN_TOKEN: &str = "M_UNKNOWN_TOKEN";
pub(crate) const NOT_FOUND: &str = "M_NOT_FOUND";
const TIMEOUT: Duration = Duration::from_secs(20);
const DEFAULT_WAIT: Duration = Duration::from_secs(5);
const MAX_DETAIL_CHARS: usize = 160;

/// One of ruma's requests, of the kind that takes an access token.
pub(crate) trait Endpoint:
    OutgoingRequest<
        PathBuilder = VersionHistory,
        Authentication: for<'a> AuthScheme<Input<'a> = SendAccessToken<'a>>,
    > + Send
{
}

impl<R> Endpoint for R where
    R: OutgoingRequest<
            PathBuilder = VersionHistory,
            Authentication: for<'a> AuthScheme<Input<'a> = SendAccessToken<'a>>,
        > + Send
{
}

pub(crate) struct Api {
    pub(crate) http: HttpClient,
    pub(crate) homeserver: String,
    versions: SupportedVersions,
    token: RwLock<Option<String>>,
}

impl Api {
    pub(crate) fn new(homeserver: &Url) -> Self {
        Self {
            http: HttpClient::new("the homeserver"),
            homeserver: homeserver.as_str().trim_end_matches('/').to_owned(),
            versions: SupportedVersions::from_parts(&[VERSION.to_owned()], &BTreeMap::new()),
            token: RwLock::default(),
        }
    }

    pub(crate) fn set_token(&self, token: &str) {
        *self.token.write() = Some(token.to_owned());
    }

    pub(crate) async fn call<R: Endpoint>(
        &self,
        request: R,
    ) -> Result<R::IncomingResponse, Failure> {
        self.call_within(TIMEOUT, request).await
    }

    /// Every request is safe to repeat, since each event has a transaction id.
    pub(crate) async fn call_within<R: Endpoint>(
        &self,
        timeout: Duration,
        request: R,
    ) -> Result<R::IncomingResponse, Failure> {
        let request = self.start(self.encode(request)?).await?.timeout(timeout);
        let response = self
            .http
            .send(request)
            .await
            .map_err(Failure::safe_to_repeat)?;
        if !response.status().is_success() {
            return Err(classify(&response).safe_to_repeat());
        }
        IncomingResponse::try_from_http_response(http::Response::new(response.body())).map_err(
            |_| Failure::unavailable("the answer is not a homeserver's. Check `homeserver`"),
        )
    }

    pub(crate) async fn download(
        &self,
        request: impl Endpoint,
        into: &mut Download,
    ) -> Result<(), FetchError> {
        let request = self.start(self.encode(request)?).await?;
        self.http.download(request).await?.save(into).await
    }

    /// The content of one type of the user's account data, or null.
    pub(crate) async fn account_data(
        &self,
        user_id: &UserId,
        kind: &str,
    ) -> Result<Value, Failure> {
        let request = get_global_account_data::v3::Request::new(user_id.to_owned(), kind.into());
        match self.call(request).await {
            Ok(response) => Ok(response
                .account_data
                .deserialize_as_unchecked()
                .unwrap_or_default()),
            Err(failure) if failure.has_code(NOT_FOUND) => Ok(Value::Null),
            Err(failure) => Err(failure),
        }
    }

    fn encode(&self, request: impl Endpoint) -> Result<http::Request<Vec<u8>>, Failure> {
        let token = self.token.read();
        let token = token
            .as_deref()
            .map_or(SendAccessToken::None, SendAccessToken::IfRequired);
        request
            .try_into_http_request(&self.homeserver, token, Cow::Borrowed(&self.versions))
            .map_err(|error| match token {
                SendAccessToken::None => Failure::unavailable("the bot has not signed in yet"),
                _ => Failure::rejected(error.to_string()),
            })
    }

    async fn start(&self, request: http::Request<Vec<u8>>) -> Result<RequestBuilder, Failure> {
        let (head, body) = request.into_parts();
        let request = self.http.request(head.method, head.uri.to_string()).await?;
        Ok(request.headers(head.headers).body(body))
    }
}

/// A value as the JSON of one of ruma's types.
pub(crate) fn raw<T>(value: &impl Serialize) -> Result<Raw<T>, Failure> {
    let json = serde_json::value::to_raw_value(value);
    json.map(Raw::from_json)
        .map_err(|error| Failure::rejected(error.to_string()))
}

fn classify(response: &Response) -> Failure {
    let body = response.json();
    if body["flows"].is_array() {
        return Failure::rejected("the homeserver asks for an interactive sign-in");
    }
    // Without a code, the answer may be a proxy's.
    let Some(code) = body["errcode"].as_str() else {
        return match response.status().as_u16() {
            413 => Failure::rejected("it is too large for the homeserver's proxy"),
            _ => response.failure(),
        };
    };
    let detail = format!("{code}: {}", body["error"].as_str().unwrap_or_default());
    let message = format!(
        "the homeserver answered with {}",
        excerpt(detail.trim_end_matches('.'), MAX_DETAIL_CHARS)
    );
    let failure = match response.status().as_u16() {
        401 => Failure::unauthorized(message),
        429 => {
            let wait = body["retry_after_ms"].as_u64().map(Duration::from_millis);
            Failure::rate_limited(
                "the homeserver",
                wait.or(response.retry_after()).unwrap_or(DEFAULT_WAIT),
            )
        }
        400..=405 | 413 => Failure::rejected(message),
        _ => Failure::unavailable(message),
    };
    failure.with_code(code)
}
