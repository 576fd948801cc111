//! What polling and the webhook share: signing in, the command menu, and answering presses.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lanegate_core::{AdapterError, Health, Inbox};
use lanegate_util::excerpt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use teloxide_core::payloads::SetMyCommands;
use teloxide_core::types::BotCommand;
use tokio::task::JoinSet;

use crate::api::{Api, CALL_DEADLINE};
use crate::errors::Fault;
use crate::poll::poll_forever;
use crate::update::Me;
use crate::{Telegram, held, webhook};

const MAX_PRESSES_TO_ANSWER: usize = 100;
const MAX_MENU_COMMANDS: usize = 100;

pub(crate) async fn run(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    let me = sign_in(telegram, inbox).await?;
    let receive = async {
        match &telegram.registration {
            Some(registration) => registration.maintain(&telegram.api, inbox).await,
            None => {
                webhook::unregister(telegram, inbox).await?;
                poll_forever(telegram, inbox, me).await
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
pub(crate) async fn sign_in<'a>(telegram: &'a Telegram, inbox: &Inbox) -> Result<&'a Me, Fault> {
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
        while calls.try_join_next().is_some() {}
        let presses = updates
            .iter()
            .filter_map(|update| update["callback_query"]["id"].as_str());
        for id in presses.take(MAX_PRESSES_TO_ANSWER.saturating_sub(calls.len())) {
            let api = api.clone();
            let request = json!({ "callback_query_id": id });
            calls.spawn(async move {
                let _ = api.post::<Value>("answerCallbackQuery", &request).await;
            });
        }
    }
}

async fn publish_menu(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    if telegram.has_menu.load(Ordering::Relaxed) {
        return Ok(());
    }
    let commands = inbox
        .commands()
        .await
        .into_iter()
        .take(MAX_MENU_COMMANDS)
        .map(|command| {
            let description = Some(command.description().trim())
                .filter(|text| !text.is_empty())
                .unwrap_or(command.name());
            // The menu takes no hyphen, and the gateway reads an underscore as one.
            BotCommand::new(command.name().replace('-', "_"), excerpt(description, 255))
        });
    match telegram
        .api
        .call(SetMyCommands::new(commands), CALL_DEADLINE)
        .await
    {
        Ok(_) => telegram.has_menu.store(true, Ordering::Relaxed),
        Err(fault) => tracing::warn!(
            "{}: the command menu was not updated: {fault}",
            telegram.account
        ),
    }
    Ok(())
}
