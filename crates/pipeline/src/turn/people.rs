//! What a tool call has to do with the people in its turn: their bans, their roles, and a hand-off.
//! Errors are written for the model.

use lanegate_core::SessionSource;
use lanegate_handoff::{Asked, Asking};
use lanegate_store::{Actor, StoreError};
use serde_json::{Value, json};

use super::Host;

/// An alert or a schedule is the owner's own doing, so roles do not bind it.
fn is_bound(host: &Host) -> bool {
    let message = &host.job.original;
    message.alert().is_none() && !message.is_scheduled()
}

pub(super) fn may_use_tool(host: &Host, sender: &SessionSource, tool: &str) -> bool {
    !is_bound(host) || host.services.access().may_use_tool(sender, tool)
}

/// The sender of the turn's message, and those of the messages that were merged into it.
pub(super) async fn senders(host: &Host) -> Result<Vec<SessionSource>, StoreError> {
    let merged = host.job.notes.lock().merged.clone();
    let mut senders = vec![host.job.original.source().clone()];
    if !merged.is_empty() {
        senders.extend(host.services.store.senders(merged).await?);
    }
    Ok(senders)
}

/// Checks that everyone in the turn may use a tool. If its sender has been banned meanwhile, this
/// never returns, and the turn is dropped.
pub(super) async fn check_senders(host: &Host, tool: &str) -> Result<(), String> {
    let access = host.services.access();
    let is_banned = access.is_banned(host.job.original.source()).await;
    if is_banned.map_err(unavailable)? && is_bound(host) {
        let _ = host.is_banned.set(());
        return std::future::pending().await;
    }
    if !access.reserves_tool(tool) {
        return Ok(());
    }
    let senders = senders(host).await.map_err(unavailable)?;
    if senders
        .iter()
        .all(|sender| may_use_tool(host, sender, tool))
    {
        return Ok(());
    }
    host.job
        .step("roles")
        .end_with("refused", format_args!("a role keeps {tool} for others"));
    Err("Someone who has written in this turn has no role that may use this tool.".to_owned())
}

pub(super) async fn hand_off(host: &Host, reason: &str) -> Result<Value, String> {
    let job = &host.job;
    let source = job.original.source();
    let Some(desk) = host.services.desk().filter(|_| is_bound(host)) else {
        return Err("This conversation cannot be handed to staff.".to_owned());
    };
    let senders = senders(host).await.map_err(unavailable)?;
    if senders
        .iter()
        .any(|sender| sender.user_id() != source.user_id())
    {
        let reason =
            "Several people have written in this turn. Have the one who needs staff send /human.";
        return Err(reason.to_owned());
    }
    // These words would otherwise come after the notice of the hand-off.
    host.send_lead_in().await.map_err(unavailable)?;

    let asking = Asking {
        source,
        reason,
        by: Actor::Agent,
    };
    match desk
        .open(&job.hook_context, asking)
        .await
        .map_err(unavailable)?
    {
        Asked::Opened | Asked::Already => Ok(json!({
            "success": true,
            "next": "Staff have the conversation, and the user has been told so. Answer only NO_REPLY.",
        })),
        Asked::TooOften => Err("This user has had too many hand-offs in the last hour.".to_owned()),
        Asked::NotHere => Err("This conversation cannot be handed to staff.".to_owned()),
    }
}

/// The store's own error can name files, so it goes only to the log.
fn unavailable(error: StoreError) -> String {
    tracing::warn!("a tool call was not made: {error}");
    "The gateway's store is unavailable at the moment, so nothing was done.".to_owned()
}
