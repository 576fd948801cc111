//! Tracks what was written while no session was open. Discord does not replay it, so it is read
//! from each channel's history.
//!
//! A channel's cursor is the last message that was stored from it. The cursor moves only while no
//! earlier message is missing. A channel without a cursor is read from the checkpoint: the time up
//! to which the bot has received everything.
//!
//! All shards share the checkpoint, so that it outlasts a change in their number. It is the time
//! that the slowest of them has reached.
//!
//! Discord does not list a bot's DMs, so the checkpoint says nothing about them. A DM without a
//! cursor is read for one day back.
//!
//! A message id grows with the time of sending, so times are stored as message ids too.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, SystemTime};

use hashlink::LruCache;
use lanegate_adapter::reqwest::Method;
use lanegate_adapter::{Failure, items};
use lanegate_core::{Batch, ChatType, Inbox, InboxError};
use parking_lot::Mutex;
use serde_json::Value;
use serenity::model::id::{ChannelId, GuildId};
use tokio::time::Instant;

use crate::directory::Channel;
use crate::endpoint::Endpoint;
use crate::json::id;
use crate::message::id_at;
use crate::rest::Rest;
use crate::shards::Shard;

// The names of the stored cursors.
const CHECKPOINT: &str = "heard_until";
const FIRST_RUN: &str = "first_run";
const CHANNEL_PREFIX: &str = "channel:";

/// Further channels are read when someone next writes in them.
const MAX_CHANNELS: usize = 200;
const DM_BACKLOG: Duration = Duration::from_secs(24 * 3600);
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 5;
const MAX_REMEMBERED: usize = 50_000;
/// Servers describe their channels just after a session opens. Waiting for that saves requests.
const GUILD_WAIT: Duration = Duration::from_secs(2);
const RETRY_GAP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    CaughtUp,
    /// The channel's history could not be read, and will be tried again.
    Failed,
}

/// The time up to which each shard has stored everything, once it has caught up.
pub(crate) struct Checkpoints(Mutex<Vec<Option<u64>>>);

impl Checkpoints {
    pub(crate) fn new(shards: usize) -> Self {
        Self(Mutex::new(vec![None; shards]))
    }

    /// The time that all shards will have reached when `shard` has reached `time`.
    fn common(&self, shard: Shard, time: u64) -> Option<u64> {
        let mut common = time;
        for (id, reached) in self.0.lock().iter().enumerate() {
            if id != shard.id {
                common = common.min((*reached)?);
            }
        }
        Some(common)
    }
}

/// The backlog of one shard's session.
pub(crate) struct Backlog<'a> {
    shard: Shard,
    checkpoints: &'a Checkpoints,
    /// The checkpoint when the session opened. It is `None` on the bot's first run, which reads no
    /// history.
    stored_checkpoint: Option<u64>,
    /// How far this session's events have been handled. The clock cannot be used for this, because
    /// it runs ahead of the events that are still waiting.
    next_checkpoint: u64,
    has_written_checkpoint: bool,
    /// The cursors of the most recent channels when the session opened.
    cursors: HashMap<ChannelId, u64>,
    /// The channels whose history is still to be read.
    waiting: VecDeque<ChannelId>,
    /// No history is read before this time.
    not_before: Instant,
    /// The servers that have not described their channels yet.
    awaited_guilds: HashSet<GuildId>,
    progress: LruCache<ChannelId, Progress>,
    /// The messages that were handled, because a message can come both as an event and in history.
    seen: LruCache<u64, ()>,
}

