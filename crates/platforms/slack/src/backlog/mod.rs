//! Catches up on what was written while no socket was open. Slack stops resending an event after
//! about 5 minutes, so the rest is read from history.
//!
//! A new message must not overtake those, and its envelope cannot wait. So until its channel has
//! been read, the message waits in memory and only a bookmark is committed for it. After a crash,
//! the bookmark leads to the message in Slack's history.

mod cursors;
mod queue;

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use lanegate_adapter::Failure;
use lanegate_core::{Batch, Inbound, Inbox, InboxError};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use self::cursors::{Cursors, Place};
use self::queue::{Queue, Task};
use crate::Slack;
use crate::history::Unread;
use crate::message::{Converter, Me};
use crate::ts::Ts;

const HISTORY_SCOPES: [&str; 4] = [
    "channels:history",
    "groups:history",
    "im:history",
    "mpim:history",
];
const FIRST_RETRY_GAP: Duration = Duration::from_secs(1);
const MAX_RETRY_GAP: Duration = Duration::from_secs(60);
const OVERDUE_CHECK_GAP: Duration = Duration::from_secs(1);
const CHECKPOINT_GAP: Duration = Duration::from_secs(300);
/// How far the checkpoint stays behind, in case this clock is ahead of Slack's.
const CLOCK_MARGIN: Duration = Duration::from_secs(300);

/// What one connection has to catch up on.
pub(crate) struct Backlog<'a> {
    slack: &'a Slack,
    me: &'a Me,
    inbox: &'a Inbox,
    cursors: Cursors<'a>,
    queue: Mutex<Queue>,
    /// Without the scopes for history, a message that waits would not survive a crash.
    may_hold: bool,
}

impl<'a> Backlog<'a> {
    /// `scopes` lists the bot's scopes, if Slack has told them.
    pub(crate) async fn load(
        slack: &'a Slack,
        me: &'a Me,
        inbox: &'a Inbox,
        scopes: Option<&str>,
    ) -> Result<Self, InboxError> {
        let cursors = Cursors::load(inbox).await?;
        let queue = if cursors.is_first_run {
            Queue::done()
        } else {
            Queue::new(cursors.places().await?)
        };
        let has_scope = |scope: &&str| scopes.is_none_or(|granted| granted.contains(scope));
        Ok(Self {
            slack,
            me,
            inbox,
            cursors,
            queue: Mutex::new(queue),
            may_hold: HISTORY_SCOPES.iter().all(has_scope),
        })
    }

    /// Returns what to commit for a message that has come as an event.
    pub(crate) async fn admit(&self, message: Inbound) -> Result<Batch, InboxError> {
        let Some(ts) = Ts::parse(message.message_id()) else {
            return Ok(message.into());
        };
        let channel = message.source().chat_id().to_owned();
        let may_wait = self.may_hold
            && !self.is_caught_up(&channel)
            && ts > self.cursors.last_read(&channel).await?;
        if may_wait && self.queue.lock().hold(&message) {
            let mut batch = Batch::default();
            Place::of(&message, ts).bookmark(&mut batch);
            return Ok(batch);
        }
        self.batch_for(message, self.is_caught_up(&channel)).await
    }

    fn is_caught_up(&self, channel: &str) -> bool {
        self.queue.lock().is_caught_up(channel)
    }

    /// A batch with a message. `is_in_order` says that no earlier one in its channel is missing.
    async fn batch_for(&self, message: Inbound, is_in_order: bool) -> Result<Batch, InboxError> {
        let mut batch = Batch::default();
        if let Some(ts) = Ts::parse(message.message_id()) {
            let place = Place::of(&message, ts);
            if is_in_order {
                self.advance(&mut batch, &place.channel, ts).await?;
            }
            if place.thread.is_some() && self.inbox.would_answer(&message).await? {
                place.bookmark(&mut batch);
            }
        }
        batch.push(message);
        Ok(batch)
    }

    /// Moves a channel's cursor, unless that would hide a message that waits in memory.
    async fn advance(&self, batch: &mut Batch, channel: &str, ts: Ts) -> Result<(), InboxError> {
        let is_allowed = self.queue.lock().allow_advance(channel, ts);
        if is_allowed {
            self.cursors.advance(batch, channel, ts).await?;
        }
        Ok(())
    }

    async fn store(&self, message: Inbound, is_in_order: bool) -> Result<(), InboxError> {
        let batch = self.batch_for(message, is_in_order).await?;
        self.inbox.accept(batch).await
    }

    /// Catches up, and then moves the checkpoint for as long as the socket is open.
    pub(crate) async fn run(&self) -> Result<Infallible, InboxError> {
        self.catch_up().await?;
        loop {
            // The time is written only after the wait. A socket that was dead by then, as it is
            // after the machine has slept, is noticed meanwhile.
            let heard_until = Ts::now().earlier_by(CLOCK_MARGIN);
            sleep(CHECKPOINT_GAP).await;
            self.cursors.move_checkpoint(heard_until).await?;
        }
    }

