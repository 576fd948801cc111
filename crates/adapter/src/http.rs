//! The HTTP client for calling a platform's API and downloading its files.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{BoxError, Download, FetchError};
use lanegate_util::{MAX_JSON_VALUES, causes, has_too_many_values};
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{IntoUrl, Method, RequestBuilder, StatusCode, Url};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_RESPONSE_BYTES: usize = 32 << 20;
/// The wait after a rate limit that does not name one.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);

/// An HTTP client that honours the proxy variables and the system's certificates.
///
/// Build a request with reqwest's own builder, and pass it to [`send`](Self::send) or
/// [`download`](Self::download). They add a timeout, classify network failures, and keep the URL
/// out of errors, because a URL may contain a token. Clones share one pool of connections.
///
/// ```
/// use lanegate_adapter::{Failure, HttpClient};
///
/// async fn bot_name(url: &str, token: &str) -> Result<String, Failure> {
///     let http = HttpClient::new("Pager");
///     let request = http.get(url).await?.bearer_auth(token);
///     let response = http.send(request).await?;
///     match response.json()["name"].as_str() {
///         Some(name) => Ok(name.to_owned()),
///         None => Err(response.failure()),
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct HttpClient {
    platform: &'static str,
    /// The cell is filled on first use, and replaced by an empty one after a timeout.
    pool: Arc<Mutex<Arc<OnceCell<reqwest::Client>>>>,
}

impl HttpClient {
    /// Makes a client, without any I/O. Errors call the platform by this name.
    pub fn new(platform: &'static str) -> Self {
        Self {
            platform,
            pool: Arc::default(),
        }
    }

    /// Starts a request. The first one loads the system's certificates, which can fail.
    pub async fn request(
        &self,
        method: Method,
        url: impl IntoUrl,
    ) -> Result<RequestBuilder, Failure> {
        let pool = self.pool.lock().clone();
        match pool.get_or_try_init(build_client).await {
            Ok(client) => Ok(client.request(method, url)),
            Err(error) => Err(Failure::unavailable(format!(
                "cannot set up TLS: {}",
                causes(&*error)
            ))),
        }
    }

    /// Starts a GET request.
    pub async fn get(&self, url: impl IntoUrl) -> Result<RequestBuilder, Failure> {
        self.request(Method::GET, url).await
    }

    /// Starts a POST request.
    pub async fn post(&self, url: impl IntoUrl) -> Result<RequestBuilder, Failure> {
        self.request(Method::POST, url).await
    }

    /// Sends a request once, and reads a response of up to 32 MiB. It times out after 20 s, unless
    /// the request has a [timeout](RequestBuilder::timeout) of its own.
    ///
    /// Every HTTP status is `Ok`. A failure is [unavailable](Failure::unavailable) if no connection
    /// was made, and otherwise [unconfirmed](Failure::unconfirmed).
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let mut transfer = self.start(request, CALL_TIMEOUT).await?;
        let mut body = Vec::new();
        while let Some(chunk) = transfer.next_chunk().await? {
            body.extend_from_slice(chunk.as_ref());
            if body.len() > MAX_RESPONSE_BYTES {
                let message = format!(
                    "{}'s response is over {} MiB",
                    self.platform,
                    MAX_RESPONSE_BYTES >> 20
                );
                return Err(Failure::unconfirmed(message));
            }
        }
        Ok(Response {
            platform: self.platform,
            status: transfer.response.status(),
            headers: std::mem::take(transfer.response.headers_mut()),
            body,
        })
    }

    /// Starts a download, for [`Files::fetch`](lanegate_core::Files::fetch). It fails unless the
    /// status is a success, and times out after 5 minutes unless the request has its own timeout.
    ///
    /// ```
    /// # use lanegate_adapter::HttpClient;
    /// # use lanegate_core::{Download, FetchError};
    /// async fn get(http: &HttpClient, url: &str, into: &mut Download) -> Result<(), FetchError> {
    ///     let request = http.get(url).await?;
    ///     http.download(request).await?.save(into).await
    /// }
    /// ```
    pub async fn download(&self, request: RequestBuilder) -> Result<Transfer, FetchError> {
        let transfer = self.start(request, DOWNLOAD_TIMEOUT).await?;
        let status = transfer.response.status();
        let reason = format!("HTTP {}", status.as_u16());
        if matches!(status.as_u16(), 408 | 429 | 500..) {
            return Err(FetchError::Transient {
                reason,
                retry_after: retry_after(transfer.headers()),
            });
        }
        if !status.is_success() {
            return Err(FetchError::Failed(reason));
        }
        Ok(transfer)
    }

    pub(crate) fn platform(&self) -> &'static str {
        self.platform
    }

    /// Sends a request, and waits for the response's headers.
    pub(crate) async fn start(
        &self,
        request: RequestBuilder,
        default_timeout: Duration,
    ) -> Result<Transfer, Failure> {
        let (client, request) = request.build_split();
        let mut request = request.map_err(|error| self.classify(&error, default_timeout))?;
        let timeout = *request.timeout_mut().get_or_insert(default_timeout);
        match client.execute(request).await {
            Ok(response) => Ok(Transfer {
                http: self.clone(),
                response,
                timeout,
            }),
            Err(error) => Err(self.classify(&error, timeout)),
        }
    }

    fn classify(&self, error: &reqwest::Error, timeout: Duration) -> Failure {
        let platform = self.platform;
        if error.is_connect() || error.is_builder() {
            let cause = cause_without_url(error);
            return Failure::unavailable(format!("cannot reach {platform}: {cause}"));
        }
        let cause = if error.is_timeout() {
            // The pool's other connections may be dead too, so later requests get a new pool.
            *self.pool.lock() = Arc::default();
            format!("timed out after {} s", timeout.as_secs())
        } else {
            cause_without_url(error)
        };
        Failure::unconfirmed(format!(
            "the connection to {platform} stalled or broke: {cause}"
        ))
    }
}

