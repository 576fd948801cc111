//! What a failed model call means.

mod cause;
mod overflow;
mod report;
#[cfg(test)]
mod tests;
mod wait;

use std::time::Duration;

use lanegate_core::{AgentError, AgentErrorKind, ApiFailure};
use lanegate_util::{causes, excerpt};
use reqwest::header::HeaderMap;
use serde_json::Value;

pub use self::cause::Cause;
pub use self::overflow::Overflow;
pub use self::report::Report;

/// If a provider asks for a longer wait, the request fails instead.
const MAX_WAIT: Duration = Duration::from_secs(30);
const MAX_DETAIL_CHARS: usize = 300;

/// A failed request to a model.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    pub cause: Cause,
    /// The explanation for the owner.
    detail: String,
    status: Option<u16>,
    /// How long the provider asks us to wait.
    pub wait: Option<Duration>,
    /// Whether it was given up early, because the server had gone silent.
    is_stalled: bool,
    /// What the provider said, if it said anything.
    pub report: Box<Report>,
}

impl Failure {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self {
            cause,
            detail: detail.into(),
            status: None,
            wait: None,
            is_stalled: false,
            report: Box::default(),
        }
    }

    /// A response whose status is not a success.
    pub(crate) fn of_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let report = Report::of_body(body);
        Self {
            cause: Cause::of(Some(status), &report),
            detail: format!(
                "HTTP {status}: {}",
                excerpt(&report.message, MAX_DETAIL_CHARS)
            ),
            status: Some(status),
            wait: wait::in_headers(headers).or_else(|| wait::in_report(&report)),
            is_stalled: false,
            report: Box::new(report),
        }
    }

    /// The error in an event or a body that came with status 200, if it has one.
    pub(crate) fn within(json: &Value) -> Option<Self> {
        let report = Report::within(json)?;
        Some(Self {
            cause: Cause::of(report.status, &report),
            detail: excerpt(&report.message, MAX_DETAIL_CHARS),
            status: None,
            wait: wait::in_report(&report),
            is_stalled: false,
            report: Box::new(report),
        })
    }

    pub(crate) fn of_network(error: reqwest::Error) -> Self {
        let cause = if error.is_timeout() && !error.is_connect() {
            Cause::Timeout
        } else {
            Cause::Outage
        };
        // A URL may hold a key.
        Self::new(cause, causes(&error.without_url()))
    }

    /// An answer in an unknown format. The error quotes none of it, because it may hold the users'
    /// words.
    pub(crate) fn malformed() -> Self {
        let detail = "the answer is not in the provider's format; check agent.provider, \
            agent.api and agent.base_url";
        Self::new(Cause::Unusable, detail)
    }

    pub(crate) fn not_allowed(error: AgentError) -> Self {
        Self::new(Cause::NotAllowed(error.kind()), error.to_string())
    }

    pub(crate) fn cut_short() -> Self {
        Self::new(Cause::Outage, "the answer was cut short")
    }

    pub(crate) fn stalled(silence: Duration) -> Self {
        let detail = format!("the server sent nothing for {} s", silence.as_secs());
        Self {
            is_stalled: true,
            ..Self::new(Cause::Timeout, detail)
        }
    }

    pub(crate) fn blocked(reason: &str) -> Self {
        Self::new(
            Cause::Blocked,
            format!(
                "the provider blocked the prompt: {}",
                excerpt(reason, MAX_DETAIL_CHARS)
            ),
        )
    }

    pub(crate) fn garbled(reason: &str) -> Self {
        Self::new(
            Cause::Garbled,
            format!("the provider could not read its model's output: {reason}"),
        )
    }

    /// Whether the same request may succeed in a moment.
    pub(crate) fn is_transient(&self) -> bool {
        (self.is_stalled || matches!(self.cause, Cause::RateLimit | Cause::Outage))
            && self.wait.is_none_or(|wait| wait <= MAX_WAIT)
    }

    /// Describes the failure for hooks and `lanegate usage`. The reasons have Hermes's names.
    pub(crate) fn describe(&self) -> ApiFailure {
        let mut described = ApiFailure::default();
        described.status = self.status;
        described.message = self.detail.clone();
        described.retryable = self.is_transient();
        described.reason = String::from(match self.cause {
            Cause::BadKey => "auth",
            Cause::NoCredit => "billing",
            Cause::NoSuchModel => "model_not_found",
            Cause::RateLimit => "rate_limit",
            Cause::Outage => "server_error",
            Cause::Timeout => "timeout",
            Cause::Overflow(_) => "context_overflow",
            Cause::TooLarge => "payload_too_large",
            Cause::Blocked => "content_policy_blocked",
            Cause::NoTools => "tools_unsupported",
            Cause::NoFiles => "files_unsupported",
            Cause::BadSchema | Cause::Rejected => "format_error",
            Cause::Garbled | Cause::Unusable | Cause::NotAllowed(_) => "unknown",
        });
        described
    }
}

impl From<Failure> for AgentError {
    fn from(failure: Failure) -> Self {
        let kind = match failure.cause {
            Cause::BadKey => AgentErrorKind::Unauthorized,
            Cause::NoCredit => AgentErrorKind::OutOfCredit,
            Cause::NoSuchModel => AgentErrorKind::ModelNotFound,
            Cause::RateLimit => AgentErrorKind::RateLimited,
            Cause::Outage => AgentErrorKind::Unavailable,
            Cause::Timeout => AgentErrorKind::TimedOut,
            Cause::Overflow(_) | Cause::TooLarge => AgentErrorKind::ContextFull,
            Cause::Blocked => AgentErrorKind::Filtered,
            Cause::NoTools | Cause::BadSchema => AgentErrorKind::ToolsRefused,
            Cause::NoFiles | Cause::Rejected => AgentErrorKind::Rejected,
            Cause::Garbled | Cause::Unusable => AgentErrorKind::Other,
            Cause::NotAllowed(kind) => kind,
        };
        Self::new(kind, failure.detail).with_retry_after(failure.wait)
    }
}
