//! Relays messages between staff and the people who have been handed to them.

use lanegate_core::{Entry, MessageEvent, Outcome, Role, SendKind};
use lanegate_handoff::{Desk, Near};
use lanegate_store::{RETENTION, StoreError};

use crate::commands::may_use_command;
use crate::handoff::{LONG_WAIT, SHORT_WAIT, answer, covering, entry_of, relay, wait_in_order};
use crate::invocation::{HANDOFF_COMMANDS, Invocation};
use crate::request::{Authorized, Job};
use crate::stage::{Decision, Next, Stage};
use crate::{Admitted, Notice, Outgoing, Request, Response};

/// Takes the messages of a hand-off that is open when they arrive.
pub(crate) struct Relay;

/// Takes those whose hand-off is opened while they wait for the lane, or by their own turn.
pub(crate) struct LateRelay;

impl Stage for Relay {
    type In = Authorized;
    type Out = Authorized;

    async fn run(&self, authorized: Authorized, next: impl Next<Authorized>) -> Decision {
        let job = authorized.request.job.clone();
        let services = &job.services;
        let (Some(desk), Some(place)) = (services.desk(), &job.at_desk) else {
            return next.run(authorized).await;
        };
        let message = &authorized.request.message;
        let text = message.inbound().own_text();
        let command = Invocation::parse(services, &job.hook_context.profile, &text)
            .filter(|_| message.is_addressed());

        match command {
            // It keeps its place until it has ended.
            Some(command) if HANDOFF_COMMANDS.contains(&command.name.as_str()) => {
                wait_in_order(&job, LONG_WAIT).await;
            }
            None if !authorized.request.is_urgent() => {
                if let Some(response) = Box::pin(take(&desk, &authorized.request)).await? {
                    return Ok(response);
                }
                place.leave();
            }
            _ => place.leave(),
        }
        next.run(authorized).await
    }
}

/// Returns `None` if the message is to go on like any other.
async fn take(
    desk: &Desk<'_>,
    Request { job, message }: &Request,
) -> Result<Option<Response>, StoreError> {
    let services = &job.services;
    if services.store.is_relayed(message.inbox_id()).await? {
        job.step("handoff").end_with("relayed", "before a restart");
        return Ok(Some(Response::handled()));
    }
    let response = if desk.is_staff_chat(message.source()) {
        from_staff(desk, job, message).await?
    } else {
        wait_in_order(job, SHORT_WAIT).await;
        from_person(desk, job, message).await?
    };

    // Such a message has come this far only for a hand-off, which has been closed since.
    let listen_only = &services
        .settings
        .policy(message.source().account())
        .listen_only;
    let is_chatter =
        !message.is_addressed() && !services.moves.lists_chat(listen_only, message.source());
    Ok(response.or(is_chatter.then(|| Response::new(Outcome::NotMentioned))))
}

async fn from_person(
    desk: &Desk<'_>,
    job: &Job,
    message: &MessageEvent,
) -> Result<Option<Response>, StoreError> {
    let Some(handoff) = covering(job).await? else {
        return Ok(None);
    };
    wait_in_order(job, LONG_WAIT).await;
    relay(desk, job, message, &handoff, Some(entry_of(job, message))).await
}

async fn from_staff(
    desk: &Desk<'_>,
    job: &Job,
    message: &MessageEvent,
) -> Result<Option<Response>, StoreError> {
    let services = &job.services;
    let notices = &services.settings.notices;
    let mut aside = Response::new(Outcome::NotMentioned);
    match desk.near(message).await? {
        None => return Ok(None),
        // It is a mistyped command, or another bot's.
        Some(Near::Relay(handoff)) if Invocation::of_any_name(message.text()).is_some() => {
            let hint = notices.say(Notice::StaffAside, &[("id", &handoff.id)]);
            aside = aside.saying(SendKind::Notice, hint);
        }
        Some(Near::Relay(handoff)) if !message.source().is_bot() => {
            if !may_use_command(services, message.source(), "reply").await? {
                job.step("handoff")
                    .end_with("denied", "the sender may not use /reply");
                let notice = notices.say(Notice::CommandNeedsRole, &[("command", &"reply")]);
                return Ok(Some(
                    Response::new(Outcome::Unauthorized).saying(SendKind::Notice, notice),
                ));
            }
            wait_in_order(job, LONG_WAIT).await;
            return answer(desk, job, message, &handoff, message.text())
                .await
                .map(Some);
        }
        // Whoever replies to the card may think that the person will read it.
        Some(Near::Note(handoff)) => {
            let hint = notices.say(Notice::StaffAside, &[("id", &handoff.id)]);
            aside = aside.sending(Outgoing {
                once: Some((format!("aside {}", handoff.id), RETENTION)),
                ..Outgoing::new(SendKind::Notice, hint)
            });
        }
        Some(_) => {}
    }
    job.step("handoff").end("an aside among staff");
    Ok(Some(aside))
}

impl Stage for LateRelay {
    type In = Admitted;
    type Out = Admitted;

    async fn run(&self, admitted: Admitted, next: impl Next<Admitted>) -> Decision {
        let job = admitted.request.job.clone();
        let Some(desk) = job.services.desk().filter(|_| !job.original.is_internal()) else {
            return next.run(admitted).await;
        };
        let message = admitted.message().clone();
        if !job.is_resumed
            && let Some(response) = Box::pin(from_person(&desk, &job, &message)).await?
        {
            return Ok(response);
        }

        let response = next.run(admitted).await?;
        // The card lacks this message, because it is not in the transcript yet.
        if !matches!(response.outcome, Outcome::Pending | Outcome::Merged)
            && let Some(handoff) = covering(&job).await?
        {
            let entry = response
                .entries
                .is_empty()
                .then(|| entry_of(&job, &message));
            let message = match said_in_turn(&job, &response).await? {
                Some(text) => message.with_text(text),
                None => message,
            };
            Box::pin(relay(&desk, &job, &message, &handoff, entry)).await?;
        }
        Ok(response)
    }
}

/// All that the sender has said in a turn, if that is more than its message: what was merged into it,
/// and their answers to its questions.
async fn said_in_turn(job: &Job, response: &Response) -> Result<Option<String>, StoreError> {
    // What comes before the prompt is the gateway's own.
    let entries = response.entries.iter();
    let from_prompt = entries.skip_while(|entry| entry.context().is_none());
    let said: Vec<_> = from_prompt
        .filter(|entry| entry.role() == Role::User)
        .map(Entry::content)
        .collect();
    let merged = job.notes.lock().merged.clone();
    if said.is_empty() || (said.len() == 1 && merged.is_empty()) {
        return Ok(None);
    }
    let sender = job.original.source().user_id();
    let others = job.services.store.senders(merged).await?;
    let is_alone = others.iter().all(|other| other.user_id() == sender);
    Ok(is_alone.then(|| said.join("\n")))
}
