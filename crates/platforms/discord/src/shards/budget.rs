//! What Discord says about opening sessions: where, how many, and how fast. It resets the token of
//! a bot that opens more in a day than it allows.

use std::time::Duration;

use lanegate_core::AdapterError;
use serde_json::Value;
use url::Url;

use crate::endpoint::Endpoint;
use crate::errors::NOT_DISCORD;
use crate::rest::Rest;

/// Discord asks for about one shard for each 1,000 servers.
const MAX_SHARDS: u64 = 1024;

pub(super) struct Plan {
    pub(super) url: Url,
    pub(super) shards: usize,
    /// How many sessions may begin in 5 seconds.
    pub(super) max_concurrency: usize,
    pub(super) budget: Budget,
}

impl Plan {
    pub(super) async fn fetch(rest: &Rest) -> Result<Self, AdapterError> {
        let gateway = rest.get(Endpoint::GatewayBot).await?;
        let Some(Ok(url)) = gateway["url"].as_str().map(Url::parse) else {
            return Err(AdapterError::passing(NOT_DISCORD));
        };
        let shards = gateway["shards"].as_u64().unwrap_or(1).max(1);
        if shards > MAX_SHARDS {
            return Err(AdapterError::fatal(format!(
                "Discord asks for {shards} shards, and Lanegate opens at most {MAX_SHARDS}"
            )));
        }
        let limit = &gateway["session_start_limit"];
        let max_concurrency = limit["max_concurrency"].as_u64().unwrap_or(1);
        Ok(Self {
            url,
            shards: shards as usize,
            max_concurrency: max_concurrency.clamp(1, shards) as usize,
            budget: Budget::read(limit),
        })
    }
}

/// The sessions that may still begin today.
pub(super) struct Budget {
    total: u64,
    remaining: u64,
    reset_after_millis: u64,
}

impl Budget {
    fn read(limit: &Value) -> Self {
        let number = |name: &str| limit[name].as_u64().unwrap_or(0);
        Self {
            total: number("total"),
            remaining: number("remaining"),
            reset_after_millis: number("reset_after"),
        }
    }

    /// Counts one more session, and returns how long it must wait. Once half of the day's sessions
    /// are used, the rest are spread over what is left of the day.
    pub(super) fn spend(&mut self) -> Duration {
        let mut pause = 0;
        if self.remaining < self.total / 2 {
            pause = self.reset_after_millis / self.remaining.max(1);
        }
        self.reset_after_millis -= pause;
        self.remaining = self.remaining.saturating_sub(1);
        Duration::from_millis(pause)
    }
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
            left_of_day -= Budget::read(&limit).spend();
            remaining -= 1;
        }
    }
}
