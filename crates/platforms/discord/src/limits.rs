//! Tracks the rate limits that Discord's responses announce. Discord blocks an IP address that
//! exceeds them too often.

use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use hashlink::LruCache;
use lanegate_adapter::reqwest::Method;
use lanegate_adapter::reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::time::Instant;

use crate::endpoint::Endpoint;

const MAX_BUCKETS: usize = 4096;
const DEFAULT_WAIT: Duration = Duration::from_secs(5);
const MAX_WAIT: Duration = Duration::from_secs(3600);

/// The requests that share one rate limit.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Bucket {
    method: Method,
    endpoint: Discriminant<Endpoint>,
    resource: Option<u64>,
    /// The global limit does not apply to the responses to interactions.
    is_under_global: bool,
}

impl Bucket {
    pub(crate) fn new(method: &Method, endpoint: &Endpoint) -> Self {
        Self {
            method: method.clone(),
            endpoint: discriminant(endpoint),
            resource: endpoint.resource(),
            is_under_global: !matches!(endpoint, Endpoint::Callback(..)),
        }
    }
}

/// The times at which used-up limits reset.
pub(crate) struct Limits {
    global: Option<Instant>,
    buckets: LruCache<Bucket, Instant>,
}

impl Limits {
    pub(crate) fn new() -> Self {
        Self {
            global: None,
            buckets: LruCache::new(MAX_BUCKETS),
        }
    }

    /// How long a request in this bucket has to wait.
    pub(crate) fn wait(&mut self, bucket: &Bucket) -> Duration {
        let own = self.buckets.get(bucket).copied();
        let global = self.global.filter(|_| bucket.is_under_global);
        match own.max(global) {
            Some(reset) => reset.saturating_duration_since(Instant::now()),
            None => Duration::ZERO,
        }
    }

    /// Records what a response says about the limits.
    pub(crate) fn update(
        &mut self,
        bucket: &Bucket,
        status: u16,
        headers: &HeaderMap,
        body: &Value,
    ) {
        let number = |name| headers.get(name)?.to_str().ok()?.parse::<f64>().ok();
        if status == 429 {
            let reset = reset_time(body["retry_after"].as_f64().or(number("retry-after")));
            // A body that is not JSON comes from the proxy that guards the whole API.
            if body["global"] == true
                || headers.contains_key("x-ratelimit-global")
                || body.is_null()
            {
                self.global = Some(reset);
            } else {
                self.buckets.insert(bucket.clone(), reset);
            }
        } else if number("x-ratelimit-remaining") == Some(0.0) {
            let reset = reset_time(number("x-ratelimit-reset-after"));
            self.buckets.insert(bucket.clone(), reset);
        }
    }
}

fn reset_time(seconds: Option<f64>) -> Instant {
    let wait = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Instant::now() + wait.unwrap_or(DEFAULT_WAIT).min(MAX_WAIT)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn posts_in(channel: u64) -> Bucket {
        Bucket::new(&Method::POST, &Endpoint::Messages(channel.into()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_used_up_bucket_holds_its_own_channel_and_a_global_limit_holds_all() {
        let mut limits = Limits::new();
        let mut headers = HeaderMap::new();
        headers.insert("x-ratelimit-remaining", "0".parse().unwrap());
        headers.insert("x-ratelimit-reset-after", "2.5".parse().unwrap());
        limits.update(&posts_in(1), 200, &headers, &json!({}));
        assert_eq!(limits.wait(&posts_in(1)).as_millis(), 2500);
        assert_eq!(limits.wait(&posts_in(2)).as_millis(), 0);

        let global = json!({ "global": true, "retry_after": 1.0 });
        limits.update(&posts_in(3), 429, &HeaderMap::new(), &global);
        assert_eq!(limits.wait(&posts_in(1)).as_millis(), 2500);
        assert_eq!(limits.wait(&posts_in(2)).as_millis(), 1000);
        let callback = Endpoint::Callback(1.into(), "token".to_owned());
        let callback = Bucket::new(&Method::POST, &callback);
        assert_eq!(limits.wait(&callback), Duration::ZERO);

        tokio::time::advance(Duration::from_secs(3)).await;
        assert_eq!(limits.wait(&posts_in(1)), Duration::ZERO);
    }
}
