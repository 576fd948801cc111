//! What the stages and commands share for hand-offs: the order of a person's messages, and passing
//! a message to the other side.

use std::time::Duration;

use lanegate_core::{Entry, File, MessageEvent, Outcome, Reply, Role, SendKind, SessionKey};
use lanegate_handoff::{Desk, Near, Relayed, Said};
use lanegate_media::title;
use lanegate_store::{Handoff, Origin, StoreError};
use tokio::time::timeout;

use crate::layers::media;
use crate::model_input::{context, prompt};
use crate::request::Job;
use crate::{Notice, Outgoing, Response, Services};

/// How long any message waits for its sender's earlier ones, one of which may open a hand-off.
pub(crate) const SHORT_WAIT: Duration = Duration::from_secs(5);
/// How long a message that is to be relayed waits for them. Their files may have to be fetched.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(120);
const FULL_NOTICE_INTERVAL: Duration = Duration::from_secs(30);
const SENT: &str = "👍";

/// The key of the lane for [`Job::at_desk`], if the message needs one. No session has such a key.
pub(crate) fn desk_key(services: &Services, message: &MessageEvent) -> Option<SessionKey> {
    if services.settings.handoff.is_none() || message.is_internal() || message.is_change() {
        return None;
    }
    let source = message.source();
    let chat = source.parent_chat_id().unwrap_or(source.chat_id());
    let user = source.user_id().unwrap_or_default();
    Some(SessionKey::new(format!(
        "desk {} {chat} {user}",
        source.account()
    )))
}

/// Waits until the sender's earlier messages in the chat have been relayed, or have gone on.
pub(crate) async fn wait_in_order(job: &Job, limit: Duration) {
    if let Some(place) = &job.at_desk {
        let _ = timeout(limit, place.front()).await;
    }
}

/// Whether a message that is not addressed to the bot is to be relayed.
pub(crate) async fn concerns_desk(job: &Job) -> Result<bool, StoreError> {
    let message = &job.original;
    let Some(desk) = job.services.desk() else {
        return Ok(false);
    };
    // Its text was not kept, so no hand-off was in sight when it arrived.
    if message.text().is_empty() && message.attachments().is_empty() {
        return Ok(false);
    }
    if desk.is_staff_chat(message.source()) {
        return Ok(matches!(desk.near(message).await?, Some(Near::Relay(_))));
    }
    wait_in_order(job, SHORT_WAIT).await;
    Ok(covering(job).await?.is_some())
}

/// The open hand-off that covers a person's message or reminder.
pub(crate) async fn covering(job: &Job) -> Result<Option<Handoff>, StoreError> {
    let message = &job.original;
    if job.services.settings.handoff.is_none()
        || message.alert().is_some()
        || message.is_scheduled()
    {
        return Ok(None);
    }
    job.services.store.handoff_for(message.source()).await
}

/// Whether staff have the conversation. A turn that has handed it to them itself may still end.
pub(crate) async fn has_taken_over(job: &Job) -> Result<bool, StoreError> {
    let Some(handoff) = covering(job).await? else {
        return Ok(false);
    };
    let has_begun = job.journal.lock().begun.is_some();
    Ok(!has_begun || handoff.opened_in != Some(job.original.inbox_id()))
}

/// A person's message as the transcript keeps it.
pub(crate) fn entry_of(job: &Job, message: &MessageEvent) -> Entry {
    let settings = &job.services.settings;
    let text = prompt(message, settings.profile(&job.hook_context.profile));
    Entry::new(Role::User, text).with_context(Some(context(message, &settings.timezone)))
}

/// Passes a person's message to staff. Returns `None` if the hand-off has been closed meanwhile.
pub(crate) async fn relay(
    desk: &Desk<'_>,
    job: &Job,
    message: &MessageEvent,
    handoff: &Handoff,
    entry: Option<Entry>,
) -> Result<Option<Response>, StoreError> {
    let notices = &job.services.settings.notices;
    let (mut said, lost) = fetch(job, message, message.text()).await;
    for name in lost {
        said.text += &format!(
            "\n{}",
            notices.fill(Notice::HandoffFileLost, &[("name", &name)])
        );
    }

    let mut step = job.step("handoff");
    match desk
        .relay(&job.hook_context, handoff, message.source(), said, entry)
        .await?
    {
        Relayed::Closed => {
            step.end_with(
                "not relayed",
                format_args!("#{} has just been closed", handoff.id),
            );
            Ok(None)
        }
        Relayed::TooMany => {
            step.end_with(
                "refused",
                "too many of the sender's messages have yet to reach staff",
            );
            Ok(Some(Response::refused().sending(Outgoing {
                once: Some((
                    format!("queue_full {}", message.session_key()),
                    FULL_NOTICE_INTERVAL,
                )),
                ..Outgoing::new(SendKind::Notice, notices.say(Notice::QueueFull, &[]))
            })))
        }
        Relayed::Done | Relayed::Dropped => {
            step.end_with("relayed to staff", format_args!("#{}", handoff.id));
            Ok(Some(Response::new(Outcome::Paused)))
        }
    }
}

/// Passes `text` and the files of a message in the staff's chat to the person.
pub(crate) async fn answer(
    desk: &Desk<'_>,
    job: &Job,
    message: &MessageEvent,
    handoff: &Handoff,
    text: &str,
) -> Result<Response, StoreError> {
    let notices = &job.services.settings.notices;
    let mut step = job.step("handoff");
    let (said, lost) = fetch(job, message, text).await;
    let is_empty = said.text.trim().is_empty() && said.files.is_empty();
    let relayed = if is_empty {
        None
    } else {
        Some(desk.answer(&job.hook_context, handoff, said).await?)
    };

    let id = &handoff.id;
    let (notice, reason) = match relayed {
        None => (Notice::StaffNoText, "it is empty"),
        Some(Relayed::Closed) => (Notice::StaffClosed, "the hand-off is closed"),
        Some(Relayed::Dropped | Relayed::TooMany) => {
            (Notice::StaffUndelivered, "a send hook has dropped it")
        }
        Some(Relayed::Done) => {
            step.end_with("sent to the person", format_args!("#{id}"));
            let mut lines = Vec::new();
            for name in &lost {
                lines.push(notices.fill(Notice::HandoffFileLost, &[("name", name)]));
            }
            let receipt = Reply::plain(lines.join("\n")).with_reaction(SENT);
            return Ok(Response::handled().saying(SendKind::Notice, receipt));
        }
    };
    step.end_with("not sent", reason);
    let words = notices.say(notice, &[("id", id), ("reason", &reason)]);
    Ok(Response::refused().saying(SendKind::Error, words))
}

/// A message with its own files, and the names of those that could not be fetched.
async fn fetch(job: &Job, message: &MessageEvent, text: &str) -> (Said, Vec<String>) {
    let mut files = Vec::new();
    let mut lost = Vec::new();
    let mut text = text.to_owned();
    if !message.attachments().is_empty() {
        let received = media::receive(job, message.clone().without_quote(), None).await;
        for attachment in received.message.attachments() {
            match (attachment.path(), attachment.description()) {
                (Some(path), _) => files.push(File::at(path).renamed(title(attachment))),
                // A location, a contact or a poll has words instead of a file.
                (None, Some(words)) => text += &format!("\n[{}: {words}]", attachment.kind()),
                (None, None) => lost.push(title(attachment).to_owned()),
            }
        }
    }
    let said = Said {
        origin: Origin::Message(message.inbox_id()),
        text: text.trim().to_owned(),
        files,
    };
    (said, lost)
}
