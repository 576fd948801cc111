//! `/human`, `/reply` and `/handback`.

use lanegate_core::{CommandCall, Outcome, SendKind};
use lanegate_handoff::{Asked, Asking, Desk, split_id};
use lanegate_store::{Actor, StoreError};

use crate::handoff::{answer, covering, entry_of, relay};
use crate::request::Job;
use crate::{Notice, Response};

pub(super) async fn run(
    desk: &Desk<'_>,
    job: &Job,
    call: &CommandCall,
) -> Result<Response, StoreError> {
    match call.name() {
        "human" => human(desk, job, call).await,
        _ if desk.is_staff_chat(call.source()) => by_staff(desk, job, call).await,
        "reply" => Ok(refusal(job, call, Notice::StaffOnly, "")),
        _ => leave(desk, job, call).await,
    }
}

async fn human(desk: &Desk<'_>, job: &Job, call: &CommandCall) -> Result<Response, StoreError> {
    let asking = Asking {
        source: call.source(),
        reason: call.args(),
        by: Actor::sender_of(call.source()),
    };
    let notice = match desk.open(&job.hook_context, asking).await? {
        Asked::Opened => {
            // The command may be the caption of a file, which staff must get too.
            if !call.message().attachments().is_empty() {
                relay_rest(desk, job, call).await?;
            }
            return Ok(Response::new(Outcome::Command));
        }
        Asked::Already => {
            if !call.args().is_empty() || !call.message().attachments().is_empty() {
                relay_rest(desk, job, call).await?;
            }
            Notice::HandoffAlready
        }
        Asked::TooOften => Notice::HandoffTooOften,
        Asked::NotHere => Notice::HandoffNotHere,
    };
    Ok(refusal(job, call, notice, ""))
}

/// Relays what has come with a command.
async fn relay_rest(desk: &Desk<'_>, job: &Job, call: &CommandCall) -> Result<(), StoreError> {
    if let Some(handoff) = covering(job).await? {
        let message = call.message().clone().with_text(call.args().to_owned());
        relay(desk, job, &message, &handoff, Some(entry_of(job, &message))).await?;
    }
    Ok(())
}

/// `/handback`, from the person themselves.
async fn leave(desk: &Desk<'_>, job: &Job, call: &CommandCall) -> Result<Response, StoreError> {
    if let Some(handoff) = covering(job).await?
        && desk
            .close(&job.hook_context, &handoff, Actor::sender_of(call.source()))
            .await?
    {
        return Ok(Response::new(Outcome::Command));
    }
    Ok(refusal(job, call, Notice::HandoffNone, ""))
}

async fn by_staff(desk: &Desk<'_>, job: &Job, call: &CommandCall) -> Result<Response, StoreError> {
    // A role cannot keep /handback for staff, because the person needs it too.
    if !super::may_use_command(&job.services, call.source(), "reply").await? {
        return Ok(refusal(job, call, Notice::CommandNeedsRole, ""));
    }
    let (id, text) = split_id(call.args());
    let Some(handoff) = desk.meant(call.message(), id).await? else {
        return Ok(refusal(job, call, Notice::StaffWhich, ""));
    };
    if call.name() == "reply" {
        return answer(desk, job, call.message(), &handoff, text).await;
    }
    if desk
        .close(&job.hook_context, &handoff, Actor::sender_of(call.source()))
        .await?
    {
        return Ok(Response::new(Outcome::Command));
    }
    Ok(refusal(job, call, Notice::StaffReturned, &handoff.id))
}

fn refusal(job: &Job, call: &CommandCall, notice: Notice, id: &str) -> Response {
    job.step("handoff")
        .end_with("refused", <&str>::from(notice));
    let notices = &job.services.settings.notices;
    let words = notices.say(notice, &[("command", &call.name()), ("id", &id)]);
    Response::refused().saying(SendKind::Notice, words)
}
