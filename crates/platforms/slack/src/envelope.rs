//! Converts the payload of an envelope into Lanegate's message.
//!
//! Payloads are read field by field, and not into structs, so that one unexpected
//! field cannot make a whole message unreadable.

use std::time::SystemTime;

use lanegate_adapter::excerpt;
use lanegate_core::{Addressee, Change, ChatType, Inbound, SessionSource};
use serde_json::Value;

use crate::message::{self, Me};
use crate::names::Names;
use crate::{Slack, mrkdwn};

/// `/lanegate status` stands for `/status`. Slack reserves some names, and delivers only the
/// commands that the app's manifest lists.
const ANY_COMMAND: &str = "/lanegate";

/// `Ok(None)` is an event that needs no record, such as the bot's own message. An error says what
/// was ignored, and never quotes what a person wrote.
type ReadResult = Result<Option<Inbound>, String>;

pub(crate) struct Reader<'a> {
    slack: &'a Slack,
    me: Me,
    names: Names,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(slack: &'a Slack, me: Me) -> Self {
        Self {
            slack,
            me,
            names: Names::new(),
        }
    }

    pub(crate) async fn read(&mut self, kind: &str, payload: &Value) -> ReadResult {
        if payload.is_null() {
            return Err("a frame that cannot be read".to_owned());
        }
        let team = team_of(payload).unwrap_or(&self.me.team_id).to_owned();
        match kind {
            "events_api" => self.event(&team, &payload["event"]).await,
            "slash_commands" => self.command(&team, payload).await,
            "interactive" if payload["type"] == "block_actions" => self.press(&team, payload).await,
            _ => Err(format!("an envelope of kind {}", excerpt(kind, 60))),
        }
    }

    async fn event(&mut self, team: &str, event: &Value) -> ReadResult {
        let channel = &event["channel"];
        let kind = event["type"].as_str().unwrap_or_default();
        let subtype = event["subtype"].as_str().unwrap_or_default();
        match (kind, subtype) {
            // A deleted message that has replies is replaced by a tombstone.
            ("message", "message_changed") if event["message"]["subtype"] == "tombstone" => {
                self.deletion(team, event).await
            }
            ("message", "message_changed") => self.edit(team, channel, &event["message"]).await,
            ("message", "message_deleted") => self.deletion(team, event).await,
            // An edit that adds a mention comes as a mention too.
            ("app_mention", _) if event["edited"].is_object() => {
                self.edit(team, channel, event).await
            }
            ("message" | "app_mention", _) => self.message(team, channel, event).await,
            ("reaction_added", _) => self.reaction(team, event, Change::ReactionAdded).await,
            ("reaction_removed", _) => self.reaction(team, event, Change::ReactionRemoved).await,
            ("channel_left" | "group_left", _) => {
                Err("the bot was removed from the channel".to_owned())
            }
            ("app_uninstalled" | "tokens_revoked", _) => {
                Err("the app was removed from the workspace".to_owned())
            }
            _ => Err(format!("an event of kind {}", excerpt(kind, 60))),
        }
    }

    async fn message(&mut self, team: &str, channel: &Value, raw: &Value) -> ReadResult {
        if self.me.wrote(raw) {
            return Ok(None);
        }
        let mut source = self.source(team, channel, raw["user"].as_str()).await?;
        let begins_thread = match source.chat_type() {
            ChatType::Dm => self.slack.settings.thread_dms,
            _ => self.slack.settings.reply_in_thread,
        };
        if let Some(thread) = message::thread_of(raw) {
            source = source.with_thread(thread);
        } else if begins_thread && let Some(ts) = raw["ts"].as_str() {
            source = source.with_thread(ts);
        }
        message::read(source, &self.me, raw).map(Some)
    }

    async fn edit(&mut self, team: &str, channel: &Value, raw: &Value) -> ReadResult {
        // Without a time of editing, Slack has only added a preview or counted a reply.
        let Some(edited_at) = raw["edited"]["ts"].as_str() else {
            return Ok(None);
        };
        let Some(message) = self.message(team, channel, raw).await? else {
            return Ok(None);
        };
        let event_id = format!("{}:{edited_at}", message.message_id());
        let edit = message.with_change(Change::Edited, &event_id);
        Ok(Some(edit.with_sent_at(SystemTime::now())))
    }

    async fn deletion(&mut self, team: &str, event: &Value) -> ReadResult {
        let deleted = &event["previous_message"];
        if self.me.wrote(deleted) {
            return Ok(None);
        }
        let ts = event["deleted_ts"]
            .as_str()
            .or(event["message"]["ts"].as_str())
            .ok_or("a deletion without a readable message")?;
        let mut source = self.source(team, &event["channel"], None).await?;
        if let Some(thread) = message::thread_of(deleted) {
            source = source.with_thread(thread);
        }
        let mut deletion = Inbound::new(source, ts, "").with_change(Change::Deleted, ts);
        if let Some(author) = deleted["user"].as_str() {
            deletion = deletion.with_author_id(author);
        }
        Ok(Some(deletion))
    }

    /// The source has no thread, because Slack does not say which thread a reaction is in.
    async fn reaction(
        &mut self,
        team: &str,
        event: &Value,
        change: fn(String) -> Change,
    ) -> ReadResult {
        if self.me.wrote(event) {
            return Ok(None);
        }
        let unreadable = "a reaction without a readable message or emoji";
        let ts = event["item"]["ts"].as_str().ok_or(unreadable)?;
        let emoji = event["reaction"].as_str().ok_or(unreadable)?;
        let user = event["user"].as_str();
        let source = self.source(team, &event["item"]["channel"], user).await?;
        let event_id = format!("{}:{}:{emoji}", event["event_ts"], event["user"]);
        let mut reaction =
            Inbound::new(source, ts, "").with_change(change(emoji.to_owned()), &event_id);
        if let Some(author) = event["item_user"].as_str() {
            reaction = reaction.with_author_id(author);
        }
        Ok(Some(reaction))
    }

    async fn command(&mut self, team: &str, payload: &Value) -> ReadResult {
        let unreadable = "an unreadable command";
        let id = payload["trigger_id"].as_str().ok_or(unreadable)?;
        let name = payload["command"].as_str().ok_or(unreadable)?;
        let arguments = mrkdwn::read(payload["text"].as_str().unwrap_or_default().trim());
        let text = match (name, arguments.as_str()) {
            (ANY_COMMAND, "") => "/help".to_owned(),
            (ANY_COMMAND, command) => format!("/{}", command.trim_start_matches(['/', '!'])),
            _ => format!("{name} {arguments}"),
        };
        let user = payload["user_id"].as_str();
        let source = self.source(team, &payload["channel_id"], user).await?;
        let command = Inbound::new(source, id, text.trim_end()).with_addressee(Addressee::Bot);
        Ok(Some(command))
    }

    async fn press(&mut self, team: &str, payload: &Value) -> ReadResult {
        let unreadable = "an unreadable press";
        let action = &payload["actions"][0];
        let pressed_at = action["action_ts"].as_str().ok_or(unreadable)?;
        let button = action["value"].as_str().ok_or(unreadable)?;
        let user = payload["user"]["id"].as_str();
        let mut source = self.source(team, &payload["channel"]["id"], user).await?;
        if let Some(thread) = message::thread_of(&payload["message"]) {
            source = source.with_thread(thread);
        }
        Ok(Some(Inbound::press(
            source,
            format!("press:{pressed_at}"),
            button,
        )))
    }

    async fn source(
        &mut self,
        team: &str,
        channel: &Value,
        user: Option<&str>,
    ) -> Result<SessionSource, &'static str> {
        let channel = channel
            .as_str()
            .ok_or("an event without a readable channel")?;
        // A DM of several people has another prefix. It counts as a group, so that pairing and the
        // rule on mentions treat it as one.
        let chat_type = if channel.starts_with('D') {
            ChatType::Dm
        } else {
            ChatType::Group
        };
        let api = &self.slack.api;
        let mut source =
            SessionSource::new(self.slack.account.clone(), chat_type, channel).with_scope(team);
        if let Some(user) = user {
            source = source.with_user(user);
            if let Some(name) = self.names.of_user(api, user).await {
                source = source.with_user_name(name);
            }
        }
        if chat_type == ChatType::Group
            && let Some(name) = self.names.of_channel(api, channel).await
        {
            source = source.with_chat_name(name);
        }
        Ok(source)
    }
}

/// The id of the workspace, which each kind of payload has in a different place.
fn team_of(payload: &Value) -> Option<&str> {
    payload["authorizations"][0]["team_id"]
        .as_str()
        .or(payload["team_id"].as_str())
        .or(payload["team"]["id"].as_str())
}
