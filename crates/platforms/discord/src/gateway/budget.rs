//! Keeps within the number of sessions that Discord allows in a day. Discord resets the token of a
//! bot that opens more.

use std::time::Duration;

use lanegate_core::{AdapterError, Health, Inbox};
use serde_json::Value;
use tokio::time::sleep;
use url::Url;

use crate::endpoint::Endpoint;
use crate::errors::{NOT_DISCORD, TOO_MANY_SERVERS};
use crate::rest::Rest;

/// Discord recommends one shard for about 1,000 servers, and requires more than one from 2,500.
const MAX_RECOMMENDED_SHARDS: u64 = 3;

/// Waits until a new session may be opened, and returns the address to open it at.
pub(crate) async fn wait_for_session(rest: &Rest, inbox: &Inbox) -> Result<Url, AdapterError> {
    let gateway = rest.get(Endpoint::GatewayBot).await?;
    let Some(Ok(url)) = gateway["url"].as_str().map(Url::parse) else {
        return Err(AdapterError::passing(NOT_DISCORD));
    };
    if gateway["shards"].as_u64() > Some(MAX_RECOMMENDED_SHARDS) {
        return Err(AdapterError::fatal(TOO_MANY_SERVERS));
    }
    if let Some(wait) = pause_before_session(&gateway["session_start_limit"]) {
        inbox.report(Health::Degraded(format!(
            "the day's sessions are running out, so the next waits {} s",
            wait.as_secs()
        )));
        sleep(wait).await;
    }
    Ok(url)
}

/// Once half of the day's sessions are used, the rest are spread over what is left of the day.
fn pause_before_session(limit: &Value) -> Option<Duration> {
    let total = limit["total"].as_u64()?;
    let remaining = limit["remaining"].as_u64()?;
    let reset_after = limit["reset_after"].as_u64()?;
    if remaining >= total / 2 {
        return None;
    }
    Some(Duration::from_millis(reset_after / remaining.max(1)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_crash_loop_never_uses_up_the_days_sessions() {
        let mut remaining = 1000;
        let mut left_of_day = Duration::from_secs(24 * 3600);
        while !left_of_day.is_zero() {
            assert!(remaining > 0);
            let limit = json!({
                "total": 1000,
                "remaining": remaining,
                "reset_after": left_of_day.as_millis() as u64,
            });
            left_of_day -= pause_before_session(&limit).unwrap_or_default();
            remaining -= 1;
        }
    }
}
