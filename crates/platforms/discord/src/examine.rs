//! The checks of `lanegate doctor`, which open no session.

use lanegate_adapter::{Failure, excerpt, items};
use lanegate_core::Finding;
use serde_json::Value;
use serenity::model::Permissions;
use serenity::model::application::ApplicationFlags;

use crate::endpoint::Endpoint;
use crate::errors::NO_INTENT;
use crate::json::id;
use crate::rest::Rest;

/// A verified application has the first flag, and any other has the second.
const MESSAGE_CONTENT: ApplicationFlags = ApplicationFlags::GATEWAY_MESSAGE_CONTENT
    .union(ApplicationFlags::GATEWAY_MESSAGE_CONTENT_LIMITED);
/// The permissions that the bot needs, with their names in Discord's settings.
const NEEDED: [(Permissions, &str); 7] = [
    (Permissions::ADD_REACTIONS, "Add Reactions"),
    (Permissions::VIEW_CHANNEL, "View Channel"),
    (Permissions::SEND_MESSAGES, "Send Messages"),
    (Permissions::ATTACH_FILES, "Attach Files"),
    (Permissions::READ_MESSAGE_HISTORY, "Read Message History"),
    (Permissions::CREATE_PUBLIC_THREADS, "Create Public Threads"),
    (
        Permissions::SEND_MESSAGES_IN_THREADS,
        "Send Messages in Threads",
    ),
];

pub(crate) async fn examine(rest: &Rest) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Err(failure) = run_checks(rest, &mut findings).await {
        let finding = if failure.is_unavailable() {
            Finding::Fault(format!(
                "{failure}. Check the network, HTTPS_PROXY and any api_url"
            ))
        } else if findings.is_empty() {
            Finding::Fault(failure.to_string())
        } else {
            Finding::Warning(format!("some checks could not run: {failure}"))
        };
        findings.push(finding);
    }
    findings
}

async fn run_checks(rest: &Rest, findings: &mut Vec<Finding>) -> Result<(), Failure> {
    let me = rest.get(Endpoint::CurrentUser).await?;
    let Some(name) = me["username"].as_str() else {
        return Err(Failure::unavailable("the answer is not Discord's"));
    };
    findings.push(Finding::Fine(format!("signed in as {name}")));

    let application = rest.get(Endpoint::CurrentApplication).await?;
    findings.push(check_intent(&application));

    let invite = invite_url(&application);
    let guilds = rest.get(Endpoint::CurrentUserGuilds).await?;
    if items(&guilds).next().is_none() {
        findings.push(Finding::Warning(format!(
            "it is in no server, so nobody can write to it. Invite it: {invite}"
        )));
    }
    for guild in items(&guilds) {
        if let Some(missing) = missing_permissions(guild) {
            let name = excerpt(guild["name"].as_str().unwrap_or_default(), 60);
            findings.push(Finding::Warning(format!(
                "in the server {name} it lacks {missing}. Invite it again: {invite}"
            )));
        }
    }
    Ok(())
}

fn check_intent(application: &Value) -> Finding {
    let flags = application["flags"].as_u64().unwrap_or(0);
    if flags & MESSAGE_CONTENT.bits() == 0 {
        Finding::Fault(NO_INTENT.to_owned())
    } else {
        Finding::Fine("the Message Content intent is on".to_owned())
    }
}

fn invite_url(application: &Value) -> String {
    let client_id: u64 = id(&application["id"]).unwrap_or(0);
    let permissions: Permissions = NEEDED.iter().map(|(permission, _)| *permission).collect();
    format!(
        "https://discord.com/oauth2/authorize?client_id={client_id}\
         &scope=bot+applications.commands&permissions={}",
        permissions.bits()
    )
}

/// Names the permissions that the bot lacks in a server, as in "A, B and C".
fn missing_permissions(guild: &Value) -> Option<String> {
    let granted = Permissions::from_bits_truncate(id(&guild["permissions"])?);
    if granted.administrator() {
        return None;
    }
    let missing: Vec<&str> = NEEDED
        .iter()
        .filter(|(permission, _)| !granted.contains(*permission))
        .map(|(_, name)| *name)
        .collect();
    let (last, others) = missing.split_last()?;
    if others.is_empty() {
        return Some((*last).to_owned());
    }
    Some(format!("{} and {last}", others.join(", ")))
}
