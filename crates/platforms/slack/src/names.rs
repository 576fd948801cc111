//! Looks up and caches the names of people and channels, which events leave out.
//!
//! An envelope must be acknowledged within 3 s. So lookups are short and take a limited share of
//! the time, and a message goes without a name rather than wait.

use std::time::Duration;

use hashlink::LruCache;
use lanegate_adapter::Failure;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::api::Api;

const MAX_NAMES: usize = 5000;
const NAME_LIFETIME: Duration = Duration::from_secs(3600);
/// A lookup that failed is not tried again for this long.
const RETRY_GAP: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_millis(500);
/// A lookup adds this many times its duration to the debt, so lookups get a quarter of the time.
const COST_FACTOR: u32 = 4;
/// No lookup starts while the debt is over this.
const MAX_DEBT: Duration = Duration::from_secs(2);

struct Entry {
    name: Option<String>,
    expires_at: Instant,
}

pub(crate) struct Names {
    cache: LruCache<String, Entry>,
    /// The debt is the time that is left until this moment.
    debt_paid_at: Instant,
}

impl Names {
    pub(crate) fn new() -> Self {
        Self {
            cache: LruCache::new(MAX_NAMES),
            debt_paid_at: Instant::now(),
        }
    }

    pub(crate) async fn of_user(&mut self, api: &Api, id: &str) -> Option<String> {
        let query = [("user", id)];
        let pointers = [
            "/user/profile/display_name",
            "/user/real_name",
            "/user/name",
        ];
        self.find(id, api.get("users.info", &query), &pointers)
            .await
    }

    pub(crate) async fn of_channel(&mut self, api: &Api, id: &str) -> Option<String> {
        let query = [("channel", id)];
        let pointers = ["/channel/name"];
        self.find(id, api.get("conversations.info", &query), &pointers)
            .await
    }

    /// Returns the cached name, or runs `lookup` and takes the name from the first of the JSON
    /// `pointers` that has one. An expired name is still used when no new one can be had.
    async fn find(
        &mut self,
        id: &str,
        lookup: impl Future<Output = Result<Value, Failure>>,
        pointers: &[&str],
    ) -> Option<String> {
        let started = Instant::now();
        let cached = self.cache.get(id);
        let is_fresh = cached.is_some_and(|entry| entry.expires_at > started);
        let cached_name = cached.and_then(|entry| entry.name.clone());
        if is_fresh || self.debt_paid_at > started + MAX_DEBT {
            return cached_name;
        }

        let found = match timeout(TIMEOUT, lookup).await {
            Ok(Ok(result)) => first_name(&result, pointers),
            _ => None,
        };
        self.debt_paid_at = self.debt_paid_at.max(started) + started.elapsed() * COST_FACTOR;

        let lifetime = if found.is_some() {
            NAME_LIFETIME
        } else {
            RETRY_GAP
        };
        let name = found.or(cached_name);
        let entry = Entry {
            name: name.clone(),
            expires_at: started + lifetime,
        };
        self.cache.insert(id.to_owned(), entry);
        name
    }
}

fn first_name(result: &Value, pointers: &[&str]) -> Option<String> {
    pointers
        .iter()
        .filter_map(|pointer| result.pointer(pointer)?.as_str())
        .find(|name| !name.is_empty())
        .map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crowd_of_new_people_and_a_hung_lookup_leave_time_to_acknowledge() {
        let mut names = Names::new();
        let started = Instant::now();
        for number in 0..100 {
            let id = format!("U{number}");
            assert_eq!(names.find(&id, std::future::pending(), &[]).await, None);
        }
        assert_eq!(started.elapsed(), TIMEOUT * 2);
    }
}