impl<'a> Backlog<'a> {
    pub(crate) async fn load(
        inbox: &Inbox,
        checkpoints: &'a Checkpoints,
        shard: Shard,
        guilds: &Value,
        opened_at: SystemTime,
    ) -> Result<Self, InboxError> {
        let mut cursors = HashMap::new();
        let mut waiting = VecDeque::new();
        // Two of the cursors are not a channel's.
        for (name, value) in inbox.recent_cursors(MAX_CHANNELS + 2).await? {
            if let Some(channel) = name.strip_prefix(CHANNEL_PREFIX)
                && let Ok(channel) = channel.parse()
                && let Ok(message) = value.parse()
            {
                cursors.insert(channel, message);
                waiting.push_back(channel);
            }
        }
        let awaited_guilds: HashSet<GuildId> =
            items(guilds).filter_map(|guild| id(&guild["id"])).collect();
        let mut not_before = Instant::now();
        if !awaited_guilds.is_empty() {
            not_before += GUILD_WAIT;
        }
        Ok(Self {
            shard,
            checkpoints,
            stored_checkpoint: read_cursor(inbox, CHECKPOINT).await?,
            next_checkpoint: id_at(opened_at),
            has_written_checkpoint: false,
            cursors,
            waiting,
            not_before,
            awaited_guilds,
            progress: LruCache::new(MAX_REMEMBERED),
            seen: LruCache::new(MAX_REMEMBERED),
        })
    }

    /// Queues those channels of a server that have unread messages.
    pub(crate) fn note_guild(&mut self, guild: GuildId, channels: &[&Value]) {
        let has_just_joined = !self.awaited_guilds.remove(&guild);
        for raw in channels {
            let Some(channel) = id(&raw["id"]) else {
                continue;
            };
            if has_just_joined {
                self.note_new(channel);
            } else if let Some(last_message) = id(&raw["last_message_id"]) {
                self.note_last_message(channel, last_message);
            }
        }
        if !has_just_joined && self.awaited_guilds.is_empty() {
            self.not_before = Instant::now();
        }
    }

    fn note_last_message(&mut self, channel: ChannelId, last_message: u64) {
        let last_read = self
            .cursors
            .get(&channel)
            .copied()
            .or(self.stored_checkpoint);
        // With several shards, the queue may begin full of the others' channels.
        let capacity = MAX_CHANNELS * self.shard.count.min(2);
        if last_read.is_some_and(|last_read| last_read >= last_message) {
            self.note_caught_up(channel);
        } else if self.waiting.len() < capacity && !self.waiting.contains(&channel) {
            self.waiting.push_back(channel);
        }
    }

    /// Records a channel that is new to the bot, and so has no history to read.
    pub(crate) fn note_new(&mut self, channel: ChannelId) {
        if !self.waiting.contains(&channel) {
            self.note_caught_up(channel);
        }
    }

    pub(crate) fn note_caught_up(&mut self, channel: ChannelId) {
        self.waiting.retain(|waiting| *waiting != channel);
        self.progress.insert(channel, Progress::CaughtUp);
    }

    /// Moves a channel whose history could not be read to the back of the queue.
    pub(crate) fn note_failed(&mut self, channel: ChannelId, retry_after: Option<Duration>) {
        self.waiting.retain(|waiting| *waiting != channel);
        self.waiting.push_back(channel);
        self.progress.insert(channel, Progress::Failed);
        self.not_before = Instant::now() + retry_after.unwrap_or(RETRY_GAP);
    }

    /// Records a message that came as an event.
    pub(crate) fn note_live(&mut self, message: u64) {
        self.next_checkpoint = self.next_checkpoint.max(message);
    }

    /// Whether this session has not yet tried to catch up on the channel.
    pub(crate) fn is_untried(&mut self, channel: ChannelId) -> bool {
        self.progress.get(&channel).is_none()
    }

    /// Whether the bot had recently stored a message from the channel when the session opened.
    pub(crate) fn has_cursor(&self, channel: ChannelId) -> bool {
        self.cursors.contains_key(&channel)
    }

    /// Waits until a channel's history should be read, which is for ever if none is waiting.
    pub(crate) async fn next_due(&self) -> ChannelId {
        let Some(channel) = self.waiting.front() else {
            return std::future::pending().await;
        };
        tokio::time::sleep_until(self.not_before).await;
        *channel
    }

    /// Returns whether this is the first time that the message is seen.
    pub(crate) fn mark_seen(&mut self, message: u64) -> bool {
        self.seen.insert(message, ()).is_none()
    }

