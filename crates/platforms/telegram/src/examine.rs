//! Trying a bot without taking an update from it.

use lanegate_core::Finding;
use url::Url;

use crate::Telegram;
use crate::errors::Fault;

const PRIVACY: &str = "privacy mode is on, so in groups the bot sees only commands and replies to it. For mentions, \
    send /setprivacy to @BotFather, choose Disable, and add the bot to each group again; or make it an admin there";

pub(crate) async fn examine(telegram: &Telegram) -> Vec<Finding> {
    let me = match telegram.api.me().await {
        Ok(me) => me,
        Err(fault @ (Fault::Unreachable(_) | Fault::Silent(_))) => {
            return vec![Finding::Fault(format!(
                "{fault}. Check the network, HTTPS_PROXY and any api_url"
            ))];
        }
        Err(fault) => return vec![Finding::Fault(fault.to_string())],
    };
    let mut findings = vec![Finding::Fine(format!(
        "signed in as @{0}, https://t.me/{0}",
        me.username
    ))];
    findings.extend(
        (me.can_read_all_group_messages == Some(false))
            .then(|| Finding::Warning(PRIVACY.to_owned())),
    );

    let info = match telegram.api.webhook_info().await {
        Ok(info) => info,
        Err(fault) => {
            return [
                findings,
                vec![Finding::Warning(format!("its webhook is unknown: {fault}"))],
            ]
            .concat();
        }
    };
    // The rest of another program's URL may be its secret.
    let host = Url::parse(&info.url)
        .ok()
        .and_then(|url| url.host_str().map(str::to_owned))
        .unwrap_or_default();
    findings.push(match (telegram.registration.as_ref(), info.url.as_str()) {
        (None, "") => Finding::Fine("no webhook stands in the way of polling".to_owned()),
        (None, _) => Finding::Fault(format!(
            "a webhook to {host} takes the bot's updates, so it cannot poll. Stop that program, and call the Bot \
             API's deleteWebhook. If this home has set it, `lanegate run` removes it"
        )),
        (Some(_), "") => Finding::Fine("`lanegate run` will register the webhook".to_owned()),
        (Some(own), url) if url == own.url.as_str() => {
            info.trouble().map_or_else(|| Finding::Fine("the webhook is registered".to_owned()), Finding::Fault)
        }
        (Some(_), _) => Finding::Warning(format!(
            "another webhook, to {host}, is registered, and `lanegate run` will replace it. Stop what uses that one"
        )),
    });
    findings
}
