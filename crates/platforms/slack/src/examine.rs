//! Trying an app's tokens and scopes without opening a socket.

use std::time::Duration;

use lanegate_core::Finding;
use serde_json::json;

use crate::Slack;
use crate::fault::Fault;
use crate::receive::BAD_APP_TOKEN;

const DEADLINE: Duration = Duration::from_secs(10);
/// Without these, messages are not heard or not answered.
const ESSENTIAL: &[&str] = &["app_mentions:read", "chat:write", "im:history"];
const USEFUL: &[&str] = &[
    "channels:history",
    "channels:read",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "mpim:history",
    "mpim:read",
    "reactions:read",
    "reactions:write",
    "users:read",
];

pub(crate) async fn examine(slack: &Slack) -> Vec<Finding> {
    let mut findings = match slack.api.get("auth.test", &[]).await {
        Ok(me) => {
            let [user, team] = ["user", "team"].map(|key| me[key].as_str().unwrap_or_default());
            [
                vec![Finding::Fine(format!("signed in as {user} in {team}"))],
                judge(scopes(slack).await),
            ]
            .concat()
        }
        Err(Fault::Unreachable(cause)) => {
            return vec![Finding::Fault(format!(
                "{cause}. Check the network and any api_url"
            ))];
        }
        Err(fault) => vec![Finding::Fault(fault.to_string())],
    };
    findings.push(
        match slack
            .api
            .post_as(&slack.api.app_token, "apps.connections.open", &json!({}))
            .await
        {
            Ok(_) => Finding::Fine("the app token opens Socket Mode".to_owned()),
            Err(fault) if fault.blames_app_token() => Finding::Fault(BAD_APP_TOKEN.to_owned()),
            Err(fault) => Finding::Fault(fault.to_string()),
        },
    );
    findings
}

/// Slack tells them only in a header, which slack-morphism does not pass on.
async fn scopes(Slack { api, settings, .. }: &Slack) -> Option<String> {
    let url = format!("{}/auth.test", api.url.as_str().trim_end_matches('/'));
    let request = api
        .transfers
        .get()
        .await
        .ok()?
        .get(url)
        .bearer_auth(&settings.bot_token)
        .timeout(DEADLINE);
    Some(
        request
            .send()
            .await
            .ok()?
            .headers()
            .get("x-oauth-scopes")?
            .to_str()
            .ok()?
            .to_owned(),
    )
}

fn judge(granted: Option<String>) -> Vec<Finding> {
    let Some(granted) = granted else {
        return vec![Finding::Warning(
            "Slack has not told its scopes. Compare them with the manifest".to_owned(),
        )];
    };
    let lacking = |wanted: &[&str]| {
        let names = wanted
            .iter()
            .copied()
            .filter(|scope| !granted.split(',').any(|it| it.trim() == *scope));
        Some(Vec::from_iter(names).join(", ")).filter(|names| !names.is_empty()).map(|names| {
            format!(
                "the app lacks the scopes {names}. Add them under OAuth & Permissions, and reinstall the app"
            )
        })
    };
    match (lacking(ESSENTIAL), lacking(USEFUL)) {
        (None, None) => vec![Finding::Fine("it has every scope".to_owned())],
        (essential, useful) => essential
            .map(Finding::Fault)
            .into_iter()
            .chain(useful.map(Finding::Warning))
            .collect(),
    }
}
