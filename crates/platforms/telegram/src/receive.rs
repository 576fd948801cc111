//! What polling and the webhook share: signing in, the command menu, and answering presses.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lanegate_adapter::{Failure, excerpt};
use lanegate_core::{AdapterError, CommandInfo, Health, Inbox};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::api::Api;
use crate::poll::poll_forever;
use crate::update::Me;
use crate::{Telegram, held, webhook};

const MAX_PRESSES_TO_ANSWER: usize = 100;
const MAX_MENU_COMMANDS: usize = 100;
/// Telegram allows 256 characters, and a shortened description ends with one more.
const MAX_DESCRIPTION_CHARS: usize = 255;

pub(crate) async fn run(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    sign_in(telegram, inbox).await?;
    let receive = async {
        match &telegram.registration {
            Some(registration) => registration.maintain(&telegram.api, inbox).await,
            None => {
                webhook::unregister(telegram, inbox).await?;
                poll_forever(telegram, inbox).await
            }
        }
    };
    tokio::try_join!(
        receive,
        held::keep_releasing(telegram, inbox),
        publish_menu(telegram, inbox)
    )?;
    Ok(())
}

/// Asks Telegram who the bot is, unless that is known already.
pub(crate) async fn sign_in<'a>(telegram: &'a Telegram, inbox: &Inbox) -> Result<&'a Me, Failure> {
    let ask = async || {
        let me = telegram.api.me().await?;
        inbox.report(Health::Connected);
        tracing::info!("{}: signed in as @{}", telegram.account, me.username);
        Ok(me)
    };
    telegram.me.get_or_try_init(ask).await
}

/// The calls that acknowledge pressed buttons. A button shows a spinner until then, and nothing
/// else depends on them.
#[derive(Default)]
pub(crate) struct PressAnswers(Mutex<JoinSet<()>>);

impl PressAnswers {
    /// Starts a call for each press among `updates`.
    pub(crate) fn start(&self, api: &Arc<Api>, updates: &[Value]) {
        let mut calls = self.0.lock();
        // Calls that have ended no longer count towards the limit.
        while calls.try_join_next().is_some() {}
        let presses = updates
            .iter()
            .filter_map(|update| update["callback_query"]["id"].as_str());
        for id in presses.take(MAX_PRESSES_TO_ANSWER.saturating_sub(calls.len())) {
            let api = api.clone();
            let request = json!({ "callback_query_id": id });
            calls.spawn(async move {
                let _ = api.call::<Value>("answerCallbackQuery", &request).await;
            });
        }
    }
}

async fn publish_menu(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    if telegram.has_menu.load(Ordering::Relaxed) {
        return Ok(());
    }
    let commands = inbox.commands().await;
    let entries: Vec<Value> = commands
        .iter()
        .take(MAX_MENU_COMMANDS)
        .map(menu_entry)
        .collect();
    let request = json!({ "commands": entries });
    match telegram.api.call::<Value>("setMyCommands", &request).await {
        Ok(_) => telegram.has_menu.store(true, Ordering::Relaxed),
        Err(failure) => tracing::warn!(
            "{}: the command menu was not updated: {failure}",
            telegram.account
        ),
    }
    Ok(())
}

fn menu_entry(command: &CommandInfo) -> Value {
    // Telegram refuses an empty description.
    let description = match command.description().trim() {
        "" => command.name(),
        description => description,
    };
    json!({
        // The menu allows no hyphen, and the gateway reads an underscore as one.
        "command": command.name().replace('-', "_"),
        "description": excerpt(description, MAX_DESCRIPTION_CHARS),
    })
}
