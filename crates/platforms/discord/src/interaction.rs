//! Slash commands and button presses, which Discord calls interactions.

use std::sync::atomic::Ordering;

use lanegate_adapter::excerpt;
use lanegate_adapter::reqwest::Method;
use lanegate_core::{Account, Addressee, CommandInfo, Inbound, Inbox};
use serde_json::{Value, json};
use serenity::model::application::CommandOptionType;
use serenity::model::channel::MessageFlags;
use serenity::model::id::{ApplicationId, InteractionId};

use crate::directory::Channel;
use crate::endpoint::Endpoint;
use crate::json::{id, items};
use crate::rest::Rest;
use crate::{Discord, format, send};

const MAX_COMMANDS: usize = 100;
// The types of an interaction's callback.
const SHOW_MESSAGE: u8 = 4;
const CHANGE_NOTHING: u8 = 6;

/// The first response to an interaction. Without it, Discord shows a failure after 3 s.
///
/// The real answer goes through the outbox like any other, because an interaction's token expires.
pub(crate) struct Acknowledgement {
    endpoint: Endpoint,
    body: Value,
}

impl Acknowledgement {
    pub(crate) async fn send(self, rest: &Rest) {
        if let Err(failure) = rest.json(Method::POST, self.endpoint, &self.body).await {
            tracing::debug!("an interaction was not acknowledged: {failure}");
        }
    }
}

/// Converts a slash command or a button press. Returns `None` for any other interaction.
pub(crate) fn read(
    account: &Account,
    channel: &Channel,
    raw: &Value,
) -> Option<(Inbound, Acknowledgement)> {
    let interaction_id: InteractionId = id(&raw["id"])?;
    let endpoint = Endpoint::Callback(interaction_id, raw["token"].as_str()?.to_owned());
    let member = &raw["member"];
    let user = if member.is_object() {
        &member["user"]
    } else {
        &raw["user"]
    };
    let source = channel.source(account, user, member);

    if let Some(button) = raw["data"]["custom_id"].as_str() {
        let press = Inbound::press(source, interaction_id.to_string(), button);
        let body = json!({ "type": CHANGE_NOTHING });
        return Some((press, Acknowledgement { endpoint, body }));
    }

    let text = command_text(&raw["data"])?;
    let body = json!({
        "type": SHOW_MESSAGE,
        "data": {
            "content": format::escape(&excerpt(&text, 200)),
            "flags": MessageFlags::EPHEMERAL.bits(),
            "allowed_mentions": send::no_pings(),
        },
    });
    let command =
        Inbound::new(source, interaction_id.to_string(), text).with_addressee(Addressee::Bot);
    Some((command, Acknowledgement { endpoint, body }))
}

/// A slash command as it would be typed.
fn command_text(data: &Value) -> Option<String> {
    let mut text = format!("/{}", data["name"].as_str()?);
    for option in items(&data["options"]) {
        if let Some(argument) = option["value"].as_str() {
            text.push(' ');
            text.push_str(argument);
        }
    }
    Some(text)
}

/// Replaces the application's slash commands with Lanegate's, unless that has been done already.
pub(crate) async fn register_commands(
    discord: &Discord,
    inbox: &Inbox,
    application: ApplicationId,
) {
    if discord.has_menu.load(Ordering::Relaxed) {
        return;
    }
    let commands = inbox.commands().await;
    let body: Value = commands.iter().take(MAX_COMMANDS).map(describe).collect();
    let endpoint = Endpoint::Commands(application);
    match discord.rest.json(Method::PUT, endpoint, &body).await {
        Ok(_) => discord.has_menu.store(true, Ordering::Relaxed),
        Err(failure) => {
            let account = &discord.account;
            tracing::warn!("{account}: the slash commands were not updated: {failure}");
        }
    }
}

fn describe(command: &CommandInfo) -> Value {
    // Discord requires a description of 1 to 100 characters.
    let description = match command.description().trim() {
        "" => command.name(),
        description => description,
    };
    json!({
        "name": command.name(),
        "description": excerpt(description, 99),
        "options": [{
            "type": CommandOptionType::String,
            "name": "args",
            "description": "What follows the command",
        }],
    })
}
