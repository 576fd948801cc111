//! The names of people and channels, which events leave out. No acknowledgement is late for the sake of a name.

use std::time::Duration;

use hashlink::LruCache;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::api::Api;

const MAX_NAMES: usize = 5000;
const KEEP: Duration = Duration::from_secs(3600);
const KEEP_FAILURE: Duration = Duration::from_secs(60);
const DEADLINE: Duration = Duration::from_millis(500);
/// Lookups get a quarter of the time, and may run this far ahead of that share.
const MAX_DEBT: Duration = Duration::from_secs(2);

pub(crate) struct Names {
    /// Each with the time until which it holds.
    known: LruCache<String, (Option<String>, Instant)>,
    paid_off_at: Instant,
}

impl Names {
    pub(crate) fn new() -> Self {
        Self {
            known: LruCache::new(MAX_NAMES),
            paid_off_at: Instant::now(),
        }
    }

    pub(crate) async fn of_user(&mut self, api: &Api, id: &str) -> Option<String> {
        let places = [
            "/user/profile/display_name",
            "/user/real_name",
            "/user/name",
        ];
        self.find(id, api.get("users.info", &[("user", id)]), &places)
            .await
    }

    pub(crate) async fn of_channel(&mut self, api: &Api, id: &str) -> Option<String> {
        self.find(
            id,
            api.get("conversations.info", &[("channel", id)]),
            &["/channel/name"],
        )
        .await
    }

    async fn find<E>(
        &mut self,
        id: &str,
        lookup: impl Future<Output = Result<Value, E>>,
        places: &[&str],
    ) -> Option<String> {
        let began = Instant::now();
        let (earlier, until) = self.known.get(id).cloned().unwrap_or((None, began));
        if until > began || self.paid_off_at > began + MAX_DEBT {
            return earlier;
        }
        let answer = timeout(DEADLINE, lookup)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default();
        self.paid_off_at = self.paid_off_at.max(began) + began.elapsed() * 4;
        let found = places
            .iter()
            .filter_map(|place| answer.pointer(place)?.as_str())
            .find(|name| !name.is_empty());
        let (name, keep) = found.map_or((earlier, KEEP_FAILURE), |name| {
            (Some(name.to_owned()), KEEP)
        });
        self.known
            .insert(id.to_owned(), (name.clone(), began + keep));
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crowd_of_new_people_and_a_hung_lookup_leave_time_to_acknowledge() {
        let (mut names, began) = (Names::new(), Instant::now());
        for number in 0..100 {
            assert_eq!(
                names
                    .find(
                        &format!("U{number}"),
                        std::future::pending::<Result<_, ()>>(),
                        &[]
                    )
                    .await,
                None
            );
        }
        assert_eq!(began.elapsed(), DEADLINE * 2);
    }
}
