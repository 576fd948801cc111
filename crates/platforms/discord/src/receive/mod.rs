//! Stores the events of one session. A single loop handles them all, so they keep their order.

mod events;
mod messages;

use std::convert::Infallible;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lanegate_core::{AdapterError, Batch, Inbound, Inbox};
use serde_json::Value;
use serenity::model::id::ChannelId;
use tokio::time::Instant;

use crate::Discord;
use crate::backlog::{Backlog, Checkpoints};
use crate::directory::Directory;
use crate::gateway::{Event, Events};
use crate::interaction::{self, Unacknowledged};
use crate::json::id;
use crate::shards::Shard;

/// Events that are already waiting are added to one commit for this long at most.
const MAX_BATCH_TIME: Duration = Duration::from_millis(20);

pub(crate) struct Session<'a> {
    discord: &'a Discord,
    inbox: &'a Inbox,
    shard: Shard,
    /// The bot's user id.
    me: String,
    directory: &'a Directory,
    backlog: Backlog<'a>,
    /// What the next commit stores.
    batch: Batch,
    /// The interactions in the batch.
    interactions: Vec<(Inbound, Unacknowledged)>,
    opened_at: SystemTime,
    generated_ids: u64,
}

impl<'a> Session<'a> {
    /// `ready` is the data of the session's `READY` event.
    pub(crate) async fn open(
        discord: &'a Discord,
        inbox: &'a Inbox,
        checkpoints: &'a Checkpoints,
        events: &Events,
        ready: &Value,
    ) -> Result<Self, AdapterError> {
        let shard = events.shard;
        let opened_at = events.opened_at;
        let me: String = id(&ready["user"]["id"]).unwrap_or_default();
        let _ = discord.bot_id.set(me.clone());
        let backlog = Backlog::load(inbox, checkpoints, shard, &ready["guilds"], opened_at).await?;
        let mut session = Self {
            discord,
            inbox,
            shard,
            me,
            directory: &discord.directory,
            backlog,
            batch: Batch::default(),
            interactions: Vec::new(),
            opened_at,
            generated_ids: 0,
        };
        session.commit().await?;
        Ok(session)
    }

    /// Stores the session's events until it ends. The first shard also registers the commands.
    pub(crate) async fn run(
        mut self,
        mut events: Events,
        ready: &Value,
    ) -> Result<Infallible, AdapterError> {
        let discord = self.discord;
        let inbox = self.inbox;
        let is_first = self.shard.id == 0;
        if is_first {
            let name = ready["user"]["username"].as_str().unwrap_or_default();
            tracing::info!("{}: signed in as {name}", discord.account);
        }
        let register_commands = async {
            if is_first && let Some(application) = id(&ready["application"]["id"]) {
                interaction::register_commands(discord, inbox, application).await;
            }
            std::future::pending().await
        };
        let Err(error) = tokio::select! {
            ended = self.handle_all(&mut events) => ended,
            never = register_commands => never,
        };
        if let Err(cause) = self.store_interactions(&mut events).await {
            tracing::warn!(
                "{}: commands and presses are lost: {cause}",
                discord.account
            );
        }
        Err(error)
    }

    /// Stores the interactions of a session that has failed. The next one reads the other events
    /// from history, but interactions are not there, and may have been acknowledged already.
    async fn store_interactions(&mut self, events: &mut Events) -> Result<(), AdapterError> {
        events.close();
        while let Some(event) = events.try_next() {
            if let Event::Interaction {
                data,
                unacknowledged,
            } = event
                && let Some(channel) = self.channel_given_in(&data)
                && let Some(inbound) = interaction::read(&self.discord.account, &channel, &data)
            {
                self.interactions.push((inbound, unacknowledged));
            }
        }
        // This batch has no checkpoint, which would hide the events that are dropped.
        let mut batch = Batch::default();
        for (inbound, _) in &self.interactions {
            batch.push(inbound.clone());
        }
        if !batch.is_empty() {
            self.inbox.accept(batch).await?;
        }
        self.acknowledge_interactions();
        Ok(())
    }

    /// Handles events, and catches up on history whenever no event is waiting.
    async fn handle_all(&mut self, events: &mut Events) -> Result<Infallible, AdapterError> {
        loop {
            tokio::select! {
                biased;
                first = events.next() => self.handle_waiting(first, events).await?,
                channel = self.backlog.next_due() => self.catch_up(channel, u64::MAX).await?,
            }
            self.commit().await?;
        }
    }

    /// Handles `first` and the events that are waiting behind it, so that they share a commit.
    async fn handle_waiting(
        &mut self,
        first: Event,
        events: &mut Events,
    ) -> Result<(), AdapterError> {
        let deadline = Instant::now() + MAX_BATCH_TIME;
        self.handle(first).await?;
        while Instant::now() < deadline
            && let Some(event) = events.try_next()
        {
            self.handle(event).await?;
        }
        Ok(())
    }

    async fn handle(&mut self, event: Event) -> Result<(), AdapterError> {
        match event {
            Event::Dispatch { name, data } => self.dispatch(&name, &data).await?,
            Event::Interaction {
                data,
                unacknowledged,
            } => self.on_interaction(&data, unacknowledged).await?,
            Event::Malformed => self.pass_over(None, "a frame that cannot be read"),
            Event::Ended(error) => {
                self.commit().await?;
                return Err(error);
            }
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), AdapterError> {
        // The bot's own messages and edits come back as events, and should cost no write.
        if !self.batch.is_empty() || self.backlog.needs_first_checkpoint() {
            self.backlog.checkpoint(&mut self.batch);
            self.inbox.accept(std::mem::take(&mut self.batch)).await?;
        }
        self.backlog.note_committed();
        self.acknowledge_interactions();
        Ok(())
    }

    fn acknowledge_interactions(&mut self) {
        for (_, unacknowledged) in self.interactions.drain(..) {
            unacknowledged.acknowledge();
        }
    }

    /// Makes a unique id for an event that has none.
    fn generate_id(&mut self) -> String {
        self.generated_ids += 1;
        let opened_at = self
            .opened_at
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let millis = opened_at.as_millis();
        format!("{millis}-{}-{}", self.shard.id, self.generated_ids)
    }

    /// Records an ignored event, for `lanegate why`.
    fn pass_over(&mut self, channel: Option<ChannelId>, reason: &str) {
        let event_id = self.generate_id();
        let chat_id = channel.map(|channel| channel.to_string());
        self.batch.pass_over(&event_id, chat_id.as_deref(), reason);
    }
}
