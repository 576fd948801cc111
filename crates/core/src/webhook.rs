//! Receiving from a platform that calls the gateway over HTTP.

use std::fmt;

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use crate::{AdapterError, Inbox};

/// Takes the requests that a platform sends to `/platforms/NAME`, or to `/platforms/NAME/ACCOUNT`
/// for a further account. An adapter offers it through
/// [`Adapter::webhook`](crate::Adapter::webhook).
///
/// A request is handled in two steps, [`verify`](Self::verify) and [`ingest`](Self::ingest). The
/// gateway stores it between them, and answers the platform with 200 as soon as it is on disk. So a
/// slow `ingest` does not make the platform wait, a crash loses nothing, and in a cluster a request
/// may reach any node.
///
/// ```
/// use lanegate_core::webhook::{Request, Verdict, Webhook};
/// use lanegate_core::{
///     Account, AdapterError, ChatType, Inbound, Inbox, Secret, SessionSource, async_trait,
/// };
///
/// #[derive(serde::Deserialize)]
/// struct Page {
///     id: String,
///     from: String,
///     text: String,
/// }
///
/// struct Pager {
///     account: Account,
///     secret: Secret,
/// }
///
/// #[async_trait]
/// impl Webhook for Pager {
///     async fn verify(&self, request: &Request) -> Verdict {
///         if !self.secret.matches(request.header("x-pager-secret").unwrap_or_default()) {
///             return Verdict::unauthorized("X-Pager-Secret does not match");
///         }
///         match request.json::<Page>() {
///             Ok(_) => Verdict::Accept,
///             Err(_) => Verdict::bad_request("expected a page"),
///         }
///     }
///
///     async fn ingest(&self, request: Request, inbox: &Inbox) -> Result<(), AdapterError> {
///         let page: Page = request.json().map_err(|_| AdapterError::fatal("not a page"))?;
///         let source = SessionSource::new(self.account.clone(), ChatType::Dm, &page.from)
///             .with_user(&page.from);
///         Ok(inbox.accept(Inbound::new(source, page.id, page.text)).await?)
///     }
/// }
/// ```
#[async_trait]
pub trait Webhook: Send + Sync {
    /// Decides whether a request comes from the platform. Anyone can send one, so check its
    /// signature or secret before all else.
    ///
    /// It runs on the node that the request has reached, where
    /// [`Adapter::receive`](crate::Adapter::receive) may not be running. It has 10 seconds.
    async fn verify(&self, request: &Request) -> Verdict;

    /// Hands the messages in an accepted request to `inbox`. It runs on the node that holds the
    /// account, for one request at a time and oldest first, and has 60 seconds.
    ///
    /// After a crash it may get a request again. The inbox drops the copies of its messages.
    ///
    /// An error never stops the account. A request that fails three times is set aside, so that
    /// later ones can go on, and is tried again for a day. Record one that you can never use with
    /// [`Batch::pass_over`](crate::Batch::pass_over), and return `Ok`.
    async fn ingest(&self, request: Request, inbox: &Inbox) -> Result<(), AdapterError>;

    /// Whether a request that has reached another account of this platform is for this one too. It
    /// is for platforms on which several bots share one address. Both accounts must then
    /// [accept](Self::verify) the request. The one that it has reached ingests it only if this is true
    /// for that one too.
    fn is_addressed_by(&self, _request: &Request) -> bool {
        false
    }

    /// The headers that [`ingest`](Self::ingest) needs. No others are stored.
    ///
    /// `Authorization` and `Cookie` are never stored. Nor is a header or a query parameter that
    /// holds one of the config's secrets.
    fn stored_headers(&self) -> &[&str] {
        &[]
    }
}

/// A `GET` or a `POST` to a [`Webhook`]. Its body is at most 1 MiB.
///
/// ```
/// use lanegate_core::webhook::Request;
///
/// let request = Request::post(r#"{"text": "hi"}"#).with_header("X-Event", "message");
/// assert_eq!(request.header("x-event"), Some("message"));
/// assert_eq!(request.json::<serde_json::Value>()?["text"], "hi");
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Request {
    is_get: bool,
    headers: Vec<(String, String)>,
    query: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    /// A `GET`, which has no body.
    pub fn get() -> Self {
        Self {
            is_get: true,
            ..Self::post(Vec::new())
        }
    }

    /// A `POST` with this body.
    pub fn post(body: impl Into<Vec<u8>>) -> Self {
        Self {
            is_get: false,
            headers: Vec::new(),
            query: Vec::new(),
            body: body.into(),
        }
    }

    /// Adds a header.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Adds a parameter to the query.
    #[must_use]
    pub fn with_query(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.query.push((name.into(), value.into()));
        self
    }

    /// Whether it is a `GET`. Some platforms send one to check the address.
    pub fn is_get(&self) -> bool {
        self.is_get
    }

    /// The first header with this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self
            .headers()
            .find(|(own, _)| own.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// Every header, with its name in lower case.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The first parameter of the query with this name, decoded.
    pub fn query(&self, name: &str) -> Option<&str> {
        let (_, value) = self.query_pairs().find(|(own, _)| *own == name)?;
        Some(value)
    }

    /// Every parameter of the query, decoded.
    #[doc(hidden)]
    pub fn query_pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.query
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The body exactly as it came, which is what platforms sign.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The body, read as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_slice(&self.body)
    }
}

/// Shows no values, which may be secrets or people's words.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("is_get", &self.is_get)
            .field("body_bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}

/// What [`Webhook::verify`] has decided.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Store the request, answer 200, and pass it to [`Webhook::ingest`].
    Accept,
    /// Answer 200 with a body, and store nothing. See [`text`](Self::text) and
    /// [`json`](Self::json).
    #[non_exhaustive]
    Answer {
        /// The media type of the body.
        content_type: &'static str,
        /// What the platform gets.
        body: String,
    },
    /// Refuse the request, and store nothing. See [`unauthorized`](Self::unauthorized) and the
    /// functions after it.
    #[non_exhaustive]
    Reject {
        /// The HTTP status.
        status: u16,
        /// Why. The sender can read it.
        reason: String,
    },
}

impl Verdict {
    /// Answers with plain text, such as the challenge with which a platform checks the address.
    pub fn text(body: impl Into<String>) -> Self {
        Self::Answer {
            content_type: "text/plain; charset=utf-8",
            body: body.into(),
        }
    }

    /// Answers with JSON.
    pub fn json(body: &serde_json::Value) -> Self {
        Self::Answer {
            content_type: "application/json",
            body: body.to_string(),
        }
    }

    /// Rejects with 401: the signature or the secret is missing or wrong.
    pub fn unauthorized(reason: impl Into<String>) -> Self {
        Self::reject(401, reason.into())
    }

    /// Rejects with 400: it is not what the platform sends.
    pub fn bad_request(reason: impl Into<String>) -> Self {
        Self::reject(400, reason.into())
    }

    /// Rejects with 404: this account is not set up to take requests.
    pub fn not_found(reason: impl Into<String>) -> Self {
        Self::reject(404, reason.into())
    }

    /// Rejects with 503, so that the platform tries again: the request cannot be checked just now.
    pub fn unavailable(reason: impl Into<String>) -> Self {
        Self::reject(503, reason.into())
    }

    fn reject(status: u16, reason: String) -> Self {
        Self::Reject { status, reason }
    }
}
