//! Reads the history of channels and threads, and the list of the bot's channels.

use std::collections::BTreeMap;
use std::time::Duration;

use lanegate_adapter::{Failure, FailureKind, items};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use crate::api::Api;
use crate::json::filled;
use crate::ts::Ts;

const PAGE_SIZE: &str = "200";
const MAX_PAGES: usize = 5;
/// How many threads are read in one channel.
const MAX_THREADS: usize = 100;
/// Slack allows 50 calls a minute of each method. This gap and this burst stay within that.
const CALL_GAP: Duration = Duration::from_millis(1500);
const BURST: u32 = 9;
const MAX_ATTEMPTS: usize = 5;

/// The messages of one channel that follow some `ts`.
#[derive(Default)]
pub(crate) struct Unread {
    pub(crate) messages: BTreeMap<Ts, Value>,
    /// Why some may be missing.
    pub(crate) gap: Option<String>,
}

impl Unread {
    fn add(&mut self, message: &Value, after: Ts) {
        if let Some(ts) = Ts::of(&message["ts"])
            && ts > after
        {
            self.messages.insert(ts, message.clone());
        }
    }

    fn note_limit(&mut self) {
        self.gap = Some("there were too many".to_owned());
    }
}

/// The items on the pages of a list.
struct Pages {
    items: Vec<Value>,
    is_cut: bool,
}

/// Makes the calls for catching up, within Slack's rate limits.
pub(crate) struct History {
    /// The time of each method's next call, if there were no burst.
    next_calls: Mutex<BTreeMap<&'static str, Instant>>,
}

impl History {
    pub(crate) fn new() -> Self {
        Self {
            next_calls: Mutex::default(),
        }
    }

    /// The ids of the channels and DMs that the bot is in.
    pub(crate) async fn channels(&self, api: &Api) -> Result<Vec<String>, Failure> {
        let listed = match self
            .list(api, "public_channel,private_channel,mpim,im")
            .await
        {
            // Only DMs need `im:read`, which an app may have been installed without.
            Err(failure) if failure.has_code("missing_scope") => {
                self.list(api, "public_channel,private_channel,mpim")
                    .await?
            }
            result => result?,
        };
        let mut ids = Vec::new();
        for channel in &listed.items {
            ids.extend(filled(&channel["id"]).map(str::to_owned));
        }
        Ok(ids)
    }

    async fn list(&self, api: &Api, types: &str) -> Result<Pages, Failure> {
        let query = [("types", types), ("exclude_archived", "true")];
        self.pages(api, "users.conversations", &query, "channels", None)
            .await
    }

    /// Reads what was written in a channel and its threads after `after`.
    ///
    /// A channel's history has no replies, but each thread's first message says when the last one
    /// was written. Slack cannot list the threads that began before the pages that are read, so of
    /// those only `known_threads` are asked for.
    pub(crate) async fn unread(
        &self,
        api: &Api,
        channel: &str,
        after: Ts,
        known_threads: &[String],
    ) -> Result<Unread, Failure> {
        let query = [("channel", channel)];
        let top_level = self
            .pages(
                api,
                "conversations.history",
                &query,
                "messages",
                Some(after),
            )
            .await?;
        let mut unread = Unread::default();
        let mut threads: Vec<&str> = known_threads.iter().map(String::as_str).collect();
        for message in &top_level.items {
            unread.add(message, after);
            let ts = message["ts"].as_str().unwrap_or_default();
            threads.retain(|thread| *thread != ts);
            if Ts::of(&message["latest_reply"]).is_some_and(|latest| latest > after) {
                threads.push(ts);
            }
        }
        if top_level.is_cut || threads.len() > MAX_THREADS {
            unread.note_limit();
        }
        threads.truncate(MAX_THREADS);
        for thread in threads {
            self.add_replies(api, channel, thread, after, &mut unread)
                .await?;
        }
        Ok(unread)
    }

    async fn add_replies(
        &self,
        api: &Api,
        channel: &str,
        thread: &str,
        after: Ts,
        unread: &mut Unread,
    ) -> Result<(), Failure> {
        let oldest = after.to_string();
        let query = [("channel", channel), ("ts", thread), ("oldest", &oldest)];
        let replies = self.pages(api, "conversations.replies", &query, "messages", None);
        match replies.await {
            Ok(replies) => {
                for reply in &replies.items {
                    unread.add(reply, after);
                }
                if replies.is_cut {
                    unread.note_limit();
                }
            }
            Err(failure) if failure.has_code("thread_not_found") => {}
            Err(failure) if failure.is_rejected() => unread.gap = Some(failure.to_string()),
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    /// Collects the items under `field` from each page. For a list that begins with the newest
    /// message, it stops after the page that reaches `back_to`.
    async fn pages(
        &self,
        api: &Api,
        method: &'static str,
        query: &[(&str, &str)],
        field: &str,
        back_to: Option<Ts>,
    ) -> Result<Pages, Failure> {
        let mut pages = Pages {
            items: Vec::new(),
            is_cut: true,
        };
        let mut cursor = String::new();
        for _ in 0..MAX_PAGES {
            let mut query = query.to_vec();
            query.push(("limit", PAGE_SIZE));
            if !cursor.is_empty() {
                query.push(("cursor", &cursor));
            }
            let page = self.call(api, method, &query).await?;
            pages.items.extend(items(&page[field]).cloned());
            let last = pages.items.last().and_then(|item| Ts::of(&item["ts"]));
            let is_far_enough = last.is_some() && last <= back_to;
            match next_cursor(&page) {
                Some(next) if !is_far_enough => cursor = next.to_owned(),
                _ => {
                    pages.is_cut = false;
                    break;
                }
            }
        }
        Ok(pages)
    }

    /// Waits out a rate limit here, so that the pages before it need not be read again.
    async fn call(
        &self,
        api: &Api,
        method: &'static str,
        query: &[(&str, &str)],
    ) -> Result<Value, Failure> {
        let mut attempts = 0;
        loop {
            self.wait_for_turn(method).await;
            attempts += 1;
            match api.get(method, query).await {
                Err(failure)
                    if *failure.kind() == FailureKind::RateLimited && attempts < MAX_ATTEMPTS =>
                {
                    sleep(failure.retry_after().unwrap_or_default()).await;
                }
                result => return result,
            }
        }
    }

    async fn wait_for_turn(&self, method: &'static str) {
        let now = Instant::now();
        let moment = {
            let mut next_calls = self.next_calls.lock();
            let next = next_calls.entry(method).or_insert(now);
            let moment = now.max(*next);
            *next = moment + CALL_GAP;
            moment
        };
        sleep_until(moment.checked_sub(CALL_GAP * BURST).unwrap_or(now)).await;
    }
}

/// The cursor for the page after this one, if there is one.
pub(crate) fn next_cursor(page: &Value) -> Option<&str> {
    filled(&page["response_metadata"]["next_cursor"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_fifty_first_call_comes_after_a_minute() {
        let history = History::new();
        let started = Instant::now();
        for number in 1..=51 {
            history.wait_for_turn("conversations.history").await;
            assert_eq!(started.elapsed().is_zero(), number <= 10, "{number}");
        }
        assert!(started.elapsed() > Duration::from_secs(60));
    }
}
