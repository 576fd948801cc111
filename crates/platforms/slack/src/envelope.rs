//! Converts the payload of an envelope into Lanegate's message.

use std::time::SystemTime;

use lanegate_adapter::excerpt;
use lanegate_core::{Addressee, Change, Inbound, SessionSource};
use serde_json::Value;

use crate::message::{self, Converter, Me};
use crate::names::Purpose;
use crate::{Slack, tags};

/// `/lanegate status` stands for `/status`. Slack reserves some names, and delivers only the
/// commands that the app's manifest lists.
const ANY_COMMAND: &str = "/lanegate";

/// `Ok(None)` is an event that needs no record, such as the bot's own message. An error says what
/// was ignored, and never quotes what a person wrote.
type ReadResult = Result<Option<Inbound>, String>;

pub(crate) struct Reader<'a> {
    pub(crate) slack: &'a Slack,
    pub(crate) me: &'a Me,
}

impl Reader<'_> {
    pub(crate) async fn read(&self, kind: &str, payload: &Value) -> ReadResult {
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

    async fn event(&self, team: &str, event: &Value) -> ReadResult {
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

    async fn message(&self, team: &str, channel: &Value, raw: &Value) -> ReadResult {
        if self.me.wrote(raw) {
            return Ok(None);
        }
        let converter = self.converter(team, channel)?;
        converter.convert_event(raw).await.map(Some)
    }

    async fn edit(&self, team: &str, channel: &Value, raw: &Value) -> ReadResult {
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

    async fn deletion(&self, team: &str, event: &Value) -> ReadResult {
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
        &self,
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

    async fn command(&self, team: &str, payload: &Value) -> ReadResult {
        let unreadable = "an unreadable command";
        let id = payload["trigger_id"].as_str().ok_or(unreadable)?;
        let name = payload["command"].as_str().ok_or(unreadable)?;
        let arguments = tags::as_typed(payload["text"].as_str().unwrap_or_default().trim());
        let text = match (name, arguments.as_str()) {
            (ANY_COMMAND, "") => "/help".to_owned(),
            (ANY_COMMAND, command) => format!("/{}", command.trim_start_matches(['/', '!'])),
            _ => format!("{name} {arguments}"),
        };
        let user = payload["user_id"].as_str();
        let source = self.source(team, &payload["channel_id"], user).await?;
        self.slack.remember_response_url(id, payload);
        let command = Inbound::new(source, id, text.trim_end()).with_addressee(Addressee::Bot);
        Ok(Some(command))
    }

    async fn press(&self, team: &str, payload: &Value) -> ReadResult {
        let unreadable = "an unreadable press";
        let action = &payload["actions"][0];
        let pressed_at = action["action_ts"].as_str().ok_or(unreadable)?;
        let button = action["value"].as_str().ok_or(unreadable)?;
        let user = payload["user"]["id"].as_str();
        let mut source = self.source(team, &payload["channel"]["id"], user).await?;
        if let Some(thread) = message::thread_of(&payload["message"]) {
            source = source.with_thread(thread);
        }
        let id = format!("press:{pressed_at}");
        // Such a message has come through a response URL, and so must the reply to its button.
        if payload["container"]["is_ephemeral"] == true {
            self.slack.remember_response_url(&id, payload);
        }
        Ok(Some(Inbound::press(source, id, button)))
    }

    async fn source(
        &self,
        team: &str,
        channel: &Value,
        user: Option<&str>,
    ) -> Result<SessionSource, &'static str> {
        let converter = self.converter(team, channel)?;
        converter.look_up(user, Vec::new(), Purpose::Envelope).await;
        Ok(converter.source(user))
    }

    fn converter<'a>(
        &'a self,
        team: &'a str,
        channel: &'a Value,
    ) -> Result<Converter<'a>, &'static str> {
        Ok(Converter {
            slack: self.slack,
            me: self.me,
            team,
            channel: channel
                .as_str()
                .ok_or("an event without a readable channel")?,
        })
    }
}

/// The id of the workspace, which each kind of payload has in a different place.
fn team_of(payload: &Value) -> Option<&str> {
    payload["authorizations"][0]["team_id"]
        .as_str()
        .or(payload["team_id"].as_str())
        .or(payload["team"]["id"].as_str())
}
