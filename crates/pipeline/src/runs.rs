//! What sets a run of a schedule or a reminder apart from other messages.
//!
//! A reminder is its owner's message, which comes late. A schedule belongs to nobody. Its turn reads
//! the chat's session and leaves that as it is, and its answer reaches every conversation in the
//! chat as an announcement.

use std::time::Duration;

use humantime::format_duration;
use lanegate_core::{
    ChatType, Inbound, MessageEvent, Outcome, Reply, Run, RunKind, SendKind, SessionSource,
};
use lanegate_schedules::local_time;
use lanegate_store::{Arrival, StoreError, StoredSchedule};
use lanegate_util::Millis;

use crate::request::Job;
use crate::{Notice, Response, Services};

/// A reminder that waited longer for its model might come too late to be of use.
pub(crate) const REMINDER_PATIENCE: Duration = Duration::from_secs(60);

/// The message for one run. A second message for the same `due_at` is a duplicate.
pub async fn arrival_of_run(
    services: &Services,
    stored: &StoredSchedule,
    due_at: Option<Millis>,
    missed: u32,
) -> Result<Arrival, StoreError> {
    let schedule = &stored.schedule;
    let noun = schedule.kind.noun();
    let message_id = match due_at {
        Some(due_at) => format!("{noun}:{}:{}", stored.id, due_at.0),
        None => format!("{noun}:{}:requested-{}", stored.id, Millis::now().0),
    };
    let run = Run {
        kind: schedule.kind,
        id: stored.id.clone(),
        due_at,
        missed,
    };
    let mut source = schedule.source().clone();
    if schedule.kind != RunKind::Reminder {
        source = as_last_seen(services, source).await?;
    }
    let message = Inbound::new(source, message_id, &schedule.text);
    Ok(crate::arrival(services, message.with_run(run), true))
}

/// Adds what the config cannot say about a chat, so that a run gets the profile and the lane of the
/// messages there.
async fn as_last_seen(
    services: &Services,
    mut chat: SessionSource,
) -> Result<SessionSource, StoreError> {
    let route = chat.route();
    let Some(seen) = services.store.latest_source((&route).into()).await? else {
        // On Telegram, a DM's id is its user's.
        if chat.chat_type() == ChatType::Dm {
            chat = chat.with_user(route.chat_id());
        }
        return Ok(chat);
    };
    if seen.chat_type() == ChatType::Dm {
        chat = SessionSource::new(route.account().clone(), ChatType::Dm, route.chat_id());
        if let Some(thread) = route.thread_id() {
            chat = chat.with_thread(thread);
        }
        if let Some(user) = seen.user_id() {
            chat = chat.with_user(user);
        }
    }
    if let Some(scope) = seen.scope_id() {
        chat = chat.with_scope(scope);
    }
    Ok(chat)
}

/// Whether the message is a run of something that has been removed since it began.
pub(crate) async fn is_removed(job: &Job) -> Result<bool, StoreError> {
    let Some(run) = job.original.run() else {
        return Ok(false);
    };
    Ok(job.services.store.schedule(run.id.clone()).await?.is_none())
}

/// Records a run in `why`. Returns its response if it needs no turn.
pub(crate) fn begin(job: &Job, run: &Run) -> Option<Response> {
    let services = &job.services;
    let mut detail = match run.due_at {
        Some(at) => format!(
            "{}, {}",
            run.id,
            local_time(at, &services.settings.timezone)
        ),
        None => format!("{}, at the operator's request", run.id),
    };
    if run.missed > 0 {
        detail += &format!("; runs missed: {}", run.missed);
    }
    let mut step = job.step(run.kind.noun());
    if run.kind == RunKind::Reminder && !services.router().serves_chat(job.original.source()) {
        step.end_with(
            "denied",
            "only_chats or ignore_chats now leaves this chat out",
        );
        return Some(Response::new(Outcome::Unauthorized));
    }
    step.end_with("due", detail);
    if run.kind != RunKind::Text {
        return None;
    }
    job.notes.lock().authorized = true;
    Some(Response::new(Outcome::Replied).with_reply(Reply::markdown(job.original.text())))
}

/// The line that tells the agent why it gets a prompt that nobody has just written.
pub(crate) fn heading(message: &MessageEvent, run: &Run, owner: Option<&str>) -> String {
    if message.is_scheduled() {
        return format!(
            "[This is the scheduled task {}. Nobody has just written. Your answer is sent to the \
             chat. If there is nothing to report, answer only NO_REPLY.]",
            run.id
        );
    }
    let sent_at = Millis::from(message.sent_at());
    let minutes_late = run.due_at.map_or(0, |at| sent_at.since(at).as_secs() / 60);
    let when = match minutes_late {
        0 => "is due now".to_owned(),
        minutes => format!(
            "was due {} ago",
            format_duration(Duration::from_mins(minutes))
        ),
    };
    format!(
        "[The reminder {}, which {} set earlier, {when}. Give the reminder, or do what it says. Do \
         not set it again.]",
        run.id,
        owner.unwrap_or("the user")
    )
}

/// Changes what the response to a run sends.
pub(crate) fn finish(job: &Job, mut response: Response) -> Response {
    let message = &job.original;
    let outcome = response.outcome;
    if message.is_scheduled() {
        // Nobody in the chat has asked for anything. The home chat hears of a failure instead.
        if outcome != Outcome::Replied {
            response.sends.clear();
        }
        for send in &mut response.sends {
            send.is_announcement = send.kind == SendKind::Reply;
        }
        return response;
    }
    if outcome == Outcome::Failed {
        // An error's advice is for someone who has just written.
        response.sends.retain(|send| send.kind != SendKind::Error);
    }
    let is_unserved = matches!(
        outcome,
        Outcome::Failed | Outcome::Paused | Outcome::Refused | Outcome::Interrupted
    );
    if is_unserved {
        // A reminder must arrive even if the agent cannot give it.
        let notices = &job.services.settings.notices;
        let due = notices.say(Notice::ReminderDue, &[("text", &message.text())]);
        response = response.saying(SendKind::Notice, due);
    }
    response
}