    async fn catch_up(&self) -> Result<(), InboxError> {
        let mut retry_gap = FIRST_RETRY_GAP;
        while let Some(task) = self.next_task() {
            let failure = match &task {
                Task::ListChannels => self.list_channels().await?,
                Task::Read(channel) => self.read_channel(channel).await?,
            };
            let Some(failure) = failure else {
                continue;
            };
            let account = &self.slack.account;
            tracing::warn!("{account}: will try again to read missed messages: {failure}");
            self.queue.lock().add(task);
            self.wait_for(sleep(failure.retry_after().unwrap_or(retry_gap)))
                .await?;
            retry_gap = MAX_RETRY_GAP.min(retry_gap * 2);
        }
        Ok(())
    }

    fn next_task(&self) -> Option<Task> {
        self.queue.lock().next()
    }

    /// Queues the bot's channels. Returns a failure that is worth another attempt.
    async fn list_channels(&self) -> Result<Option<Failure>, InboxError> {
        let Slack { history, api, .. } = self.slack;
        match self.wait_for(history.channels(api)).await? {
            Ok(channels) => {
                let mut queue = self.queue.lock();
                for channel in channels {
                    queue.add(Task::Read(channel));
                }
            }
            Err(failure) if failure.is_rejected() => tracing::warn!(
                "{}: missed messages are read only in recently used channels: {failure}",
                self.slack.account
            ),
            Err(failure) => return Ok(Some(failure)),
        }
        Ok(None)
    }

    /// Stores a channel's unread messages, and then those that have waited for them. Returns a
    /// failure that is worth another attempt.
    async fn read_channel(&self, channel: &str) -> Result<Option<Failure>, InboxError> {
        let Slack { history, api, .. } = self.slack;
        let after = self.cursors.last_read(channel).await?;
        let threads = self.queue.lock().threads_of(channel, after);
        let fetch = history.unread(api, channel, after, &threads);
        match self.wait_for(fetch).await? {
            Ok(unread) => self.store_unread(channel, after, unread).await?,
            Err(failure) if has_left(&failure) => {}
            Err(failure) if failure.is_rejected() => {
                self.record_gap(channel, after, &failure.to_string())
                    .await?;
            }
            Err(failure) => return Ok(Some(failure)),
        }
        loop {
            let waiting = self.queue.lock().release_read(channel);
            match waiting {
                Some(message) => self.store(message, true).await?,
                None => return Ok(None),
            }
        }
    }

    /// Each message is committed with its cursor, so a crash in between loses and repeats nothing.
    async fn store_unread(
        &self,
        channel: &str,
        after: Ts,
        unread: Unread,
    ) -> Result<(), InboxError> {
        if let Some(cause) = &unread.gap {
            self.record_gap(channel, after, cause).await?;
        }
        let converter = Converter {
            slack: self.slack,
            me: self.me,
            team: &self.me.team_id,
            channel,
        };
        let (times, messages): (Vec<_>, Vec<_>) = unread
            .messages
            .into_iter()
            .filter(|(_, raw)| !self.me.wrote(raw))
            .unzip();
        let converted = converter.convert_all(&messages).await;
        for (ts, result) in times.into_iter().zip(converted) {
            match result {
                Ok(message) => self.store(message, true).await?,
                Err(reason) => {
                    let mut batch = Batch::default();
                    batch.pass_over(&ts.to_string(), Some(channel), &reason);
                    self.advance(&mut batch, channel, ts).await?;
                    self.inbox.accept(batch).await?;
                }
            }
        }
        Ok(())
    }

    async fn record_gap(&self, channel: &str, after: Ts, cause: &str) -> Result<(), InboxError> {
        let reason = format!("not all missed messages could be read: {cause}");
        tracing::warn!("{}: in {channel}, {reason}", self.slack.account);
        let mut batch = Batch::default();
        batch.pass_over(&format!("after-{after}"), Some(channel), &reason);
        self.inbox.accept(batch).await
    }

    /// Waits for `work`, and meanwhile stores the new messages that have waited too long.
    async fn wait_for<T>(&self, work: impl Future<Output = T>) -> Result<T, InboxError> {
        let mut work = pin!(work);
        loop {
            self.store_overdue().await?;
            if let Ok(result) = timeout(OVERDUE_CHECK_GAP, &mut work).await {
                return Ok(result);
            }
        }
    }

    async fn store_overdue(&self) -> Result<(), InboxError> {
        loop {
            let Some(channel) = self.queue.lock().next_overdue() else {
                return Ok(());
            };
            loop {
                let Some(message) = self.queue.lock().release_overdue(&channel) else {
                    break;
                };
                self.store(message, false).await?;
            }
        }
    }
}

/// Whether the bot is no longer in a channel, and so could not answer there anyway.
fn has_left(failure: &Failure) -> bool {
    failure.has_code("channel_not_found") || failure.has_code("not_in_channel")
}
