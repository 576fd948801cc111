//! What Microsoft's errors mean.

use lanegate_adapter::{Failure, Response, excerpt};
use serde_json::Value;

pub(crate) const NOT_FOUND: &str = "404";
const MAX_DETAIL_CHARS: usize = 120;

/// Classifies an answer of the connector service that is not a success.
pub(crate) fn of_call(response: &Response) -> Failure {
    let status = response.status().as_u16();
    let body = response.json();
    let code = body["error"]["code"].as_str();
    let message = format!(
        "Teams answered with HTTP {status}, {}",
        excerpt(code.unwrap_or("and no error code"), MAX_DETAIL_CHARS)
    );
    let failure = match status {
        401 => Failure::unauthorized(format!(
            "{message}. Check that the bot's type in Azure agrees with multi_tenant, and that its \
             tenant is tenant_id"
        )),
        413 => Failure::rejected(message),
        412 => Failure::unavailable(message),
        // Teams has been seen to deliver a message in spite of each of these.
        408 | 500.. => Failure::unconfirmed(message),
        // Without a code, the answer may be a proxy's.
        400 | 403..=405 if code.is_some() => Failure::rejected(message),
        _ => response.failure(),
    };
    failure.with_code(status.to_string())
}

/// Explains why Microsoft has refused the bot's credentials.
pub(crate) fn of_login(body: &Value) -> Failure {
    let advice = match body["error_codes"][0].as_u64() {
        Some(7_000_215) => "app_secret is wrong. Make a new client secret, and copy its Value",
        Some(7_000_222) => "app_secret has expired. Make a new client secret",
        Some(700_016) => "The app is not in that tenant. Check app_id, tenant_id and multi_tenant",
        Some(90_002) => "There is no such tenant. Check tenant_id",
        _ => "Check app_id, app_secret and tenant_id",
    };
    let error = excerpt(body["error"].as_str().unwrap_or_default(), MAX_DETAIL_CHARS);
    Failure::unauthorized(format!(
        "Microsoft refused the bot's login ({error}). {advice}"
    ))
}
