//! What a failed model call means.

use std::time::Duration;

use genai::{Error, webc};
use lanegate_core::internal::{causes, excerpt, made};
use lanegate_core::{AgentError, AgentErrorKind as Kind, ApiFailure};
use serde_json::Value;

/// A chat would rather hear of a limit than wait longer than this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

pub(crate) struct Failure {
    pub(crate) error: AgentError,
    status: Option<u16>,
    pub(crate) may_pass: bool,
    pub(crate) retry_after: Option<Duration>,
}

impl Failure {
    pub(crate) fn new(kind: Kind, detail: String, retry_after: Option<Duration>) -> Self {
        let may_pass =
            matches!(kind, Kind::RateLimited | Kind::Unavailable) && retry_after <= Some(MAX_RETRY_AFTER);
        Self { error: AgentError::new(kind, detail), status: None, may_pass, retry_after }
    }

    /// In Hermes's words.
    pub(crate) fn described(&self) -> ApiFailure {
        let reason = match self.error.kind() {
            Kind::Unauthorized => "auth",
            Kind::ModelNotFound => "model_not_found",
            Kind::RateLimited => "rate_limit",
            Kind::Unavailable => "server_error",
            Kind::TimedOut => "timeout",
            Kind::Rejected => "format_error",
            _ => "unknown",
        };
        made(|it: &mut ApiFailure| {
            (it.status, it.reason, it.message, it.retryable) =
                (self.status, reason.to_owned(), self.error.to_string(), self.may_pass)
        })
    }

    fn of_network(error: reqwest::Error) -> Self {
        let kind = if error.is_timeout() && !error.is_connect() { Kind::TimedOut } else { Kind::Unavailable };
        Self::new(kind, causes(&error.without_url()), None)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let header = error.headers().and_then(|headers| headers.get("retry-after")?.to_str().ok());
        let retry_after =
            header.and_then(|seconds| Duration::try_from_secs_f64(seconds.trim().parse().ok()?).ok());
        match error {
            Error::WebModelCall {
                webc_error: webc::Error::ResponseFailedStatus { status, body, .. },
                ..
            }
            | Error::HttpError { status, body, .. } => {
                let detail = format!("HTTP {}: {}", status.as_u16(), providers_words(&body));
                Self {
                    status: Some(status.as_u16()),
                    ..Self::new(kind_of(status.as_u16()), detail, retry_after)
                }
            }
            Error::WebModelCall { webc_error: webc::Error::Reqwest(error), .. } => Self::of_network(error),
            Error::WebStream { error, .. } => {
                match error.downcast::<Error>().map_err(|other| other.downcast()) {
                    Ok(inner) => Self::from(*inner),
                    Err(Ok(network)) => Self::of_network(*network),
                    Err(Err(_)) => Self::new(Kind::Unavailable, "the answer's stream broke".to_owned(), None),
                }
            }
            // An error in the middle of a stream, such as an overload.
            Error::ChatResponse { body, .. } => {
                let words = body["message"]
                    .as_str()
                    .map_or_else(|| providers_words(&body.to_string()), |it| excerpt(it, 300));
                Self::new(Kind::Unavailable, words, None)
            }
            // The texts of these errors hold whole requests and responses, and so the users' words.
            _ => Self::new(
                Kind::Other,
                "the answer is not in the provider's format; check agent.provider and base_url".into(),
                None,
            ),
        }
    }
}

fn kind_of(status: u16) -> Kind {
    match status {
        401 | 403 => Kind::Unauthorized,
        404 => Kind::ModelNotFound,
        402 | 429 => Kind::RateLimited,
        408 | 500.. => Kind::Unavailable,
        _ => Kind::Rejected,
    }
}

fn providers_words(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    excerpt(json["error"]["message"].as_str().or(json["error"].as_str()).unwrap_or(body), 300)
}
