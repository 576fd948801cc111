//! Slack's errors, and what to tell the owner about them.

use std::time::Duration;

use lanegate_adapter::{Failure, excerpt};
use serde_json::Value;

pub(crate) const BAD_APP_TOKEN: &str = "Slack rejected the app token. Make one with the scope \
    connections:write under Basic Information, App-Level Tokens";
/// The wait after a rate limit that comes as an error code, without a header.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);

pub(crate) fn not_slack() -> Failure {
    Failure::unavailable("the answer is not Slack's; check api_url")
}

/// Classifies the error `code` from the response `body`.
pub(crate) fn classify(code: &str, body: &Value) -> Failure {
    let code = excerpt(code, 60);
    let failure = match code.as_str() {
        "ratelimited" | "rate_limited" => Failure::rate_limited("Slack", DEFAULT_WAIT),
        "invalid_auth"
        | "not_authed"
        | "account_inactive"
        | "token_revoked"
        | "token_expired"
        | "not_allowed_token_type" => Failure::unauthorized(format!(
            "Slack rejected the bot token ({code}). Install the app, and copy its Bot User OAuth \
             Token from OAuth & Permissions"
        )),
        "service_unavailable" | "request_timeout" => {
            Failure::unavailable(format!("Slack is failing ({code})"))
        }
        // Slack says of these that a part of the operation may have succeeded.
        "internal_error" | "fatal_error" => {
            Failure::unconfirmed(format!("Slack is failing ({code})"))
        }
        "missing_scope" => {
            let scope = excerpt(body["needed"].as_str().unwrap_or("for this"), 100);
            Failure::rejected(format!(
                "the app lacks the scope {scope}. Add it under OAuth & Permissions, and reinstall \
                 the app ({code})"
            ))
        }
        _ => Failure::rejected(format!("{} ({code})", explain(&code))),
    };
    failure.with_code(code)
}

fn explain(code: &str) -> &'static str {
    match code {
        "not_in_channel" => "the bot is not in this channel; /invite it",
        "channel_not_found" => "the channel is gone, or the bot was removed from it",
        "is_archived" => "the channel is archived",
        "restricted_action_thread_locked" => "the thread is locked",
        _ => "Slack refused it",
    }
}
