//! What polling and the webhook share: signing in, the command menu, and answering presses.

use std::sync::atomic::Ordering;

use lanegate_core::{AdapterError, Health, Inbox};
use lanegate_util::excerpt;
use serde_json::{Value, json};
use teloxide_core::payloads::SetMyCommands;
use teloxide_core::types::BotCommand;
use tokio::task::JoinSet;

use crate::Telegram;
use crate::api::CALL_DEADLINE;
use crate::fault::Fault;
use crate::poll::poll_forever;

const MAX_PRESSES_TO_ANSWER: usize = 100;
const MAX_MENU_COMMANDS: usize = 100;

pub(crate) async fn run(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    let sign_in = async || {
        let me = telegram.api.me().await?;
        inbox.report(Health::Connected);
        tracing::info!("{}: signed in as @{}", telegram.account, me.username);
        Ok::<_, Fault>(me)
    };
    let me = telegram.me.get_or_try_init(sign_in).await?;
    let receive = async {
        match &telegram.webhook {
            Some(webhook) => webhook.run(telegram, inbox, me).await,
            None => poll_forever(telegram, inbox, me).await,
        }
    };
    tokio::try_join!(receive, publish_menu(telegram, inbox)).map(drop)
}

/// A pressed button shows a spinner until this call. Nothing else depends on it.
pub(crate) fn answer_presses(telegram: &Telegram, updates: &[Value], answers: &mut JoinSet<()>) {
    while answers.try_join_next().is_some() {}
    let presses = updates
        .iter()
        .filter_map(|update| update["callback_query"]["id"].as_str());
    for id in presses.take(MAX_PRESSES_TO_ANSWER.saturating_sub(answers.len())) {
        let (api, request) = (telegram.api.clone(), json!({ "callback_query_id": id }));
        answers
            .spawn(async move { drop(api.post::<Value>("answerCallbackQuery", &request).await) });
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
