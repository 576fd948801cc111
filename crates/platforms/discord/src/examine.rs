//! Trying a bot without opening a session.

use lanegate_core::Finding;
use lanegate_util::excerpt;
use serenity::http::Route;
use serenity::model::Permissions;
use serenity::model::application::ApplicationFlags;

use crate::fault::Fault;
use crate::rest::{Rest, id, items};
use crate::socket::NO_INTENT;

/// One is for a verified application, the other for the rest.
const MESSAGE_CONTENT: ApplicationFlags = ApplicationFlags::GATEWAY_MESSAGE_CONTENT
    .union(ApplicationFlags::GATEWAY_MESSAGE_CONTENT_LIMITED);
const NEEDED: Permissions = Permissions::VIEW_CHANNEL
    .union(Permissions::SEND_MESSAGES)
    .union(Permissions::SEND_MESSAGES_IN_THREADS)
    .union(Permissions::CREATE_PUBLIC_THREADS)
    .union(Permissions::READ_MESSAGE_HISTORY)
    .union(Permissions::ATTACH_FILES)
    .union(Permissions::ADD_REACTIONS);

pub(crate) async fn examine(rest: &Rest) -> Vec<Finding> {
    let mut findings = Vec::new();
    match look(rest, &mut findings).await {
        Ok(()) => {}
        Err(Fault::Passing(cause)) => {
            findings.push(Finding::Fault(format!(
                "{cause}. Check the network, HTTPS_PROXY and any api_url"
            )));
        }
        Err(fault) if findings.is_empty() => findings.push(Finding::Fault(fault.to_string())),
        Err(fault) => findings.push(Finding::Warning(format!("not all could be tried: {fault}"))),
    }
    findings
}

async fn look(rest: &Rest, findings: &mut Vec<Finding>) -> Result<(), Fault> {
    let me = rest.get(Route::UserMe).await?;
    let name = me["username"]
        .as_str()
        .ok_or_else(|| Fault::Passing("the answer is not Discord's".to_owned()))?;
    findings.push(Finding::Fine(format!("signed in as {name}")));

    let application = rest.get(Route::Oauth2ApplicationCurrent).await?;
    findings.push(
        match application["flags"].as_u64().unwrap_or(0) & MESSAGE_CONTENT.bits() {
            0 => Finding::Fault(NO_INTENT.to_owned()),
            _ => Finding::Fine("the Message Content intent is on".to_owned()),
        },
    );

    let invite = format!(
        "https://discord.com/oauth2/authorize?client_id={}&scope=bot+applications.commands&permissions={}",
        id::<u64>(&application["id"]).unwrap_or(0),
        NEEDED.bits()
    );
    let guilds = rest.get(Route::UserMeGuilds).await?;
    if items(&guilds).next().is_none() {
        findings.push(Finding::Warning(format!(
            "it is in no server, so nobody can write to it. Invite it: {invite}"
        )));
    }
    for guild in items(&guilds) {
        let granted =
            Permissions::from_bits_truncate(id(&guild["permissions"]).unwrap_or(u64::MAX));
        if !granted.administrator() && !granted.contains(NEEDED) {
            let (name, lacking) = (
                excerpt(guild["name"].as_str().unwrap_or_default(), 60),
                NEEDED - granted,
            );
            findings.push(Finding::Warning(format!(
                "in the server {name} it lacks {lacking}. Invite it again: {invite}"
            )));
        }
    }
    Ok(())
}
