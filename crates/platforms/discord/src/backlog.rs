//! What was written while no session was open. Discord replays none of it, so it is read from each channel's history.
//!
//! A channel's cursor is the last message that was stored from it, and moves only while nothing before it is missing.
//! A channel without one is read from the time up to which the bot had heard everything. Nothing lists DMs, so that
//! time says nothing of them, and one without a cursor is read for a day back.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, SystemTime};

use hashlink::LruCache;
use lanegate_core::{Batch, ChatType, Inbox, InboxError};
use serde_json::Value;
use serenity::http::{LightMethod, Route};
use serenity::model::id::{ChannelId, GuildId};
use tokio::time::Instant;

use crate::directory::Channel;
use crate::fault::Fault;
use crate::message::id_at;
use crate::rest::{Rest, id, items};

const HEARD_UNTIL: &str = "heard_until";
const FIRST_RUN: &str = "first_run";
const CHANNEL: &str = "channel:";
/// Further channels are read when someone next writes in them.
const MAX_CHANNELS: usize = 200;
const DM_BACKLOG: Duration = Duration::from_secs(24 * 3600);
const PAGE: usize = 100;
const MAX_PAGES: usize = 5;
const MAX_REMEMBERED: usize = 50_000;
/// Servers describe their channels just after the session opens, which saves most requests.
const GUILD_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_GAP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Whole,
    /// Its history could not be read, and will be tried again.
    Stuck,
}

pub(crate) struct Backlog {
    /// `None` on the bot's first run, which reads no history.
    heard_until: Option<u64>,
    /// How far this session's events have been read. The clock would run ahead of those that are waiting.
    heard_now: u64,
    has_marked: bool,
    cursors: HashMap<ChannelId, u64>,
    waiting: VecDeque<ChannelId>,
    not_before: Instant,
    awaited_guilds: HashSet<GuildId>,
    progress: LruCache<ChannelId, Progress>,
    /// History and events overlap.
    taken: LruCache<u64, ()>,
}

#[derive(Default)]
pub(crate) struct History {
    /// Oldest first.
    pub(crate) messages: Vec<Value>,
    pub(crate) has_gap: bool,
}

impl Backlog {
    pub(crate) async fn load(
        inbox: &Inbox,
        guilds: &Value,
        opened_at: SystemTime,
    ) -> Result<Self, InboxError> {
        let recent = inbox.recent_cursors(MAX_CHANNELS + 2).await?;
        let read = |(name, value): &(String, String)| {
            name.strip_prefix(CHANNEL)?
                .parse()
                .ok()
                .zip(value.parse().ok())
        };
        let cursors: Vec<_> = recent.iter().filter_map(read).collect();
        let awaited_guilds: HashSet<_> =
            items(guilds).filter_map(|guild| id(&guild["id"])).collect();
        Ok(Self {
            heard_until: inbox
                .cursor(HEARD_UNTIL)
                .await?
                .and_then(|id| id.parse().ok()),
            heard_now: id_at(opened_at),
            has_marked: false,
            waiting: cursors.iter().map(|(channel, _)| *channel).collect(),
            cursors: cursors.into_iter().collect(),
            not_before: Instant::now()
                + if awaited_guilds.is_empty() {
                    Duration::ZERO
                } else {
                    GUILD_PATIENCE
                },
            awaited_guilds,
            progress: LruCache::new(MAX_REMEMBERED),
            taken: LruCache::new(MAX_REMEMBERED),
        })
    }