/// Whether a URL uses HTTPS, and its host is one of these domains or lies under one. Check a URL
/// that has come in a message, before you fetch it or send it a token.
///
/// ```
/// use lanegate_adapter::is_in_domains;
///
/// let is_pagers = |url: &str| is_in_domains(&url.parse().unwrap(), &["pager.example"]);
/// assert!(is_pagers("https://files.pager.example/a"));
/// assert!(!is_pagers("https://notpager.example/a") && !is_pagers("http://pager.example/a"));
/// ```
pub fn is_in_domains(url: &Url, domains: &[&str]) -> bool {
    let host = url.domain().unwrap_or_default();
    let is_under = |domain: &&str| {
        host.strip_suffix(domain)
            .is_some_and(|start| start.is_empty() || start.ends_with('.'))
    };
    url.scheme() == "https" && domains.iter().any(is_under)
}

async fn build_client() -> Result<reqwest::Client, BoxError> {
    let builder = reqwest::Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        // A WebSocket can only be upgraded from HTTP/1.1.
        .http1_only()
        // After a redirect, the header would pass the first URL, and any token in it, to the next
        // host.
        .referer(false);
    // Building it reads the system's certificates from disk.
    Ok(tokio::task::spawn_blocking(|| builder.build()).await??)
}

/// Lists the causes of an error, except for reqwest's own messages, which quote the URL.
fn cause_without_url(error: &reqwest::Error) -> String {
    let causes: Vec<String> = std::iter::successors(error.source(), |&cause| cause.source())
        .filter(|cause| !cause.is::<reqwest::Error>())
        .map(ToString::to_string)
        .collect();
    if causes.is_empty() {
        return "a network error".to_owned();
    }
    causes.join(": ")
}

/// A complete response, from [`HttpClient::send`].
pub struct Response {
    platform: &'static str,
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Response {
    /// The HTTP status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// All headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The value of one header, if it is there and is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The body as JSON, or null if it is not JSON, such as the error page of a proxy. It is
    /// also null if it has over 500,000 values, which would fill the memory.
    pub fn json(&self) -> Value {
        if has_too_many_values(&self.body) {
            let platform = self.platform;
            tracing::warn!(
                "{platform}'s response has over {MAX_JSON_VALUES} values, and is not read"
            );
            return Value::Null;
        }
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The wait that the `Retry-After` header gives in seconds.
    pub fn retry_after(&self) -> Option<Duration> {
        retry_after(&self.headers)
    }

    /// Classifies the response by its status alone. Use it when the body does not have one of the
    /// platform's own errors.
    ///
    /// 429 is a rate limit, 500 and 504 are unconfirmed, and the rest are unavailable. No status is
    /// taken as final, because it may come from a proxy in front of the platform.
    pub fn failure(&self) -> Failure {
        let status = self.status.as_u16();
        let message = format!("{} answered with HTTP {status}", self.platform);
        match status {
            429 => Failure::rate_limited(self.platform, self.retry_after().unwrap_or(DEFAULT_WAIT)),
            500 | 504 => Failure::unconfirmed(message),
            _ => Failure::unavailable(message),
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// A response whose body has not been read yet, from [`HttpClient::download`].
pub struct Transfer {
    http: HttpClient,
    pub(crate) response: reqwest::Response,
    timeout: Duration,
}

impl Transfer {
    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &Url {
        self.response.url()
    }

    /// The response's headers.
    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// Reads the body into `into`, and stops as soon as it is over the gateway's size limit.
    pub async fn save(mut self, into: &mut Download) -> Result<(), FetchError> {
        while let Some(chunk) = self.next_chunk().await? {
            into.push(chunk.as_ref())?;
        }
        Ok(())
    }

    async fn next_chunk(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>, Failure> {
        let chunk = self.response.chunk().await;
        chunk.map_err(|error| self.http.classify(&error, self.timeout))
    }
}
