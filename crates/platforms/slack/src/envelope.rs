//! From an envelope's payload to the gateway's message.

use std::time::SystemTime;

use lanegate_core::{Addressee, Change, ChatType, Inbound, SessionSource};
use lanegate_util::excerpt;
use serde_json::Value;

use crate::message::{self, Me};
use crate::names::Names;
use crate::{Slack, mrkdwn};

/// `/lanegate status` stands for `/status`, since Slack keeps some names for itself and knows only an app's listed ones.
const ANY_COMMAND: &str = "/lanegate";

/// `None` is the bot's own doing. An error says what was passed over, and never quotes people.
type Read = Result<Option<Inbound>, String>;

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

    pub(crate) async fn read(&mut self, kind: &str, payload: &Value) -> Read {
        let teams = [
            &payload["authorizations"][0]["team_id"],
            &payload["team_id"],
            &payload["team"]["id"],
        ];
        let team = &teams
            .into_iter()
            .find_map(Value::as_str)
            .unwrap_or(&self.me.team_id)
            .to_owned();
        match kind {
            _ if payload.is_null() => Err("a frame that cannot be read".to_owned()),
            "events_api" => self.event(team, &payload["event"]).await,
            "slash_commands" => self.command(team, payload).await,
            "interactive" if payload["type"] == "block_actions" => self.press(team, payload).await,
            _ => Err(format!("an envelope of kind {}", excerpt(kind, 60))),
        }
    }

    async fn event(&mut self, team: &str, event: &Value) -> Read {
        let channel = &event["channel"];
        match (
            event["type"].as_str().unwrap_or_default(),
            event["subtype"].as_str().unwrap_or_default(),
        ) {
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
            (kind, _) => Err(format!("an event of kind {}", excerpt(kind, 60))),
        }
    }

    async fn message(&mut self, team: &str, channel: &Value, raw: &Value) -> Read {
        if self.me.wrote(raw) {
            return Ok(None);
        }
        let source = self.source(team, channel, raw["user"].as_str()).await?;
        let settings = &self.slack.settings;
        let begins_thread = if source.chat_type() == ChatType::Dm {
            settings.thread_dms
        } else {
            settings.reply_in_thread
        };
        let thread = message::thread_of(raw).or(raw["ts"].as_str().filter(|_| begins_thread));
        message::read(
            thread.into_iter().fold(source, SessionSource::with_thread),
            &self.me,
            raw,
        )
        .map(Some)
    }

    async fn edit(&mut self, team: &str, channel: &Value, raw: &Value) -> Read {
        // Without a time of editing, Slack has only added a preview or counted a reply.
        let Some(edited_at) = raw["edited"]["ts"].as_str() else {
            return Ok(None);
        };
        Ok(self.message(team, channel, raw).await?.map(|edited| {
            let event = format!("{}:{edited_at}", edited.message_id());
            edited
                .with_change(Change::Edited, &event)
                .with_sent_at(SystemTime::now())
        }))
    }

    async fn deletion(&mut self, team: &str, event: &Value) -> Read {
        let before = &event["previous_message"];
        if self.me.wrote(before) {
            return Ok(None);
        }
        let ts = event["deleted_ts"]
            .as_str()
            .or(event["message"]["ts"].as_str())
            .ok_or("a deletion of no readable message")?;
        let source = self.source(team, &event["channel"], None).await?;
        let source = message::thread_of(before)
            .into_iter()
            .fold(source, SessionSource::with_thread);
        let deletion = Inbound::new(source, ts, "").with_change(Change::Deleted, ts);
        Ok(Some(
            before["user"]
                .as_str()
                .into_iter()
                .fold(deletion, Inbound::with_author_id),
        ))
    }

    /// Slack does not tell a reaction's thread.
    async fn reaction(&mut self, team: &str, event: &Value, change: fn(String) -> Change) -> Read {
        if self.me.wrote(event) {
            return Ok(None);
        }
        let (ts, name) = event["item"]["ts"]
            .as_str()
            .zip(event["reaction"].as_str())
            .ok_or("a reaction to no message")?;
        let source = self
            .source(team, &event["item"]["channel"], event["user"].as_str())
            .await?;
        let event_id = format!("{}:{}:{name}", event["event_ts"], event["user"]);
        let reaction = Inbound::new(source, ts, "").with_change(change(name.to_owned()), &event_id);
        Ok(Some(
            event["item_user"]
                .as_str()
                .into_iter()
                .fold(reaction, Inbound::with_author_id),
        ))
    }

    async fn command(&mut self, team: &str, payload: &Value) -> Read {
        let (id, name) = payload["trigger_id"]
            .as_str()
            .zip(payload["command"].as_str())
            .ok_or("an unreadable command")?;
        let arguments = mrkdwn::read(payload["text"].as_str().unwrap_or_default().trim());
        let text = match (name, arguments.as_str()) {
            (ANY_COMMAND, "") => "/help".to_owned(),
            (ANY_COMMAND, command) => format!("/{}", command.trim_start_matches(['/', '!'])),
            _ => format!("{name} {arguments}"),
        };
        let source = self
            .source(team, &payload["channel_id"], payload["user_id"].as_str())
            .await?;
        Ok(Some(
            Inbound::new(source, id, text.trim_end()).with_addressee(Addressee::Bot),
        ))
    }

    async fn press(&mut self, team: &str, payload: &Value) -> Read {
        let action = &payload["actions"][0];
        let (at, token) = action["action_ts"]
            .as_str()
            .zip(action["value"].as_str())
            .ok_or("an unreadable press")?;
        let source = self
            .source(
                team,
                &payload["channel"]["id"],
                payload["user"]["id"].as_str(),
            )
            .await?;
        let source = message::thread_of(&payload["message"])
            .into_iter()
            .fold(source, SessionSource::with_thread);
        Ok(Some(Inbound::press(source, format!("press:{at}"), token)))
    }

    /// A DM of several people is a group, so that pairing and the rule on mentions treat it as one.
    async fn source(
        &mut self,
        team: &str,
        channel: &Value,
        user: Option<&str>,
    ) -> Result<SessionSource, &'static str> {
        let channel = channel
            .as_str()
            .ok_or("an event without a readable channel")?;
        let chat_type = if channel.starts_with('D') {
            ChatType::Dm
        } else {
            ChatType::Group
        };
        let mut source =
            SessionSource::new(self.slack.account.clone(), chat_type, channel).with_scope(team);
        if let Some(user) = user {
            let name = self.names.of_user(&self.slack.api, user).await;
            source = name
                .into_iter()
                .fold(source.with_user(user), SessionSource::with_user_name);
        }
        if chat_type == ChatType::Group {
            source = self
                .names
                .of_channel(&self.slack.api, channel)
                .await
                .into_iter()
                .fold(source, SessionSource::with_chat_name);
        }
        Ok(source)
    }
}
