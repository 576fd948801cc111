//! What a failed call means.

use std::fmt;
use std::time::Duration;

use lanegate_core::{AdapterError, SendError};
use lanegate_util::{causes, excerpt};
use serde_json::Value;
use slack_morphism::errors::SlackClientError;

const USUAL_WAIT: Duration = Duration::from_secs(5);
const MAX_WAIT: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub(crate) enum Fault {
    Limited(Duration),
    /// With Slack's code.
    BadToken(String),
    Refused {
        code: String,
        words: String,
    },
    /// The call has certainly had no effect.
    Unreachable(String),
    /// It may have had its effect.
    Unclear(String),
}

impl Fault {
    pub(crate) fn not_slack() -> Self {
        Self::Unreachable("the answer is not Slack's; check api_url".to_owned())
    }

    pub(crate) fn has_code(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    /// For a fault of `apps.connections.open`.
    pub(crate) fn blames_app_token(&self) -> bool {
        matches!(self, Self::BadToken(_)) || self.has_code("missing_scope")
    }

    fn of_code(code: String, answer: &Value) -> Self {
        let words = match code.as_str() {
            "ratelimited" | "rate_limited" => return Self::Limited(USUAL_WAIT),
            "invalid_auth"
            | "not_authed"
            | "account_inactive"
            | "token_revoked"
            | "token_expired"
            | "not_allowed_token_type" => {
                return Self::BadToken(code);
            }
            "service_unavailable" | "request_timeout" => {
                return Self::Unreachable(format!("Slack is failing ({code})"));
            }
            "internal_error" | "fatal_error" => {
                return Self::Unclear(format!("Slack is failing ({code})"));
            }
            "not_in_channel" => "the bot is not in this channel; /invite it".to_owned(),
            "channel_not_found" => "the channel is gone, or the bot was removed from it".to_owned(),
            "is_archived" => "the channel is archived".to_owned(),
            "restricted_action_thread_locked" => "the thread is locked".to_owned(),
            "missing_scope" => {
                let scope = excerpt(answer["needed"].as_str().unwrap_or("for this"), 100);
                format!(
                    "the app lacks the scope {scope}. Add it under OAuth & Permissions, and reinstall the app"
                )
            }
            _ => "Slack refused it".to_owned(),
        };
        Self::Refused {
            words: format!("{words} ({code})"),
            code,
        }
    }
}

/// The errors' own texts hold whole answers, and so people's words.
impl From<SlackClientError> for Fault {
    fn from(error: SlackClientError) -> Self {
        match error {
            SlackClientError::ApiError(error) => {
                let answer = error
                    .http_response_body
                    .and_then(|body| serde_json::from_str(&body).ok());
                Self::of_code(excerpt(&error.code, 60), &answer.unwrap_or_default())
            }
            SlackClientError::RateLimitError(error) => {
                Self::Limited(error.retry_after.unwrap_or(USUAL_WAIT).min(MAX_WAIT))
            }
            SlackClientError::HttpError(error) => match error.status_code.as_u16() {
                status @ (500 | 504) => Self::Unclear(format!("Slack answered with HTTP {status}")),
                status => Self::Unreachable(format!("Slack answered with HTTP {status}")),
            },
            SlackClientError::HttpProtocolError(error) => {
                let cause = error
                    .cause
                    .as_deref()
                    .map(|cause| causes(cause))
                    .unwrap_or_default();
                match error
                    .cause
                    .as_ref()
                    .and_then(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>())
                {
                    Some(error) if error.is_connect() => {
                        Self::Unreachable(format!("cannot reach Slack: {cause}"))
                    }
                    _ => Self::Unclear(format!("the connection to Slack broke: {cause}")),
                }
            }
            _ => Self::Unclear("Slack's answer cannot be read".to_owned()),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limited(_) => f.write_str("Slack's rate limit is used up"),
            Self::BadToken(code) => write!(
                f,
                "Slack rejected the bot token ({code}). Install the app, and copy its Bot User OAuth Token from OAuth & Permissions"
            ),
            Self::Refused { words, .. } | Self::Unreachable(words) | Self::Unclear(words) => {
                f.write_str(words)
            }
        }
    }
}

impl From<Fault> for SendError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Limited(wait) => Self::RetryAfter(wait),
            Fault::Refused { words, .. } => Self::Rejected(words),
            Fault::Unclear(words) => Self::Unconfirmed(words),
            Fault::BadToken(_) | Fault::Unreachable(_) => Self::NotSent(fault.to_string()),
        }
    }
}

impl From<Fault> for AdapterError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::BadToken(_) => Self::fatal(fault.to_string()),
            Fault::Limited(wait) => Self::passing(fault.to_string()).with_retry_after(wait),
            _ => Self::passing(fault.to_string()),
        }
    }
}
