//! What the Graph API's errors mean. The code decides, and not the HTTP status.

use std::time::Duration;

use lanegate_adapter::{Failure, FailureKind, Response, excerpt};
use serde_json::Value;

use crate::json::text;

pub(crate) const WINDOW_CLOSED: u64 = 131_047;
pub(crate) const BAD_PARAMETER: &str = "100";
const ACCOUNT_WAIT: Duration = Duration::from_secs(30);
const CHAT_WAIT: Duration = Duration::from_secs(6);
const MAX_DETAIL_CHARS: usize = 120;

pub(crate) fn classify(error: &Value, response: &Response) -> Failure {
    let code = error["code"].as_u64().unwrap_or_default();
    let message = describe(error);
    let rate_limit =
        |usual| Failure::rate_limited("WhatsApp", response.retry_after().unwrap_or(usual));
    let failure = match code {
        0 | 3 | 10 | 190 | 200..=299 | 131_005 => Failure::unauthorized(message),
        4 | 80_007 | 130_429 => rate_limit(ACCOUNT_WAIT),
        131_056 => rate_limit(CHAT_WAIT),
        131_016 | 131_057 => Failure::unavailable(message),
        // These say only that something has gone wrong.
        1 | 2 | 131_000 => Failure::unconfirmed(message),
        _ if response.status().is_server_error() => Failure::unconfirmed(message),
        _ => Failure::rejected(message),
    };
    failure.with_code(code.to_string())
}

/// Whether the token is valid, but may not do what was asked.
pub(crate) fn is_lack_of_permission(failure: &Failure) -> bool {
    let is_invalid = failure.has_code("0") || failure.has_code("190");
    failure.is_rejected() || (*failure.kind() == FailureKind::Unauthorized && !is_invalid)
}

/// An error of a call or of a status, with what the owner can do about it.
pub(crate) fn describe(error: &Value) -> String {
    let code = error["code"].as_u64().unwrap_or_default();
    let detail = [
        &error["error_data"]["details"],
        &error["message"],
        &error["title"],
    ]
    .into_iter()
    .find_map(text)
    .unwrap_or("no details");
    let detail = excerpt(detail.trim_end_matches('.'), MAX_DETAIL_CHARS);
    match advice(code) {
        Some(advice) => format!("WhatsApp error {code}: {detail}. {advice}"),
        None => format!("WhatsApp error {code}: {detail}"),
    }
}

fn advice(code: u64) -> Option<&'static str> {
    Some(match code {
        0 | 190 => "The dashboard's token lasts only a day. Make one for a system user",
        3 | 10 | 200..=299 | 131_005 => {
            "Give the token's system user this WhatsApp account, and whatsapp_business_messaging"
        }
        131_030 => {
            "A test number writes only to the numbers listed under API Setup. List a Mexican \
             number both with and without the 1 after 52"
        }
        368 | 131_031 | 131_048 => "Meta has restricted this number. See WhatsApp Manager",
        131_042 => "Check the payment method in WhatsApp Manager",
        132_000..=132_016 => "Check template and template_language with `lanegate doctor`",
        _ => return None,
    })
}
