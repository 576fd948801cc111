//! Telegram's errors, and what to tell the owner about them.

use std::time::Duration;

use lanegate_adapter::Failure;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The code of the failure when Telegram does not know the token's form, or the method.
pub(crate) const NOT_FOUND: &str = "not_found";
/// The code of the failure when a successful response does not have the expected form.
pub(crate) const UNREADABLE: &str = "unreadable";

/// Each poll ends the other program's poll, so a quick retry would keep both from working.
const CONFLICT_WAIT: Duration = Duration::from_secs(3);
/// The wait after a rate limit that does not name one.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);

/// How Telegram's descriptions of a conflict begin.
const CONFLICTS: &[&str] = &["Conflict", "can't use getUpdates"];
/// How Telegram's descriptions begin when it will never accept a request.
const REJECTIONS: &[&str] = &[
    "Bad Request",
    "Forbidden",
    "Unauthorized",
    "Request Entity Too Large",
];

/// Reads the result of a call from its response. `retry_after` comes from the response's header.
///
/// A failure quotes nothing of the body but Telegram's description, since the rest may contain
/// what users wrote.
pub(crate) fn read_result<T: DeserializeOwned>(
    status: u16,
    retry_after: Option<Duration>,
    body: &str,
) -> Result<T, Failure> {
    #[derive(Deserialize)]
    struct Success<T> {
        ok: bool,
        result: T,
    }

    if status == 200
        && let Ok(Success { ok: true, result }) = serde_json::from_str(body)
    {
        return Ok(result);
    }
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    Err(classify(status, retry_after, &body))
}

/// Whether Telegram has rejected a request with a description that contains `words`, which must be
/// in lower case. Telegram has no error codes that tell its rejections apart.
pub(crate) fn is_rejected_with(failure: &Failure, words: &str) -> bool {
    failure.is_rejected() && failure.to_string().to_lowercase().contains(words)
}

pub(crate) fn bad_token() -> Failure {
    Failure::unauthorized(
        "Telegram rejected the bot token. Get one from @BotFather, and set it as `token` or in \
         the variable that `token` names. If you have set api_url, check that too",
    )
}

/// The response may come from a proxy, which sends no description, so the status is read first.
fn classify(status: u16, retry_after: Option<Duration>, body: &Value) -> Failure {
    let is_telegram_error = body["ok"] == false;
    if status == 200 && !is_telegram_error {
        let message = "the answer is not from the Bot API; check api_url and any proxy";
        return Failure::unconfirmed(message).with_code(UNREADABLE);
    }
    let parameters = &body["parameters"];
    if let Some(new_id) = parameters["migrate_to_chat_id"].as_i64() {
        return Failure::chat_moved(new_id.to_string());
    }
    let description = match body["description"].as_str() {
        Some(description) => description.to_owned(),
        None => format!("HTTP {status}"),
    };
    match status {
        429 => {
            let wait = parameters["retry_after"].as_u64().map(Duration::from_secs);
            Failure::rate_limited("Telegram", wait.or(retry_after).unwrap_or(DEFAULT_WAIT))
        }
        401 if is_telegram_error => bad_token(),
        504 => Failure::unconfirmed(format!(
            "the connection to Telegram stalled or broke: {description}"
        )),
        500.. => cannot_reach(&description),
        _ => classify_description(&description),
    }
}

fn classify_description(description: &str) -> Failure {
    let begins_with = |starts: &[&str]| starts.iter().any(|start| description.starts_with(start));
    if begins_with(CONFLICTS) {
        conflict(description)
    } else if description.starts_with("Unauthorized") && description.contains("token") {
        bad_token()
    } else if begins_with(REJECTIONS) {
        Failure::rejected(description)
    } else if description.starts_with("Not Found") {
        cannot_reach(description).with_code(NOT_FOUND)
    } else {
        cannot_reach(description)
    }
}

fn conflict(description: &str) -> Failure {
    let message = if description.contains("webhook") {
        "the bot has a webhook, so it cannot poll. Remove it with the Bot API's deleteWebhook"
    } else {
        "conflict (409): another program polls with this token. Stop it, or use another bot"
    };
    Failure::unavailable(message).with_retry_after(CONFLICT_WAIT)
}

fn cannot_reach(cause: &str) -> Failure {
    Failure::unavailable(format!("cannot reach Telegram: {cause}"))
}

#[cfg(test)]
mod tests {
    use lanegate_adapter::FailureKind;
    use serde_json::json;

    use super::*;

    fn telegram_error(status: u16, description: &str, parameters: Value) -> Failure {
        let body = json!({ "ok": false, "description": description, "parameters": parameters });
        read_result::<i64>(status, None, &body.to_string()).unwrap_err()
    }

    #[test]
    fn a_proxys_answer_is_read_by_its_status() {
        let read = |status, wait| read_result::<i64>(status, wait, "<html>").unwrap_err();
        for status in [401, 403, 404, 502] {
            assert!(read(status, None).is_unavailable(), "{status}");
        }
        assert!(!read(404, None).has_code(NOT_FOUND));
        assert_eq!(*read(504, None).kind(), FailureKind::Unconfirmed);
        assert_eq!(*read(200, None).kind(), FailureKind::Unconfirmed);
        assert!(read(200, None).has_code(UNREADABLE));

        let wait = Some(Duration::from_secs(3));
        assert_eq!(*read(429, wait).kind(), FailureKind::RateLimited);
        assert_eq!(read(429, wait).retry_after(), wait);
    }

    #[test]
    fn telegrams_errors_are_read_by_their_description() {
        let read = |status, description| telegram_error(status, description, Value::Null);
        assert_eq!(*read(401, "Unauthorized").kind(), FailureKind::Unauthorized);
        assert!(read(404, "Not Found").has_code(NOT_FOUND));
        assert!(read(404, "Not Found: method not found").has_code(NOT_FOUND));
        assert!(read(500, "Internal Server Error").is_unavailable());

        let too_big = read(400, "Bad Request: file is too big");
        assert!(is_rejected_with(&too_big, "too big"));

        let conflict = read(409, "Conflict: terminated by other getUpdates request");
        assert!(conflict.is_unavailable());
        assert_eq!(conflict.retry_after(), Some(CONFLICT_WAIT));
    }

    #[test]
    fn an_errors_parameters_give_the_wait_and_the_new_chat() {
        let limited = telegram_error(429, "Too Many Requests", json!({ "retry_after": 7 }));
        assert_eq!(limited.retry_after(), Some(Duration::from_secs(7)));

        let moved = telegram_error(400, "Bad Request", json!({ "migrate_to_chat_id": -1009 }));
        assert_eq!(*moved.kind(), FailureKind::ChatMoved("-1009".to_owned()));
    }
}
