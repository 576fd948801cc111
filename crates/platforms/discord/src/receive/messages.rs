//! New messages, from events and from history, and the threads that are opened for them.

use lanegate_adapter::reqwest::Method;
use lanegate_adapter::{Failure, excerpt};
use lanegate_core::{AdapterError, Addressee, Inbound, InboxError, Part, PartKind};
use serde_json::{Value, json};
use serenity::model::id::{ChannelId, MessageId};

use super::Session;
use crate::backlog::History;
use crate::directory::Channel;
use crate::endpoint::Endpoint;
use crate::errors::{THREAD_EXISTS, UNKNOWN_MESSAGE};
use crate::json::id;
use crate::message::REPLY;

const MAX_THREAD_NAME_CHARS: usize = 48;

impl Session<'_> {
    pub(super) async fn on_message(&mut self, raw: &Value) -> Result<(), AdapterError> {
        if raw["author"]["id"] == self.me {
            return Ok(());
        }
        let Some(channel) = self.channel_of(raw).await? else {
            return Ok(());
        };
        let Some(message_id) = id(&raw["id"]) else {
            self.pass_over(Some(channel.id), "a message without a readable id");
            return Ok(());
        };
        if self.backlog.is_untried(channel.id) {
            self.directory.add(channel.clone());
            self.catch_up(channel.id, message_id).await?;
        }
        if self.backlog.mark_seen(message_id) {
            self.add_message(&channel, raw).await?;
            self.backlog
                .advance(&mut self.batch, channel.id, message_id);
        }
        self.backlog.note_live(message_id);
        Ok(())
    }

    /// Adds the messages of a channel that lie between its cursor and the message `before`.
    pub(super) async fn catch_up(
        &mut self,
        channel_id: ChannelId,
        before: u64,
    ) -> Result<(), AdapterError> {
        let (channel, missed) = match self.fetch_missed(channel_id).await {
            Ok(fetched) => fetched,
            Err(failure) => {
                self.on_history_failure(channel_id, &failure);
                return Ok(());
            }
        };
        self.backlog.note_caught_up(channel_id);
        if missed.has_gap {
            tracing::warn!(
                "{}: channel {channel_id} has had too many messages to catch up on all",
                self.discord.account
            );
            self.pass_over(
                Some(channel_id),
                "over 500 messages were missed, and only the first 400 and the last 100 are read",
            );
        }
        for raw in &missed.messages {
            let Some(message_id) = id::<u64>(&raw["id"]) else {
                continue;
            };
            if message_id >= before {
                break;
            }
            if raw["author"]["id"] != self.me && self.backlog.mark_seen(message_id) {
                self.add_message(&channel, raw).await?;
            }
            self.backlog
                .advance(&mut self.batch, channel_id, message_id);
        }
        Ok(())
    }

    fn on_history_failure(&mut self, channel_id: ChannelId, failure: &Failure) {
        if !failure.is_rejected() {
            let account = &self.discord.account;
            tracing::warn!("{account}: channel {channel_id} is not caught up yet: {failure}");
            self.backlog.note_failed(channel_id, failure.retry_after());
            return;
        }
        // A server also lists channels that the bot may not read, which are not worth a record.
        if self.backlog.has_cursor(channel_id) {
            let reason = format!("its history cannot be read: {failure}");
            self.pass_over(Some(channel_id), &reason);
        }
        self.backlog.note_caught_up(channel_id);
    }

    async fn fetch_missed(&mut self, channel_id: ChannelId) -> Result<(Channel, History), Failure> {
        let store_failure = |error: InboxError| Failure::unavailable(error.to_string());
        let rest = &self.discord.rest;
        let channel = self.directory.channel(rest, channel_id).await?;
        // A cursor does not say which server its channel is in, so every shard has queued it.
        if !self.shard.receives(channel.guild) {
            return Ok((channel, History::default()));
        }
        let last_read = self.backlog.last_read(self.inbox, &channel).await;
        let mut missed = match last_read.map_err(store_failure)? {
            Some(after) => History::fetch(rest, channel_id, after).await?,
            None => History::default(),
        };
        for raw in &mut missed.messages {
            let needs_roles = self.could_depend_on_roles(&channel, raw).await;
            if needs_roles.map_err(store_failure)? {
                raw["member"] = self.member(&channel, &raw["author"]["id"]).await?;
            }
        }
        Ok((channel, missed))
    }

    /// Whether the author's roles could decide if a message is answered. Looking them up costs a
    /// request for each author, and most of a channel's history is not meant for the bot.
    async fn could_depend_on_roles(
        &self,
        channel: &Channel,
        raw: &Value,
    ) -> Result<bool, InboxError> {
        let roles = &self.discord.settings.allow_roles;
        if roles.is_empty() || raw["author"]["id"] == self.me {
            return Ok(false);
        }
        let Ok(inbound) = self.read(channel, raw) else {
            return Ok(false);
        };
        if inbound.addressee() != Addressee::Anyone || inbound.text().starts_with(['/', '!']) {
            return Ok(true);
        }
        let with_roles = inbound.source().clone().with_roles(roles);
        self.inbox
            .would_answer(&inbound.with_source(with_roles))
            .await
    }

    /// Looks up a member of the channel's server. Returns null if roles do not matter.
    pub(super) async fn member(
        &mut self,
        channel: &Channel,
        user_id: &Value,
    ) -> Result<Value, Failure> {
        if !self.discord.settings.allow_roles.is_empty()
            && let Some(guild) = channel.guild
            && let Some(user) = id(user_id)
        {
            return self.directory.member(&self.discord.rest, guild, user).await;
        }
        Ok(Value::Null)
    }

    /// Converts a message. The error says why it is ignored.
    pub(super) fn read(&self, channel: &Channel, raw: &Value) -> Result<Inbound, String> {
        self.discord.reader(&self.me, channel).read(raw)
    }

    /// Reads a reply again, together with the message that Discord has left out of it.
    async fn read_with_referenced(&self, channel: &Channel, raw: &Value) -> Option<Inbound> {
        let referenced = id(&raw["message_reference"]["message_id"])?;
        let endpoint = Endpoint::Message(channel.id, referenced);
        let mut completed = raw.clone();
        completed["referenced_message"] = match self.discord.rest.get(endpoint).await {
            Ok(message) => message,
            Err(failure) if failure.has_code(UNKNOWN_MESSAGE) => Value::Null,
            Err(_) => return None,
        };
        self.read(channel, &completed).ok()
    }

    async fn add_message(&mut self, channel: &Channel, raw: &Value) -> Result<(), AdapterError> {
        let mut inbound = match self.read(channel, raw) {
            Ok(inbound) => inbound,
            Err(reason) => {
                let message_id = raw["id"].as_str().unwrap_or_default();
                self.batch
                    .pass_over(message_id, Some(&channel.id.to_string()), &reason);
                return Ok(());
            }
        };
        if raw["type"] == REPLY
            && raw.get("referenced_message").is_none()
            && self.inbox.would_answer(&inbound).await?
            && let Some(completed) = self.read_with_referenced(channel, raw).await
        {
            inbound = completed;
        }
        if self.wants_thread(channel, raw)
            && self.inbox.would_answer(&inbound).await?
            && let Some(thread) = self.open_thread(channel, &inbound).await
        {
            let source = thread.source(&self.discord.account, &raw["author"], &raw["member"]);
            inbound = inbound.with_source(source);
            self.directory.add(thread);
        }
        self.batch.push(inbound);
        Ok(())
    }

    fn wants_thread(&self, channel: &Channel, raw: &Value) -> bool {
        let settings = &self.discord.settings;
        let is_free_response = settings
            .free_response
            .iter()
            .any(|listed| listed == "*" || *listed == channel.id.to_string());
        let is_reply = raw["type"] == REPLY || raw["referenced_message"].is_object();
        settings.auto_thread && channel.can_hold_threads() && !is_free_response && !is_reply
    }

    /// Opens a thread for a message. If that fails, the conversation stays in the channel.
    async fn open_thread(&mut self, channel: &Channel, message: &Inbound) -> Option<Channel> {
        let message_id: MessageId = message.message_id().parse().ok()?;
        // A thread that is opened for a message has that message's id.
        let thread_id = ChannelId::new(message_id.get());
        // A thread's name shows a mention as it is typed, so it is made from a part with names.
        let parts = message.parts();
        let first_words = parts.iter().find(|part| part.kind() == PartKind::Words);
        let words = first_words.map_or(message.text(), Part::text);
        let mut name = excerpt(words, MAX_THREAD_NAME_CHARS);
        if name.is_empty() {
            name.push('…');
        }
        let endpoint = Endpoint::MessageThreads(channel.id, message_id);
        let body = json!({ "name": name });
        match self.discord.rest.json(Method::POST, endpoint, &body).await {
            Ok(_) => self.backlog.note_new(thread_id),
            Err(failure) if failure.has_code(THREAD_EXISTS) => {}
            Err(failure) => {
                tracing::warn!(
                    "{}: no thread was opened in channel {}: {failure}",
                    self.discord.account,
                    channel.id
                );
                return None;
            }
        }
        Some(channel.thread(thread_id, &name, &self.me))
    }
}
