//! What each kind of event adds to the batch.

use std::time::SystemTime;

use lanegate_adapter::{excerpt, items};
use lanegate_core::{AdapterError, Change, Inbound};
use serde_json::{Value, json};

use super::Session;
use crate::directory::Channel;
use crate::interaction::{self, Unacknowledged};
use crate::json::id;

impl Session<'_> {
    pub(super) async fn dispatch(&mut self, name: &str, data: &Value) -> Result<(), AdapterError> {
        match name {
            "MESSAGE_CREATE" => self.on_message(data).await?,
            "MESSAGE_UPDATE" => self.on_edit(data).await?,
            "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK" => self.on_deletion(data).await?,
            "MESSAGE_REACTION_ADD" => self.on_reaction(data, Change::ReactionAdded).await?,
            "MESSAGE_REACTION_REMOVE" => self.on_reaction(data, Change::ReactionRemoved).await?,
            "GUILD_CREATE" => self.on_guild(data),
            "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE" => {
                if let Some(guild) = id(&data["guild_id"]) {
                    self.directory.note_role(guild, &data["role"], &self.me);
                }
            }
            "CHANNEL_CREATE" | "THREAD_CREATE" => {
                self.directory.note_channel(data, None);
                // This also comes when the bot is added to an old thread. What was written there
                // before is not meant for the bot, so its history is not read either.
                if let Some(channel) = id(&data["id"]) {
                    self.backlog.note_new(channel);
                }
            }
            "CHANNEL_UPDATE" | "THREAD_UPDATE" => self.directory.note_channel(data, None),
            "THREAD_LIST_SYNC" => {
                for thread in items(&data["threads"]) {
                    self.directory.note_channel(thread, id(&data["guild_id"]));
                }
            }
            "CHANNEL_DELETE" | "THREAD_DELETE" => {
                self.pass_over(id(&data["id"]), "the channel or thread was deleted");
            }
            "GUILD_DELETE" if data["unavailable"] != true => {
                self.pass_over(None, "the bot was removed from a server");
            }
            "RESUMED" | "THREAD_MEMBER_UPDATE" | "THREAD_MEMBERS_UPDATE" => {}
            _ => {
                let reason = format!("an event of kind {}", excerpt(name, 60));
                self.pass_over(id(&data["channel_id"]), &reason);
            }
        }
        Ok(())
    }

    /// Finds an event's channel, or records why the event is ignored and returns `None`.
    ///
    /// A transient failure ends the session, and the next one catches up.
    pub(super) async fn channel_of(
        &mut self,
        data: &Value,
    ) -> Result<Option<Channel>, AdapterError> {
        let Some(channel_id) = id(&data["channel_id"]) else {
            self.pass_over(None, "an event without a readable channel");
            return Ok(None);
        };
        if data["guild_id"].is_null() {
            return Ok(Some(Channel::direct(channel_id)));
        }
        match self.directory.channel(&self.discord.rest, channel_id).await {
            Ok(channel) => Ok(Some(channel)),
            Err(failure) if failure.is_rejected() => {
                self.pass_over(Some(channel_id), &failure.to_string());
                Ok(None)
            }
            Err(failure) => {
                self.commit().await?;
                Err(failure.into())
            }
        }
    }

    fn on_guild(&mut self, data: &Value) {
        let Some(guild) = id(&data["id"]) else {
            return;
        };
        let channels: Vec<&Value> = items(&data["channels"])
            .chain(items(&data["threads"]))
            .collect();
        for channel in &channels {
            self.directory.note_channel(channel, Some(guild));
        }
        for role in items(&data["roles"]) {
            self.directory.note_role(guild, role, &self.me);
        }
        self.backlog.note_guild(guild, &channels);
    }

    async fn on_edit(&mut self, data: &Value) -> Result<(), AdapterError> {
        if data["author"]["id"] == self.me {
            return Ok(());
        }
        // Without a time of editing, Discord has only added a preview or a thread.
        let Some(edited_at) = data["edited_timestamp"].as_str() else {
            return Ok(());
        };
        let Some(channel) = self.channel_of(data).await? else {
            return Ok(());
        };
        match self.read(&channel, data) {
            Ok(message) => {
                let event_id = format!("{}:{edited_at}", message.message_id());
                let edit = message.with_change(Change::Edited, &event_id);
                self.batch.push(edit.with_sent_at(SystemTime::now()));
            }
            Err(reason) => self.pass_over(Some(channel.id), &format!("the edit of {reason}")),
        }
        Ok(())
    }

    async fn on_deletion(&mut self, data: &Value) -> Result<(), AdapterError> {
        let Some(channel) = self.channel_of(data).await? else {
            return Ok(());
        };
        let source = channel.source(&self.discord.account, &Value::Null, &Value::Null);
        // A bulk deletion has `ids`, and a single one has `id`.
        let deleted = items(&data["ids"]).chain([&data["id"]]);
        for message_id in deleted.filter_map(Value::as_str) {
            let message = Inbound::new(source.clone(), message_id, "");
            self.batch
                .push(message.with_change(Change::Deleted, message_id));
        }
        Ok(())
    }

    async fn on_reaction(
        &mut self,
        data: &Value,
        change: fn(String) -> Change,
    ) -> Result<(), AdapterError> {
        if data["user_id"] == self.me {
            return Ok(());
        }
        let Some(channel) = self.channel_of(data).await? else {
            return Ok(());
        };
        let message_id = data["message_id"].as_str();
        let emoji = data["emoji"]["name"].as_str();
        let Some((message_id, emoji)) = message_id.zip(emoji) else {
            self.pass_over(
                Some(channel.id),
                "a reaction without a readable message or emoji",
            );
            return Ok(());
        };
        // A removal comes without its member.
        let member = match &data["member"] {
            Value::Null => self
                .member(&channel, &data["user_id"])
                .await
                .unwrap_or_default(),
            member => member.clone(),
        };
        let user = match member.get("user") {
            Some(user) => user.clone(),
            None => json!({ "id": data["user_id"] }),
        };
        let source = channel.source(&self.discord.account, &user, &member);
        let mut reaction = Inbound::new(source, message_id, "")
            .with_change(change(emoji.to_owned()), &self.generate_id());
        if let Some(author) = data["message_author_id"].as_str() {
            reaction = reaction.with_author_id(author);
        }
        self.batch.push(reaction);
        Ok(())
    }

    /// Finds an interaction's channel without a request. History has no interactions, so one must
    /// not be lost to a failed look-up.
    pub(super) fn channel_given_in(&self, data: &Value) -> Option<Channel> {
        let channel_id = id(&data["channel_id"])?;
        if data["guild_id"].is_null() {
            return Some(Channel::direct(channel_id));
        }
        if self.directory.cached(channel_id).is_none() {
            self.directory
                .note_channel(&data["channel"], id(&data["guild_id"]));
        }
        self.directory.cached(channel_id)
    }

    pub(super) async fn on_interaction(
        &mut self,
        data: &Value,
        unacknowledged: Unacknowledged,
    ) -> Result<(), AdapterError> {
        let channel = match self.channel_given_in(data) {
            Some(channel) => Some(channel),
            None => self.channel_of(data).await?,
        };
        let Some(channel) = channel else {
            return Ok(());
        };
        match interaction::read(&self.discord.account, &channel, data) {
            Some(inbound) => {
                self.batch.push(inbound.clone());
                self.interactions.push((inbound, unacknowledged));
            }
            None => self.pass_over(
                Some(channel.id),
                "an interaction that is neither a command nor a press",
            ),
        }
        Ok(())
    }
}
