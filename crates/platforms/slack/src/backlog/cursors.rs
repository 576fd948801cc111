//! The stored positions from which history is read.
//!
//! A channel's cursor is the last message that was stored from it or its threads. It moves only
//! while no earlier message is missing. The checkpoint is the time up to which the bot has received
//! everything, in every channel. A channel is read from whichever is later.
//!
//! A bookmark names a thread or a channel to look in, which Slack might not list.

use std::time::Duration;

use lanegate_core::{Batch, Inbound, Inbox, InboxError};

use crate::ts::Ts;

const CHECKPOINT: &str = "heard_until";
const CHANNEL_PREFIX: &str = "channel:";
/// It is followed by a channel's id, `:` and a thread's id, which is empty for the channel itself.
const BOOKMARK_PREFIX: &str = "bookmark:";
const MAX_LOADED: usize = 5000;
/// The gateway recognizes a duplicate for this long, so older history is not read.
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// A place from which the bot has had a message.
pub(super) struct Place {
    pub(super) channel: String,
    pub(super) thread: Option<String>,
    pub(super) last_message: Ts,
}

impl Place {
    pub(super) fn of(message: &Inbound, ts: Ts) -> Self {
        let source = message.source();
        Self {
            channel: source.chat_id().to_owned(),
            thread: source.thread_id().map(str::to_owned),
            last_message: ts,
        }
    }

    pub(super) fn bookmark(&self, batch: &mut Batch) {
        let thread = self.thread.as_deref().unwrap_or_default();
        let name = format!("{BOOKMARK_PREFIX}{}:{thread}", self.channel);
        batch.set_cursor(name, self.last_message.to_string());
    }
}

pub(super) struct Cursors<'a> {
    inbox: &'a Inbox,
    /// The checkpoint when the socket opened.
    checkpoint: Ts,
    /// Whether there was none, as on the first run and after a restore. No history is read then.
    pub(super) is_first_run: bool,
}

impl<'a> Cursors<'a> {
    pub(super) async fn load(inbox: &'a Inbox) -> Result<Self, InboxError> {
        let now = Ts::now();
        let stored = read(inbox, CHECKPOINT).await?;
        let cursors = Self {
            inbox,
            // It lies ahead only if the clock was wrong.
            checkpoint: stored.unwrap_or(now).min(now),
            is_first_run: stored.is_none(),
        };
        if cursors.is_first_run {
            cursors.move_checkpoint(now).await?;
        }
        Ok(cursors)
    }

    pub(super) async fn move_checkpoint(&self, to: Ts) -> Result<(), InboxError> {
        let mut batch = Batch::default();
        batch.set_cursor(CHECKPOINT, to.max(self.checkpoint).to_string());
        self.inbox.accept(batch).await
    }

    /// The places that have a cursor or a bookmark, beginning with the one that was active last.
    pub(super) async fn places(&self) -> Result<Vec<Place>, InboxError> {
        let mut places = Vec::new();
        for (name, value) in self.inbox.recent_cursors(MAX_LOADED).await? {
            let ids = name
                .strip_prefix(CHANNEL_PREFIX)
                .or(name.strip_prefix(BOOKMARK_PREFIX));
            if let Some(ids) = ids
                && let Some(last_message) = Ts::parse(&value)
            {
                let (channel, thread) = ids.split_once(':').unwrap_or((ids, ""));
                places.push(Place {
                    channel: channel.to_owned(),
                    thread: (!thread.is_empty()).then(|| thread.to_owned()),
                    last_message,
                });
            }
        }
        Ok(places)
    }

    /// The `ts` after which a channel's messages are unread.
    pub(super) async fn last_read(&self, channel: &str) -> Result<Ts, InboxError> {
        let cursor = read(self.inbox, &format!("{CHANNEL_PREFIX}{channel}")).await?;
        let last_read = cursor.unwrap_or_default().max(self.checkpoint);
        Ok(last_read.max(Ts::now().earlier_by(MAX_AGE)))
    }

    /// Moves a channel's cursor to `ts`, unless it is further already.
    pub(super) async fn advance(
        &self,
        batch: &mut Batch,
        channel: &str,
        ts: Ts,
    ) -> Result<(), InboxError> {
        let name = format!("{CHANNEL_PREFIX}{channel}");
        if read(self.inbox, &name).await? < Some(ts) {
            batch.set_cursor(name, ts.to_string());
        }
        Ok(())
    }
}

async fn read(inbox: &Inbox, name: &str) -> Result<Option<Ts>, InboxError> {
    let value = inbox.cursor(name).await?;
    Ok(value.and_then(|value| Ts::parse(&value)))
}