    pub(crate) fn note_guild<'a>(
        &mut self,
        guild: GuildId,
        channels: impl Iterator<Item = &'a Value>,
    ) {
        let has_just_joined = !self.awaited_guilds.remove(&guild);
        for (channel, last) in
            channels.filter_map(|raw| Some((id(&raw["id"])?, id::<u64>(&raw["last_message_id"]))))
        {
            let after = self.cursors.get(&channel).copied().or(self.heard_until);
            if has_just_joined {
                self.note_new(channel);
            } else if last.is_some_and(|last| after >= Some(last)) {
                self.note_whole(channel);
            } else if last.is_some()
                && self.waiting.len() < MAX_CHANNELS
                && !self.waiting.contains(&channel)
            {
                self.waiting.push_back(channel);
            }
        }
        if !has_just_joined && self.awaited_guilds.is_empty() {
            self.not_before = Instant::now();
        }
    }

    pub(crate) fn note_new(&mut self, channel: ChannelId) {
        if !self.waiting.contains(&channel) {
            self.note_whole(channel);
        }
    }

    pub(crate) fn note_whole(&mut self, channel: ChannelId) {
        self.waiting.retain(|waiting| *waiting != channel);
        self.progress.insert(channel, Progress::Whole);
    }

    pub(crate) fn note_stuck(&mut self, channel: ChannelId, fault: &Fault) {
        self.waiting.retain(|waiting| *waiting != channel);
        self.waiting.push_back(channel);
        self.progress.insert(channel, Progress::Stuck);
        self.not_before = Instant::now()
            + if let Fault::Limited(wait) = fault {
                *wait
            } else {
                RETRY_GAP
            };
    }

    pub(crate) fn is_untried(&mut self, channel: ChannelId) -> bool {
        self.progress.get(&channel).is_none()
    }

    /// Whether the bot has read a message from it lately.
    pub(crate) fn is_known(&self, channel: ChannelId) -> bool {
        self.cursors.contains_key(&channel)
    }

    pub(crate) async fn next_due(&self) -> ChannelId {
        let Some(channel) = self.waiting.front() else {
            return std::future::pending().await;
        };
        tokio::time::sleep_until(self.not_before).await;
        *channel
    }

    /// Says whether this is the first sight of a message.
    pub(crate) fn take(&mut self, message: u64) -> bool {
        self.taken.insert(message, ()).is_none()
    }

    pub(crate) fn note_live(&mut self, message: u64) {
        self.heard_now = self.heard_now.max(message);
    }

    pub(crate) fn advance(&self, batch: &mut Batch, channel: ChannelId, message: u64) {
        if self.progress.peek(&channel) == Some(&Progress::Whole) {
            batch.set_cursor(format!("{CHANNEL}{channel}"), message.to_string());
        }
    }

    /// Whether a restart would find no time to read from.
    pub(crate) fn is_unmarked(&self) -> bool {
        self.heard_until.is_none() && !self.has_marked
    }

    pub(crate) fn mark_time(&mut self, batch: &mut Batch) {
        if self.is_unmarked() {
            batch.set_cursor(FIRST_RUN, self.heard_now.to_string());
        }
        if self.is_unmarked() || (self.waiting.is_empty() && self.awaited_guilds.is_empty()) {
            self.has_marked = true;
            batch.set_cursor(HEARD_UNTIL, self.heard_now.to_string());
        }
    }

    /// The id after which a channel's messages are unread.
    pub(crate) async fn start_of(
        &self,
        inbox: &Inbox,
        channel: &Channel,
    ) -> Result<Option<u64>, InboxError> {
        let cursor = async |name: &str| {
            Ok::<_, InboxError>(inbox.cursor(name).await?.and_then(|id| id.parse().ok()))
        };
        Ok(match cursor(&format!("{CHANNEL}{}", channel.id)).await? {
            None if channel.chat_type() == ChatType::Dm && self.heard_until.is_some() => {
                cursor(FIRST_RUN)
                    .await?
                    .max(Some(id_at(SystemTime::now() - DM_BACKLOG)))
            }
            own => own.or(self.heard_until),
        })
    }
}

/// Of a backlog that is too long, it gives the first pages and the last one.
pub(crate) async fn history(
    rest: &Rest,
    channel_id: ChannelId,
    mut after: u64,
) -> Result<History, Fault> {
    let (mut messages, number) = (Vec::new(), |message: &Value| {
        id::<u64>(&message["id"]).unwrap_or_default()
    });
    for page in 1..=MAX_PAGES {
        let query = [
            ("limit", Some(PAGE as u64)),
            ("after", (page < MAX_PAGES).then_some(after)),
        ];
        let answer = rest
            .call(
                LightMethod::Get,
                Route::ChannelMessages { channel_id },
                |request| request.query(&query),
            )
            .await?;
        let mut unread: Vec<_> = items(&answer)
            .filter(|message| number(message) > after)
            .cloned()
            .collect();
        unread.sort_by_key(number);
        let is_last = unread.len() < PAGE;
        after = unread.last().map_or(after, number);
        messages.append(&mut unread);
        if is_last {
            return Ok(History {
                messages,
                has_gap: false,
            });
        }
    }
    Ok(History {
        messages,
        has_gap: true,
    })
}
