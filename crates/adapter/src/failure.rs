//! One classification of failed calls, for every platform.

use std::time::Duration;

use lanegate_core::{AdapterError, FetchError, SendError};

/// A platform that asks for a longer wait is tried again after this time anyway.
const MAX_WAIT: Duration = Duration::from_secs(3600);

/// A failed call to a platform.
///
/// Classify a failure once, where the platform's response is read. `?` then converts it into the
/// error that each method of an adapter returns:
///
/// | Kind | [`SendError`] | [`AdapterError`] |
/// |---|---|---|
/// | [`Unauthorized`](FailureKind::Unauthorized) | `NotSent` | The account stops |
/// | [`RateLimited`](FailureKind::RateLimited) | `RetryAfter` | It reconnects after the wait |
/// | [`Rejected`](FailureKind::Rejected) | `Rejected` | It reconnects |
/// | [`Unavailable`](FailureKind::Unavailable) | `NotSent` | It reconnects |
/// | [`Unconfirmed`](FailureKind::Unconfirmed) | `Unconfirmed` | It reconnects |
/// | [`ChatMoved`](FailureKind::ChatMoved) | `ChatMoved` | It reconnects |
///
/// Every kind becomes [`FetchError::Failed`].
///
/// The message appears in logs and in `lanegate why`. It should say what went wrong and how to fix
/// it, and must contain no secret and nothing that a user wrote.
///
/// ```
/// use lanegate_adapter::Failure;
/// use lanegate_core::SendError;
///
/// let failure = Failure::rejected("the thread is locked").with_code("thread_locked");
/// assert!(failure.has_code("thread_locked"));
/// assert!(matches!(SendError::from(failure), SendError::Rejected(_)));
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    kind: FailureKind,
    message: String,
    code: Option<String>,
    retry_after: Option<Duration>,
}

/// What a [`Failure`] means for the next attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// The platform rejected the credentials. Only the owner can fix that.
    Unauthorized,
    /// The platform wants the caller to wait for [`Failure::retry_after`].
    RateLimited,
    /// The platform understood the request, and will never accept it.
    Rejected,
    /// The request had no effect, and may succeed later.
    Unavailable,
    /// The request may have had its effect, so repeating it could make a duplicate.
    Unconfirmed,
    /// The chat now has this id.
    ChatMoved(String),
}

impl Failure {
    fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            code: None,
            retry_after: None,
        }
    }

    /// The platform rejected the credentials. The message should say where to get new ones.
    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unauthorized, message)
    }

    /// The platform with this name wants the caller to wait.
    pub fn rate_limited(platform: &str, wait: Duration) -> Self {
        let message = format!("{platform}'s rate limit is used up");
        Self::new(FailureKind::RateLimited, message).with_retry_after(wait)
    }

    /// The platform will never accept this request.
    pub fn rejected(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Rejected, message)
    }

    /// The request had no effect, and may succeed later.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unavailable, message)
    }

    /// The request may or may not have had its effect.
    pub fn unconfirmed(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unconfirmed, message)
    }

    /// The chat now has another id.
    pub fn chat_moved(new_id: impl Into<String>) -> Self {
        let new_id = new_id.into();
        let message = format!("the chat moved to {new_id}");
        Self::new(FailureKind::ChatMoved(new_id), message)
    }

    /// Adds the platform's own error code, for [`has_code`](Self::has_code).
    #[must_use]
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.code = Some(code.into());
        self
    }

    /// Sets the least time before the gateway reconnects, which is capped at one hour.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait.min(MAX_WAIT));
        self
    }

    /// Declares that repeating the request does no harm, for example because it has an idempotency
    /// key. An unconfirmed failure becomes an unavailable one, and other kinds stay as they are.
    #[must_use]
    pub fn safe_to_repeat(mut self) -> Self {
        if self.kind == FailureKind::Unconfirmed {
            self.kind = FailureKind::Unavailable;
        }
        self
    }

    /// What it means for the next attempt.
    pub fn kind(&self) -> &FailureKind {
        &self.kind
    }

    /// Whether the platform will never accept this request.
    pub fn is_rejected(&self) -> bool {
        self.kind == FailureKind::Rejected
    }

    /// Whether the request had no effect, and may succeed later.
    pub fn is_unavailable(&self) -> bool {
        self.kind == FailureKind::Unavailable
    }

    /// Whether it has this [error code](Self::with_code).
    pub fn has_code(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    /// The least time before the next attempt, if there is one.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}

impl From<Failure> for SendError {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            // The message stays in the outbox until the owner has fixed the credentials.
            FailureKind::Unauthorized | FailureKind::Unavailable => Self::NotSent(failure.message),
            FailureKind::RateLimited => Self::RetryAfter(failure.retry_after.unwrap_or_default()),
            FailureKind::Rejected => Self::Rejected(failure.message),
            FailureKind::Unconfirmed => Self::Unconfirmed(failure.message),
            FailureKind::ChatMoved(new_id) => Self::ChatMoved(new_id),
        }
    }
}

impl From<Failure> for AdapterError {
    fn from(failure: Failure) -> Self {
        if failure.kind == FailureKind::Unauthorized {
            return Self::fatal(failure.message);
        }
        Self::passing(failure.message).with_retry_after(failure.retry_after.unwrap_or_default())
    }
}

impl From<Failure> for FetchError {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            FailureKind::RateLimited | FailureKind::Unavailable | FailureKind::Unconfirmed => {
                Self::Transient {
                    reason: failure.message,
                    retry_after: failure.retry_after,
                }
            }
            _ => Self::Failed(failure.message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rejected_credentials_stop_an_account() {
        let wait = |failure: Failure| AdapterError::from(failure).retry_after();
        assert_eq!(wait(Failure::unauthorized("no")), None);
        assert_eq!(wait(Failure::rejected("no")), Some(Duration::ZERO));
        assert_eq!(
            wait(Failure::rate_limited("Pager", Duration::MAX)),
            Some(MAX_WAIT)
        );
    }

    #[test]
    fn a_request_that_is_safe_to_repeat_is_retried_unless_it_was_rejected() {
        let repeatable = |failure: Failure| SendError::from(failure.safe_to_repeat());
        assert!(matches!(
            repeatable(Failure::unconfirmed("lost")),
            SendError::NotSent(_)
        ));
        assert!(matches!(
            repeatable(Failure::rejected("no")),
            SendError::Rejected(_)
        ));
    }
}
