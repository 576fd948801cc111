//! Slash commands and button presses.

use std::sync::atomic::Ordering;

use lanegate_core::{Account, Addressee, Inbound, Inbox};
use lanegate_util::excerpt;
use serde_json::{Value, json};
use serenity::http::{LightMethod, Route};
use serenity::model::id::{ApplicationId, InteractionId};

use crate::directory::Channel;
use crate::rest::{Rest, id, items};
use crate::{Discord, format, send};

const MAX_COMMANDS: usize = 100;
const SHOW_MESSAGE: u8 = 4;
const CHANGE_NOTHING: u8 = 6;
const ONLY_FOR_SENDER: u8 = 1 << 6;

/// Discord shows an interaction as failed unless it gets this within 3 s.
pub(crate) struct Acknowledgement {
    interaction_id: InteractionId,
    token: String,
    body: Value,
}

impl Acknowledgement {
    pub(crate) async fn send(self, rest: &Rest) {
        let route = Route::InteractionResponse {
            interaction_id: self.interaction_id,
            token: &self.token,
        };
        if let Err(fault) = rest.json(LightMethod::Post, route, &self.body).await {
            tracing::debug!("an interaction was not acknowledged: {fault}");
        }
    }
}

/// The answer itself goes through the outbox like any other, because an interaction's token expires.
pub(crate) fn read(
    account: &Account,
    channel: &Channel,
    raw: &Value,
) -> Option<(Inbound, Acknowledgement)> {
    let (member, data, interaction_id) = (
        &raw["member"],
        &raw["data"],
        id::<InteractionId>(&raw["id"])?,
    );
    let source = channel.source(
        account,
        if member.is_object() {
            &member["user"]
        } else {
            &raw["user"]
        },
        member,
    );
    let (inbound, body) = if let Some(token) = data["custom_id"].as_str() {
        (
            Inbound::press(source, interaction_id.to_string(), token),
            json!({ "type": CHANGE_NOTHING }),
        )
    } else {
        let arguments = items(&data["options"]).filter_map(|option| option["value"].as_str());
        let text = arguments.fold(format!("/{}", data["name"].as_str()?), |text, argument| {
            text + " " + argument
        });
        let echo = json!({ "content": format::escape(&excerpt(&text, 200)), "flags": ONLY_FOR_SENDER, "allowed_mentions": send::no_pings() });
        let inbound =
            Inbound::new(source, interaction_id.to_string(), text).with_addressee(Addressee::Bot);
        (inbound, json!({ "type": SHOW_MESSAGE, "data": echo }))
    };
    Some((
        inbound,
        Acknowledgement {
            interaction_id,
            token: raw["token"].as_str()?.to_owned(),
            body,
        },
    ))
}

pub(crate) async fn publish_menu(
    discord: &Discord,
    inbox: &Inbox,
    application: Option<ApplicationId>,
) {
    let Some(application_id) = application.filter(|_| !discord.has_menu.load(Ordering::Relaxed))
    else {
        return;
    };
    let commands = inbox.commands().await.into_iter().take(MAX_COMMANDS).map(|command| {
        let description =
            Some(command.description().trim()).filter(|text| !text.is_empty()).unwrap_or(command.name());
        let arguments = json!({ "type": 3, "name": "args", "description": "What follows the command" });
        json!({ "name": command.name(), "description": excerpt(description, 99), "options": [arguments] })
    });
    match discord
        .rest
        .json(
            LightMethod::Put,
            Route::Commands { application_id },
            &commands.collect(),
        )
        .await
    {
        Ok(_) => discord.has_menu.store(true, Ordering::Relaxed),
        Err(fault) => tracing::warn!(
            "{}: the slash commands were not updated: {fault}",
            discord.account
        ),
    }
}
