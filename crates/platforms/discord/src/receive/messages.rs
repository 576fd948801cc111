//! New messages, from events and from history, and the threads that are opened for them.

use lanegate_core::{AdapterError, Addressee, Inbound, InboxError};
use lanegate_util::excerpt;
use serde_json::{Value, json};
use serenity::http::{LightMethod, Route};
use serenity::model::id::{ChannelId, MessageId};

use super::Session;
use crate::backlog::{History, history};
use crate::directory::Channel;
use crate::fault::{Fault, THREAD_EXISTS};
use crate::message::{self, Me};
use crate::rest::id;

const MAX_THREAD_NAME_CHARS: usize = 48;

impl Session<'_> {
    pub(super) async fn live_message(&mut self, raw: &Value) -> Result<(), AdapterError> {
        if raw["author"]["id"] == self.me {
            return Ok(());
        }
        let Some(channel) = self.channel_of(raw).await? else {
            return Ok(());
        };
        let Some(number) = id(&raw["id"]) else {
            self.pass_over(Some(channel.id), "a message without a readable id");
            return Ok(());
        };
        if self.backlog.is_untried(channel.id) {
            self.directory.add(channel.clone());
            self.catch_up(channel.id, number).await?;
        }
        if self.backlog.take(number) {
            self.message(&channel, raw).await?;
            self.backlog.advance(&mut self.batch, channel.id, number);
        }
        self.backlog.note_live(number);
        Ok(())
    }

    /// Adds what a channel has had between its cursor and the message `before`.
    pub(super) async fn catch_up(
        &mut self,
        channel_id: ChannelId,
        before: u64,
    ) -> Result<(), AdapterError> {
        let (channel, missed) = match self.missed(channel_id).await {
            Ok(missed) => missed,
            Err(Fault::Refused { words, .. }) => {
                if self.backlog.is_known(channel_id) {
                    self.pass_over(
                        Some(channel_id),
                        &format!("its history cannot be read: {words}"),
                    );
                }
                self.backlog.note_whole(channel_id);
                return Ok(());
            }
            Err(fault) => {
                tracing::warn!(
                    "{}: channel {channel_id} is not caught up yet: {fault}",
                    self.discord.account
                );
                self.backlog.note_stuck(channel_id, &fault);
                return Ok(());
            }
        };
        self.backlog.note_whole(channel_id);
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
        let numbered = missed
            .messages
            .iter()
            .filter_map(|raw| Some((id::<u64>(&raw["id"])?, raw)));
        for (number, raw) in numbered.filter(|(number, _)| *number < before) {
            if raw["author"]["id"] != self.me && self.backlog.take(number) {
                self.message(&channel, raw).await?;
            }
            self.backlog.advance(&mut self.batch, channel_id, number);
        }
        Ok(())
    }

    async fn missed(&mut self, channel_id: ChannelId) -> Result<(Channel, History), Fault> {
        let (rest, stored) = (&self.discord.rest, |error: InboxError| {
            Fault::Passing(error.to_string())
        });
        let channel = self.directory.channel(rest, channel_id).await?;
        let mut missed = match self
            .backlog
            .start_of(self.inbox, &channel)
            .await
            .map_err(stored)?
        {
            Some(after) => history(rest, channel_id, after).await?,
            None => History::default(),
        };
        for raw in &mut missed.messages {
            if self
                .could_depend_on_roles(&channel, raw)
                .await
                .map_err(stored)?
            {
                raw["member"] = self.member(&channel, &raw["author"]["id"]).await?;
            }
        }
        Ok((channel, missed))
    }

    /// Each author's roles cost a request, and most of a channel's history is chatter.
    async fn could_depend_on_roles(
        &self,
        channel: &Channel,
        raw: &Value,
    ) -> Result<bool, InboxError> {
        let roles = &self.discord.settings.allow_roles;
        let Some(inbound) = self
            .read(channel, raw)
            .ok()
            .filter(|_| !roles.is_empty() && raw["author"]["id"] != self.me)
        else {
            return Ok(false);
        };
        let is_plain_chatter =
            inbound.addressee() == Addressee::Anyone && !inbound.text().starts_with(['/', '!']);
        let with_roles = inbound.source().clone().with_roles(roles);
        Ok(!is_plain_chatter
            || self
                .inbox
                .would_answer(&inbound.with_source(with_roles))
                .await?)
    }

    /// Null unless roles matter.
    pub(super) async fn member(&mut self, channel: &Channel, user: &Value) -> Result<Value, Fault> {
        match channel
            .guild
            .zip(id(user))
            .filter(|_| !self.discord.settings.allow_roles.is_empty())
        {
            Some((guild, user)) => self.directory.member(&self.discord.rest, guild, user).await,
            None => Ok(Value::Null),
        }
    }

    pub(super) fn read(&self, channel: &Channel, raw: &Value) -> Result<Inbound, &'static str> {
        let source = channel.source(&self.discord.account, &raw["author"], &raw["member"]);
        message::read(
            source,
            Me {
                id: &self.me,
                role: self.directory.own_role(channel),
            },
            raw,
        )
    }

    async fn message(&mut self, channel: &Channel, raw: &Value) -> Result<(), AdapterError> {
        let mut inbound = match self.read(channel, raw) {
            Ok(inbound) => inbound,
            Err(reason) => {
                self.batch.pass_over(
                    raw["id"].as_str().unwrap_or_default(),
                    Some(&channel.id.to_string()),
                    reason,
                );
                return Ok(());
            }
        };
        if self.wants_thread(channel, raw)
            && self.inbox.would_answer(&inbound).await?
            && let Some(thread) = self.open_thread(channel, &inbound).await
        {
            inbound = inbound.with_source(thread.source(
                &self.discord.account,
                &raw["author"],
                &raw["member"],
            ));
            self.directory.add(thread);
        }
        self.batch.push(inbound);
        Ok(())
    }

    fn wants_thread(&self, channel: &Channel, raw: &Value) -> bool {
        let settings = &self.discord.settings;
        let is_free = settings
            .free_response
            .iter()
            .any(|listed| listed == "*" || *listed == channel.id.to_string());
        settings.auto_thread
            && channel.can_hold_threads()
            && !is_free
            && !raw["referenced_message"].is_object()
    }

    /// `None` leaves the conversation in the channel, where its sender began it.
    async fn open_thread(&mut self, channel: &Channel, message: &Inbound) -> Option<Channel> {
        let message_id: MessageId = message.message_id().parse().ok()?;
        let name =
            Some(excerpt(message.text(), MAX_THREAD_NAME_CHARS)).filter(|name| !name.is_empty());
        let (name, thread_id) = (
            name.as_deref().unwrap_or("…"),
            ChannelId::new(message_id.get()),
        );
        let route = Route::ChannelMessageThreads {
            channel_id: channel.id,
            message_id,
        };
        match self
            .discord
            .rest
            .json(LightMethod::Post, route, &json!({ "name": name }))
            .await
        {
            Ok(_) => self.backlog.note_new(thread_id),
            Err(fault) if fault.has_code(THREAD_EXISTS) => {}
            Err(fault) => {
                tracing::warn!(
                    "{}: no thread was opened in channel {}: {fault}",
                    self.discord.account,
                    channel.id
                );
                return None;
            }
        }
        Some(channel.thread(thread_id, name))
    }
}
