//! What Discord's headers have said of its rate limits. Heeding them matters: too many 429s get an address blocked.

use std::time::Duration;

use hashlink::LruCache;
use reqwest_012::header::HeaderMap;
use serde_json::Value;
use serenity::http::{LightMethod, RatelimitingBucket};
use tokio::time::Instant;

const MAX_BUCKETS: usize = 4096;
const USUAL_WAIT: Duration = Duration::from_secs(5);
const MAX_WAIT: Duration = Duration::from_secs(3600);

pub(crate) type Bucket = (LightMethod, RatelimitingBucket);

/// When each used-up bucket is free again. `None` stands for all of them.
pub(crate) struct Limits(LruCache<Option<Bucket>, Instant>);

impl Limits {
    pub(crate) fn new() -> Self {
        Self(LruCache::new(MAX_BUCKETS))
    }

    pub(crate) fn wait(&mut self, bucket: Bucket) -> Duration {
        let free_at = [None, Some(bucket)]
            .iter()
            .filter_map(|key| self.0.get(key).copied())
            .max();
        free_at.map_or(Duration::ZERO, |free_at| free_at - Instant::now())
    }

    pub(crate) fn note(&mut self, bucket: Bucket, status: u16, headers: &HeaderMap, body: &Value) {
        let number = |name| headers.get(name)?.to_str().ok()?.parse::<f64>().ok();
        let (key, seconds) = if status == 429 {
            // An answer that is not JSON comes from the proxy that guards the whole API.
            let is_global = body["global"] == true
                || headers.contains_key("x-ratelimit-global")
                || body.is_null();
            (
                (!is_global).then_some(bucket),
                body["retry_after"].as_f64().or(number("retry-after")),
            )
        } else if number("x-ratelimit-remaining") == Some(0.0) {
            (Some(bucket), number("x-ratelimit-reset-after"))
        } else {
            return;
        };
        let wait = seconds
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .unwrap_or(USUAL_WAIT);
        self.0.insert(key, Instant::now() + wait.min(MAX_WAIT));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serenity::http::Route;

    use super::*;

    fn posts_in(channel: u64) -> Bucket {
        (
            LightMethod::Post,
            Route::ChannelMessages {
                channel_id: channel.into(),
            }
            .ratelimiting_bucket(),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn a_used_up_bucket_holds_its_own_channel_and_a_global_limit_holds_all() {
        let (mut limits, mut headers) = (Limits::new(), HeaderMap::new());
        headers.insert("x-ratelimit-remaining", "0".parse().unwrap());
        headers.insert("x-ratelimit-reset-after", "2.5".parse().unwrap());
        limits.note(posts_in(1), 200, &headers, &json!({}));
        assert_eq!(
            [1, 2].map(|channel| limits.wait(posts_in(channel)).as_millis()),
            [2500, 0]
        );

        limits.note(
            posts_in(3),
            429,
            &HeaderMap::new(),
            &json!({ "global": true, "retry_after": 1.0 }),
        );
        assert_eq!(
            [1, 2].map(|channel| limits.wait(posts_in(channel)).as_millis()),
            [2500, 1000]
        );
        tokio::time::advance(Duration::from_secs(3)).await;
        assert_eq!(limits.wait(posts_in(1)), Duration::ZERO);
    }
}