    /// Moves a channel's cursor to `message`, unless an earlier message may be missing.
    pub(crate) fn advance(&self, batch: &mut Batch, channel: ChannelId, message: u64) {
        if self.progress.peek(&channel) == Some(&Progress::CaughtUp) {
            batch.set_cursor(format!("{CHANNEL_PREFIX}{channel}"), message.to_string());
        }
    }

    /// Whether a restart would find no checkpoint to read from.
    pub(crate) fn needs_first_checkpoint(&self) -> bool {
        self.stored_checkpoint.is_none() && !self.has_written_checkpoint
    }

    /// Moves the checkpoint, unless a channel of any shard may still have unread history.
    pub(crate) fn checkpoint(&mut self, batch: &mut Batch) {
        if self.needs_first_checkpoint() {
            self.has_written_checkpoint = true;
            batch.set_cursor(FIRST_RUN, self.next_checkpoint.to_string());
            batch.set_cursor(CHECKPOINT, self.next_checkpoint.to_string());
        } else if self.has_caught_up()
            && let Some(common) = self.checkpoints.common(self.shard, self.next_checkpoint)
        {
            batch.set_cursor(CHECKPOINT, common.to_string());
        }
    }

    /// Tells the other shards how far this one is. Call it when all its messages are stored.
    pub(crate) fn note_committed(&self) {
        if self.has_caught_up() {
            self.checkpoints.0.lock()[self.shard.id] = Some(self.next_checkpoint);
        }
    }

    fn has_caught_up(&self) -> bool {
        self.waiting.is_empty() && self.awaited_guilds.is_empty()
    }

    /// The id after which a channel's messages are unread, or `None` if no history is to be read.
    pub(crate) async fn last_read(
        &self,
        inbox: &Inbox,
        channel: &Channel,
    ) -> Result<Option<u64>, InboxError> {
        let cursor = read_cursor(inbox, &format!("{CHANNEL_PREFIX}{}", channel.id)).await?;
        if cursor.is_some() {
            return Ok(cursor);
        }
        if channel.chat_type() == ChatType::Dm && self.stored_checkpoint.is_some() {
            let first_run = read_cursor(inbox, FIRST_RUN).await?.unwrap_or(0);
            let one_day_ago = id_at(SystemTime::now() - DM_BACKLOG);
            return Ok(Some(first_run.max(one_day_ago)));
        }
        Ok(self.stored_checkpoint)
    }
}

async fn read_cursor(inbox: &Inbox, name: &str) -> Result<Option<u64>, InboxError> {
    let value = inbox.cursor(name).await?;
    Ok(value.and_then(|value| value.parse().ok()))
}

/// The unread messages of one channel.
#[derive(Default)]
pub(crate) struct History {
    /// Oldest first.
    pub(crate) messages: Vec<Value>,
    /// Whether there were too many to read them all.
    pub(crate) has_gap: bool,
}

impl History {
    /// Fetches the messages that follow `after`. If there are too many, it fetches the oldest pages
    /// and the newest one.
    pub(crate) async fn fetch(
        rest: &Rest,
        channel: ChannelId,
        mut after: u64,
    ) -> Result<Self, Failure> {
        let id_of = |message: &Value| id::<u64>(&message["id"]).unwrap_or_default();
        let mut history = Self::default();
        for page in 1..=MAX_PAGES {
            let mut query = vec![("limit", PAGE_SIZE as u64)];
            // Without `after`, Discord returns the newest page.
            if page < MAX_PAGES {
                query.push(("after", after));
            }
            let endpoint = Endpoint::Messages(channel);
            let response = rest
                .call(Method::GET, endpoint, |request| request.query(&query))
                .await?;

            let mut unread: Vec<Value> = items(&response)
                .filter(|message| id_of(message) > after)
                .cloned()
                .collect();
            unread.sort_by_key(id_of);
            let is_last_page = unread.len() < PAGE_SIZE;
            after = unread.last().map_or(after, id_of);
            history.messages.append(&mut unread);
            if is_last_page {
                return Ok(history);
            }
        }
        history.has_gap = true;
        Ok(history)
    }
}
