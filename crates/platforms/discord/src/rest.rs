//! Requests to Discord's REST API, within its rate limits.

use std::time::Duration;

use lanegate_adapter::reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, USER_AGENT};
use lanegate_adapter::reqwest::{Method, RequestBuilder};
use lanegate_adapter::{Failure, HttpClient};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;
use url::Url;

use crate::endpoint::Endpoint;
use crate::errors;
use crate::limits::{Bucket, Limits};

const PLATFORM: &str = "Discord";
const TIMEOUT: Duration = Duration::from_secs(10);
/// A request waits this long for a rate limit at most. A longer wait is left to the caller.
const MAX_INLINE_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Rest {
    pub(crate) http: HttpClient,
    authorization: String,
    base_url: String,
    limits: Mutex<Limits>,
}

impl Rest {
    pub(crate) fn new(token: &str, url: &Url) -> Self {
        Self {
            http: HttpClient::new(PLATFORM),
            authorization: format!("Bot {token}"),
            base_url: format!("{}/api/v10", url.as_str().trim_end_matches('/')),
            limits: Mutex::new(Limits::new()),
        }
    }

    pub(crate) async fn get(&self, endpoint: Endpoint) -> Result<Value, Failure> {
        self.call(Method::GET, endpoint, |request| request).await
    }

    /// Makes a request with a JSON body.
    pub(crate) async fn json(
        &self,
        method: Method,
        endpoint: Endpoint,
        body: &Value,
    ) -> Result<Value, Failure> {
        self.call(method, endpoint, |request| request.json(body))
            .await
    }

    /// Makes a request without a body.
    pub(crate) async fn empty(&self, method: Method, endpoint: Endpoint) -> Result<(), Failure> {
        self.call(method, endpoint, |request| {
            request.header(CONTENT_LENGTH, 0)
        })
        .await?;
        Ok(())
    }

    /// Makes a request, to which `complete` adds a query or a body.
    ///
    /// No failure is unconfirmed. A new message has a nonce, which makes Discord ignore a repeat,
    /// and the other requests are idempotent.
    pub(crate) async fn call(
        &self,
        method: Method,
        endpoint: Endpoint,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, Failure> {
        let bucket = Bucket::new(&method, &endpoint);
        self.wait_for(&bucket).await?;

        let url = format!("{}{}", self.base_url, endpoint.path());
        let request = self
            .http
            .request(method, url)
            .await?
            .header(AUTHORIZATION, &self.authorization)
            .header(USER_AGENT, serenity::constants::USER_AGENT)
            .timeout(TIMEOUT);
        let response = self
            .http
            .send(complete(request))
            .await
            .map_err(Failure::safe_to_repeat)?;

        let status = response.status().as_u16();
        let body = response.json();
        let mut limits = self.limits.lock();
        limits.update(&bucket, status, response.headers(), &body);
        match status {
            // A page of history that cannot be read must not pass for an empty one.
            200 if body.is_null() => Err(Failure::unavailable("Discord's response cannot be read")),
            200..300 => Ok(body),
            429 => Err(Failure::rate_limited(PLATFORM, limits.wait(&bucket))),
            _ => Err(errors::classify(&response).safe_to_repeat()),
        }
    }

    async fn wait_for(&self, bucket: &Bucket) -> Result<(), Failure> {
        let wait = self.limits.lock().wait(bucket);
        if wait > MAX_INLINE_WAIT {
            return Err(Failure::rate_limited(PLATFORM, wait));
        }
        if !wait.is_zero() {
            sleep(wait).await;
        }
        Ok(())
    }
}
