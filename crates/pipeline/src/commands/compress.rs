//! `/compress`, which waits for the turns ahead of it.

use std::sync::Arc;

use lanegate_core::{Outcome, SendKind};

use crate::stage::Decision;
use crate::turn::{Compacted, Host, Trigger, compact};
use crate::{Notice, Request, Response, Services, budgets};

pub(super) async fn compress(
    services: &Arc<Services>,
    Request { job, message }: &Request,
) -> Decision {
    // Unlike other commands it can take long, so a stop must be able to cancel it.
    job.place.set_command(false);
    if job.place.front().await.is_err() {
        return Ok(Response::deferred());
    }
    if let Some(counter) = budgets::count_message(job).await? {
        let mut refusal = budgets::refusal(job, &counter);
        // A command always gets an answer.
        for send in &mut refusal.sends {
            send.once = None;
        }
        return Ok(refusal);
    }
    services
        .hooks
        .refresh_imports(&job.hook_context.profile)
        .await;
    let session_key = message.session_key().clone();
    let compacted = match services.store.session(session_key).await? {
        Some(session) => {
            let host = Host::new(services, job, message, &session.id);
            compact(&host, Trigger::Manual).await?
        }
        None => Compacted::NothingToDo,
    };
    let notices = &services.settings.notices;
    let say = |notice| notices.say(notice, &[("command", &"compress")]);
    Ok(match compacted {
        Compacted::Done => Response::new(Outcome::Command).with_reply(say(Notice::Compressed)),
        Compacted::NothingToDo => {
            Response::new(Outcome::Command).with_reply(say(Notice::NothingToCompress))
        }
        Compacted::Refused(reason) => {
            let reason = services.settings.secrets.redact(&reason);
            Response::refused().saying(
                SendKind::Notice,
                notices.say(Notice::TurnHalted, &[("reason", &reason)]),
            )
        }
        Compacted::Failed => {
            Response::new(Outcome::Failed).saying(SendKind::Error, say(Notice::CommandFailed))
        }
    })
}
