//! Slash commands and button presses, which Discord calls interactions.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use lanegate_adapter::reqwest::Method;
use lanegate_adapter::{excerpt, items};
use lanegate_core::{Account, Addressee, CommandInfo, Inbound, Inbox};
use serde_json::{Value, json};
use serenity::model::application::CommandOptionType;
use serenity::model::channel::MessageFlags;
use serenity::model::id::{ApplicationId, InteractionId};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::directory::Channel;
use crate::endpoint::Endpoint;
use crate::json::id;
use crate::rest::Rest;
use crate::{Discord, format, send};

const MAX_COMMANDS: usize = 100;
const MAX_ACKNOWLEDGEMENTS_IN_FLIGHT: usize = 1000;
/// How long an acknowledgement waits for its interaction to be stored. Discord waits 3 s.
const STORE_WAIT: Duration = Duration::from_secs(1);
// The types of an interaction's callback.
const SHOW_MESSAGE: u8 = 4;
const CHANGE_NOTHING: u8 = 6;

/// Sends the first response to each interaction, without which Discord shows a failure.
///
/// It works beside the queue of events, so nothing that is slow in there can make it late. The real
/// answer goes through the outbox like any other, because an interaction's token expires.
pub(crate) struct Acknowledger {
    rest: Arc<Rest>,
    in_flight: JoinSet<()>,
}

/// An interaction that waits to be stored. If this is dropped in time, the interaction is not
/// acknowledged, so its sender sees that it has failed.
pub(crate) struct Unacknowledged(oneshot::Sender<()>);

impl Unacknowledged {
    pub(crate) fn acknowledge(self) {
        let _ = self.0.send(());
    }
}

impl Acknowledger {
    pub(crate) fn new(rest: Arc<Rest>) -> Self {
        Self {
            rest,
            in_flight: JoinSet::new(),
        }
    }

    /// Acknowledges an interaction when it has been stored, or when there is no more time to wait.
    /// One that is over the limit is not acknowledged, but is still stored and answered.
    pub(crate) fn schedule(&mut self, raw: &Value) -> Unacknowledged {
        let (sender, stored) = oneshot::channel();
        // Finished tasks count towards the length until they are joined.
        while self.in_flight.try_join_next().is_some() {}
        if self.in_flight.len() < MAX_ACKNOWLEDGEMENTS_IN_FLIGHT
            && let Some((endpoint, body)) = callback(raw)
        {
            let rest = self.rest.clone();
            self.in_flight.spawn(async move {
                let is_lost = matches!(timeout(STORE_WAIT, stored).await, Ok(Err(_)));
                if !is_lost && let Err(failure) = rest.json(Method::POST, endpoint, &body).await {
                    tracing::debug!("an interaction was not acknowledged: {failure}");
                }
            });
        }
        Unacknowledged(sender)
    }
}

impl Drop for Acknowledger {
    /// Interactions are still stored after their session has ended. Each task has a time limit.
    fn drop(&mut self) {
        self.in_flight.detach_all();
    }
}

/// The request that acknowledges a slash command or a button press.
fn callback(raw: &Value) -> Option<(Endpoint, Value)> {
    let endpoint = Endpoint::Callback(id(&raw["id"])?, raw["token"].as_str()?.to_owned());
    if raw["data"]["custom_id"].is_string() {
        return Some((endpoint, json!({ "type": CHANGE_NOTHING })));
    }
    let body = json!({
        "type": SHOW_MESSAGE,
        "data": {
            "content": format::escape(&excerpt(&command_text(&raw["data"])?, 200)),
            "flags": MessageFlags::EPHEMERAL.bits(),
            "allowed_mentions": send::no_pings(),
        },
    });
    Some((endpoint, body))
}

/// Converts a slash command or a button press. Returns `None` for any other interaction.
pub(crate) fn read(account: &Account, channel: &Channel, raw: &Value) -> Option<Inbound> {
    let interaction_id: InteractionId = id(&raw["id"])?;
    let member = &raw["member"];
    let user = if member.is_object() {
        &member["user"]
    } else {
        &raw["user"]
    };
    let source = channel.source(account, user, member);

    if let Some(button) = raw["data"]["custom_id"].as_str() {
        return Some(Inbound::press(source, interaction_id.to_string(), button));
    }
    let text = command_text(&raw["data"])?;
    Some(Inbound::new(source, interaction_id.to_string(), text).with_addressee(Addressee::Bot))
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
