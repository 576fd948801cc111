//! What a failed call means.

use std::time::Duration;

use lanegate_core::{AdapterError, SendError};
use serde::de::DeserializeOwned;
use serde_json::Value;
use teloxide_core::{ApiError, RequestError};

/// Each poll ends the rival's, so asking again quickly would keep both from working.
const CONFLICT_PAUSE: Duration = Duration::from_secs(3);

/// A failed call. No text in it holds the token or a user's words.
pub(crate) enum Fault {
    BadToken,
    /// Another poller, or a webhook.
    Conflict(String),
    RetryAfter(Duration),
    Moved(i64),
    /// Telegram understood the request, and will never accept it.
    Refused(String),
    /// The request did not get there, or Telegram failed on it.
    Unreachable(String),
    /// The request left, and no answer came back.
    Silent(String),
    /// An answer in an unexpected form, which may hold users' words.
    Unreadable(Box<str>),
}

/// The answer may be a proxy's instead of Telegram's, so the status comes first.
pub(crate) fn read_answer<T: DeserializeOwned>(
    status: u16,
    retry_after: Option<u64>,
    body: &str,
) -> Result<T, Fault> {
    #[derive(serde::Deserialize)]
    struct Success<T> {
        ok: bool,
        result: T,
    }
    if let (200, Ok(Success { ok: true, result })) = (status, serde_json::from_str(body)) {
        return Ok(result);
    }
    let answer: Value = serde_json::from_str(body).unwrap_or_default();
    let words = answer["description"]
        .as_str()
        .map_or_else(|| format!("HTTP {status}"), str::to_owned);
    let wait = answer["parameters"]["retry_after"].as_u64().or(retry_after);
    Err(
        match (status, answer["parameters"]["migrate_to_chat_id"].as_i64()) {
            (200, _) if answer["ok"] != false => Fault::Unreadable(body.into()),
            (_, Some(chat)) => Fault::Moved(chat),
            (429, _) => Fault::RetryAfter(Duration::from_secs(wait.unwrap_or(5))),
            (401, _) => Fault::BadToken,
            (504, _) => Fault::Silent(words),
            (500.., _) => Fault::Unreachable(words),
            _ => Fault::from_words(words),
        },
    )
}

impl From<RequestError> for Fault {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::RetryAfter(seconds) => Self::RetryAfter(seconds.duration()),
            RequestError::MigrateToChatId(chat) => Self::Moved(chat.0),
            RequestError::Api(ApiError::InvalidToken) => Self::BadToken,
            RequestError::Api(ApiError::Unknown(words)) => Self::from_words(words),
            RequestError::Api(known) => Self::from_words(known.to_string()),
            RequestError::Network(error) => {
                let cause = lanegate_adapter::network_cause(&error);
                if error.is_connect() {
                    Self::Unreachable(cause)
                } else {
                    Self::Silent(cause)
                }
            }
            RequestError::InvalidJson { raw, .. } => Self::Unreadable(raw),
            RequestError::Io(error) => Self::Unreachable(error.to_string()),
        }
    }
}

impl From<Fault> for SendError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::RetryAfter(wait) => Self::RetryAfter(wait),
            Fault::Moved(chat) => Self::ChatMoved(chat.to_string()),
            Fault::Refused(words) => Self::Rejected(words),
            Fault::Silent(_) | Fault::Unreadable(_) => Self::Unconfirmed(fault.to_string()),
            _ => Self::NotSent(fault.to_string()),
        }
    }
}

impl From<Fault> for AdapterError {
    fn from(fault: Fault) -> Self {
        let error = Self::fatal(fault.to_string());
        match fault {
            Fault::BadToken => error,
            Fault::RetryAfter(wait) => error.with_retry_after(wait),
            Fault::Conflict(_) => error.with_retry_after(CONFLICT_PAUSE),
            _ => error.with_retry_after(Duration::ZERO),
        }
    }
}

impl Fault {
    /// teloxide drops the status code, but Telegram's descriptions begin with its name.
    fn from_words(words: String) -> Self {
        let begins = |names: &[&str]| names.iter().any(|name| words.starts_with(name));
        if begins(&["Conflict", "can't use getUpdates"]) {
            Self::Conflict(words)
        } else if begins(&["Unauthorized"]) && words.contains("token") {
            Self::BadToken
        } else if begins(&[
            "Bad Request",
            "Forbidden",
            "Unauthorized",
            "Request Entity Too Large",
        ]) {
            Self::Refused(words)
        } else {
            Self::Unreachable(words)
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::BadToken => {
                f.write_str("Telegram rejected the bot token. Get one from @BotFather, set it as `token` or in the variable that this names, and check any api_url")
            }
            Self::Conflict(words) if words.contains("webhook") => f.write_str(
                "the bot has a webhook, so it cannot poll. Remove it with the Bot API's deleteWebhook",
            ),
            Self::Conflict(_) => f.write_str(
                "conflict (409): another program polls with this token. Stop it, or use another bot",
            ),
            Self::RetryAfter(wait) => write!(f, "rate-limited for {} s", wait.as_secs()),
            Self::Moved(chat) => write!(f, "the chat moved to {chat}"),
            Self::Refused(words) => f.write_str(words),
            Self::Unreachable(cause) => write!(f, "cannot reach Telegram: {cause}"),
            Self::Silent(cause) => write!(f, "the connection to Telegram stalled or broke: {cause}"),
            Self::Unreadable(_) => {
                f.write_str("the answer is not from the Bot API; check api_url and any proxy")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxys_answer_is_read_by_its_status() {
        let read = |status, wait| read_answer::<i64>(status, wait, "<html>").unwrap_err();
        assert!(matches!(read(502, None), Fault::Unreachable(_)));
        assert!(matches!(read(403, None), Fault::Unreachable(_)));
        assert!(matches!(read(504, None), Fault::Silent(_)));
        assert!(matches!(read(200, None), Fault::Unreadable(_)));
        assert!(matches!(read(429, Some(3)), Fault::RetryAfter(wait) if wait.as_secs() == 3));
    }
}
