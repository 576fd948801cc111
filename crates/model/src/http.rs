//! One HTTP request to a model.

use std::time::Duration;

use lanegate_core::BoxError;
use lanegate_util::causes;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::multipart::Form;
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{RequestBuilder, Response, Url};
use tokio::sync::OnceCell;

use crate::TranscriptionSettings;
use crate::failure::{Cause, Failure};
use crate::wire::Request;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
const MAX_ERROR_BYTES: usize = 64 << 10;

pub(crate) struct Http {
    connect_timeout: Duration,
    /// Made on first use, because it reads the system's certificates.
    client: OnceCell<reqwest::Client>,
}

impl Default for Http {
    fn default() -> Self {
        Self::new(CONNECT_TIMEOUT)
    }
}

impl Http {
    pub(crate) fn new(connect_timeout: Duration) -> Self {
        Self {
            connect_timeout,
            client: OnceCell::new(),
        }
    }

    /// Sends the request. A successful response is returned with its body still unread.
    pub(crate) async fn send(&self, request: &Request<'_>) -> Result<Response, Failure> {
        let settings = request.settings;
        let wire = request.quirks.api.wire();
        let mut post = self
            .client()
            .await?
            .post(endpoint(&settings.base_url, &wire.path(request)))
            .timeout(settings.request_timeout)
            .header(CONTENT_TYPE, "application/json")
            .body(request.body());
        for (name, value) in wire.headers(settings.api_key.as_deref()) {
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                Failure::new(
                    Cause::BadKey,
                    "the key contains a character that is not allowed",
                )
            })?;
            value.set_sensitive(true);
            post = post.header(name, value);
        }
        finish(post, "agent.base_url").await
    }

    /// Sends a form to an endpoint of the transcription service.
    pub(crate) async fn send_form(
        &self,
        settings: &TranscriptionSettings,
        path: &str,
        form: Form,
    ) -> Result<Response, Failure> {
        let mut post = self
            .client()
            .await?
            .post(endpoint(&settings.base_url, path))
            .timeout(settings.timeout)
            .multipart(form);
        if let Some(api_key) = &settings.api_key {
            post = post.bearer_auth(api_key);
        }
        finish(post, "agent.transcription.base_url").await
    }

    async fn client(&self) -> Result<&reqwest::Client, Failure> {
        let connect_timeout = self.connect_timeout;
        let build = move || -> Result<reqwest::Client, BoxError> {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("lanegate/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(connect_timeout)
                .redirect(Policy::custom(within_host))
                .retry(reqwest::retry::never());
            Ok(builder.build()?)
        };
        let built = self
            .client
            .get_or_try_init(|| async { tokio::task::spawn_blocking(build).await? });
        built
            .await
            .map_err(|error| Failure::new(Cause::Outage, causes(&*error)))
    }
}

/// Appends `path` to the base URL, and keeps the base's own query, such as Azure's `api-version`.
fn endpoint(base: &Url, path: &str) -> Url {
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let mut queries = vec![base.query().unwrap_or_default(), query];
    queries.retain(|query| !query.is_empty());

    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    if queries.is_empty() {
        url.set_query(None);
    } else {
        url.set_query(Some(&queries.join("&")));
    }
    url
}

/// Follows only redirects that stay on the same server. Any other would take the key and the
/// conversation elsewhere.
fn within_host(attempt: Attempt) -> Action {
    let next = attempt.url();
    let is_safe = attempt.previous().last().is_some_and(|from| {
        let is_upgrade =
            from.host() == next.host() && next.scheme() == "https" && next.port().is_none();
        from.origin() == next.origin() || is_upgrade
    });
    if is_safe && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// Sends a request. `url_key` is the config's key for its server, which an error may name.
async fn finish(request: RequestBuilder, url_key: &str) -> Result<Response, Failure> {
    let response = request.send().await.map_err(Failure::of_network)?;
    if response.status().is_success() {
        Ok(response)
    } else {
        Err(read_failure(response, url_key).await)
    }
}

async fn read_failure(mut response: Response, url_key: &str) -> Failure {
    let status = response.status();
    if status.is_redirection() {
        let detail = format!(
            "HTTP {}: a redirect to another server; set {url_key} to that",
            status.as_u16()
        );
        return Failure::new(Cause::Unusable, detail);
    }
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    Failure::of_response(
        status.as_u16(),
        response.headers(),
        &String::from_utf8_lossy(&body),
    )
}
