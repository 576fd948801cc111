//! Reads what was written in a thread before the bot was called into it.

use std::collections::BTreeMap;

use lanegate_adapter::items;
use lanegate_core::{FetchError, SessionSource, Thread, Threads, async_trait};
use serde_json::Value;

use crate::Slack;
use crate::history::next_cursor;
use crate::message::Converter;
use crate::ts::Ts;

/// Slack begins with the oldest replies, so large pages are needed to reach the latest.
const PAGE_SIZE: &str = "1000";
const MAX_PAGES: usize = 3;

#[async_trait]
impl Threads for Slack {
    async fn earlier(&self, source: &SessionSource, limit: usize) -> Result<Thread, FetchError> {
        let mut thread = Thread::default();
        let Some(root) = source.thread_id() else {
            return Ok(thread);
        };
        if source.message_id() == Some(root) {
            return Ok(thread);
        }
        let me = self.me().await?;
        let channel = source.chat_id();
        // A press has no `ts` of its own.
        let before = source.message_id().and_then(Ts::parse);
        let (messages, is_cut) = self.read_thread(channel, root, before).await?;

        let (openings, mut replies): (Vec<Value>, Vec<Value>) =
            messages.into_iter().partition(|raw| raw["ts"] == root);
        replies.retain(|raw| !me.wrote(raw));
        let latest = replies.split_off(replies.len().saturating_sub(limit));
        thread.is_cut = is_cut || !replies.is_empty();
        thread.is_opened_by_bot = openings.iter().any(|raw| me.wrote(raw));

        let converter = Converter {
            slack: self,
            me,
            team: source.scope_id().unwrap_or(&me.team_id),
            channel,
        };
        let converted = converter.convert_all(&[openings, latest].concat()).await;
        for message in converted.into_iter().flatten() {
            if message.message_id() == root {
                thread.opening = Some(message);
            } else {
                thread.replies.push(message);
            }
        }
        Ok(thread)
    }
}

impl Slack {
    /// Returns a thread's messages, oldest first, and whether it has more.
    async fn read_thread(
        &self,
        channel: &str,
        root: &str,
        before: Option<Ts>,
    ) -> Result<(Vec<Value>, bool), FetchError> {
        let before = before.unwrap_or_else(Ts::now);
        let latest = before.to_string();
        let mut messages = BTreeMap::new();
        let mut cursor: Option<String> = None;
        for _ in 0..MAX_PAGES {
            let mut query = vec![
                ("channel", channel),
                ("ts", root),
                ("latest", latest.as_str()),
                ("limit", PAGE_SIZE),
            ];
            query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let page = self.api.get("conversations.replies", &query).await?;
            for raw in items(&page["messages"]) {
                if let Some(ts) = Ts::of(&raw["ts"])
                    && ts < before
                {
                    messages.insert(ts, raw.clone());
                }
            }
            cursor = next_cursor(&page).map(str::to_owned);
            if cursor.is_none() {
                break;
            }
        }
        Ok((messages.into_values().collect(), cursor.is_some()))
    }
}
