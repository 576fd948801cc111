//! The checks of `lanegate doctor`. None of them takes an update from the bot.

use lanegate_adapter::connector::Url;
use lanegate_adapter::{Failure, FailureKind};
use lanegate_core::Finding;

use crate::Telegram;
use crate::errors::UNREADABLE;
use crate::webhook::{Registration, WebhookInfo};

const PRIVACY_MODE: &str = "privacy mode is on, so in groups the bot sees only commands and \
    replies to it. For mentions, send /setprivacy to @BotFather, choose Disable, and add the bot \
    to each group again; or make it an admin there";

pub(crate) async fn examine(telegram: &Telegram) -> Vec<Finding> {
    let me = match telegram.api.me().await {
        Ok(me) => me,
        Err(failure) => return vec![failed_sign_in(&failure)],
    };
    let name = &me.username;
    let mut findings = vec![Finding::Fine(format!(
        "signed in as @{name}, https://t.me/{name}"
    ))];
    if me.can_read_all_group_messages == Some(false) {
        findings.push(Finding::Warning(PRIVACY_MODE.to_owned()));
    }
    findings.push(match telegram.api.webhook_info().await {
        Ok(info) => match &telegram.registration {
            Some(registration) => check_webhook(registration, &info),
            None => check_polling(&info),
        },
        Err(failure) => Finding::Warning(format!("cannot check the bot's webhook: {failure}")),
    });
    findings
}

fn failed_sign_in(failure: &Failure) -> Finding {
    let may_be_network = matches!(
        failure.kind(),
        FailureKind::Unavailable | FailureKind::Unconfirmed
    );
    // The message about an unreadable answer already says what to check.
    if may_be_network && !failure.has_code(UNREADABLE) {
        return Finding::Fault(format!(
            "{failure}. Check the network, HTTPS_PROXY and any api_url"
        ));
    }
    Finding::Fault(failure.to_string())
}

fn check_polling(info: &WebhookInfo) -> Finding {
    if info.url.is_empty() {
        return Finding::Fine("no webhook stands in the way of polling".to_owned());
    }
    let host = host_of(&info.url);
    Finding::Fault(format!(
        "a webhook to {host} takes the bot's updates, so it cannot poll. Stop that program, and \
         call the Bot API's deleteWebhook. If this gateway set the webhook, `lanegate run` \
         removes it"
    ))
}

fn check_webhook(registration: &Registration, info: &WebhookInfo) -> Finding {
    if info.url.is_empty() {
        return Finding::Fine("`lanegate run` will register the webhook".to_owned());
    }
    if info.url != registration.url.as_str() {
        let host = host_of(&info.url);
        return Finding::Warning(format!(
            "another webhook, to {host}, is registered, and `lanegate run` will replace it. Stop \
             the program that uses it"
        ));
    }
    match info.delivery_problem() {
        Some(problem) => Finding::Fault(problem),
        None => Finding::Fine("the webhook is registered".to_owned()),
    }
}

/// Only the host is shown, because the rest of another program's URL may be its secret.
fn host_of(url: &str) -> String {
    match Url::parse(url) {
        Ok(url) => url.host_str().unwrap_or_default().to_owned(),
        Err(_) => String::new(),
    }
}
