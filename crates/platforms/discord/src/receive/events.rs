//! What each kind of event adds to the batch.

use std::time::SystemTime;

use lanegate_core::{AdapterError, Change, Inbound};
use lanegate_util::excerpt;
use serde_json::{Value, json};

use super::Session;
use crate::directory::Channel;
use crate::fault::Fault;
use crate::interaction;
use crate::rest::{id, items};

impl Session<'_> {
    pub(super) async fn event(&mut self, kind: &str, data: &Value) -> Result<(), AdapterError> {
        match kind {
            "MESSAGE_CREATE" => return self.live_message(data).await,
            "MESSAGE_UPDATE" => return self.edit(data).await,
            "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK" => return self.deletions(data).await,
            "MESSAGE_REACTION_ADD" => return self.reaction(data, Change::ReactionAdded).await,
            "MESSAGE_REACTION_REMOVE" => return self.reaction(data, Change::ReactionRemoved).await,
            "INTERACTION_CREATE" => return self.interaction(data).await,
            "GUILD_CREATE" => self.guild(data),
            "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "THREAD_CREATE" | "THREAD_UPDATE" => {
                self.directory.note_channel(data, None);
                // A thread is also "created" when the bot is let into an old one, whose past is not for the bot.
                id(&data["id"])
                    .filter(|_| kind.ends_with("CREATE"))
                    .into_iter()
                    .for_each(|id| self.backlog.note_new(id));
            }
            "THREAD_LIST_SYNC" => {
                items(&data["threads"]).for_each(|thread| self.directory.note_channel(thread, None))
            }
            "CHANNEL_DELETE" | "THREAD_DELETE" => {
                self.pass_over(id(&data["id"]), "the channel or thread was deleted")
            }
            "GUILD_DELETE" if data["unavailable"] != true => {
                self.pass_over(None, "the bot was removed from a server")
            }
            "RESUMED" | "THREAD_MEMBER_UPDATE" | "THREAD_MEMBERS_UPDATE" => {}
            _ => self.pass_over(
                id(&data["channel_id"]),
                &format!("an event of kind {}", excerpt(kind, 60)),
            ),
        }
        Ok(())
    }

    /// `None` for an event that is passed over. A fault that may pass ends the session, and the next one catches up.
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
            Err(Fault::Refused { words, .. }) => {
                self.pass_over(Some(channel_id), &words);
                Ok(None)
            }
            Err(fault) => self.commit().await.and(Err(fault.into())),
        }
    }

    fn guild(&mut self, data: &Value) {
        let Some(guild) = id(&data["id"]) else { return };
        let channels = || items(&data["channels"]).chain(items(&data["threads"]));
        channels().for_each(|channel| self.directory.note_channel(channel, Some(guild)));
        self.directory.note_roles(guild, &data["roles"], &self.me);
        self.backlog.note_guild(guild, channels());
    }

    async fn edit(&mut self, data: &Value) -> Result<(), AdapterError> {
        // Without a time of editing, Discord has only added a preview or a thread.
        let Some(edited_at) = data["edited_timestamp"]
            .as_str()
            .filter(|_| data["author"]["id"] != self.me)
        else {
            return Ok(());
        };
        let Some(channel) = self.channel_of(data).await? else {
            return Ok(());
        };
        match self.read(&channel, data) {
            Ok(edited) => {
                let event = format!("{}:{edited_at}", edited.message_id());
                self.batch.push(
                    edited
                        .with_change(Change::Edited, &event)
                        .with_sent_at(SystemTime::now()),
                );
            }
            Err(what) => self.pass_over(Some(channel.id), &format!("the edit of {what}")),
        }
        Ok(())
    }

    async fn deletions(&mut self, data: &Value) -> Result<(), AdapterError> {
        let Some(channel) = self.channel_of(data).await? else {
            return Ok(());
        };
        let source = channel.source(&self.discord.account, &Value::Null, &Value::Null);
        for message_id in items(&data["ids"])
            .chain([&data["id"]])
            .filter_map(Value::as_str)
        {
            self.batch.push(
                Inbound::new(source.clone(), message_id, "")
                    .with_change(Change::Deleted, message_id),
            );
        }
        Ok(())
    }

    async fn reaction(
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
        let (Some(message_id), Some(emoji)) =
            (data["message_id"].as_str(), data["emoji"]["name"].as_str())
        else {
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
        let user = member
            .get("user")
            .cloned()
            .unwrap_or_else(|| json!({ "id": data["user_id"] }));
        let reaction = Inbound::new(
            channel.source(&self.discord.account, &user, &member),
            message_id,
            "",
        )
        .with_change(change(emoji.to_owned()), &self.event_name());
        self.batch.push(
            data["message_author_id"]
                .as_str()
                .into_iter()
                .fold(reaction, Inbound::with_author_id),
        );
        Ok(())
    }

    async fn interaction(&mut self, data: &Value) -> Result<(), AdapterError> {
        let Some(channel) = self.channel_of(data).await? else {
            return Ok(());
        };
        match interaction::read(&self.discord.account, &channel, data) {
            Some((inbound, acknowledgement)) => {
                self.batch.push(inbound);
                self.acknowledgements.push(acknowledgement);
            }
            None => self.pass_over(
                Some(channel.id),
                "an interaction that is neither a command nor a press",
            ),
        }
        Ok(())
    }
}
