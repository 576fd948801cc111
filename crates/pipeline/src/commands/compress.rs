//! `/compress`, which waits for the turns ahead of it.

use std::sync::Arc;

use lanegate_core::{Outcome, SendKind};

use crate::stage::Decision;
use crate::turn::{Compacted, Host, Trigger, compact};
use crate::{Notice, Request, Response, Services};

pub(super) async fn compress(
    services: &Arc<Services>,
    Request { job, message }: &Request,
) -> Decision {
    // It is not brief like other commands, so a stop must not spare it.
    job.place.set_command(false);
    if job.place.front().await.is_err() {
        return Ok(Response::deferred());
    }
    services.hooks.refresh_imports(&job.occasion.profile).await;
    let compacted = match services
        .store
        .session(message.session_key().clone())
        .await?
    {
        Some(session) => {
            compact(
                &Host::new(services, job, message, &session.id),
                Trigger::Manual,
            )
            .await?
        }
        None => Compacted::NothingToDo,
    };
    let say = |notice| {
        services
            .settings
            .notices
            .say(notice, &[("command", &"compress")])
    };
    Ok(match compacted {
        Compacted::Done => Response::new(Outcome::Command).with_reply(say(Notice::Compressed)),
        Compacted::NothingToDo => {
            Response::new(Outcome::Command).with_reply(say(Notice::NothingToCompress))
        }
        Compacted::Refused(reason) => {
            let reason = services.settings.secrets.redact(&reason);
            Response::refused().saying(
                SendKind::Notice,
                services
                    .settings
                    .notices
                    .say(Notice::TurnHalted, &[("reason", &reason)]),
            )
        }
        Compacted::Failed => {
            Response::new(Outcome::Failed).saying(SendKind::Error, say(Notice::CommandFailed))
        }
    })
}
