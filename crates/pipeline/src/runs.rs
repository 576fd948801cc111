//! What sets a run of a schedule or a reminder apart from other messages.
//!
//! A reminder is its owner's message, which comes late. A schedule belongs to nobody. Its turn reads
//! the chat's session and leaves that as it is, and its answer reaches every conversation in the
//! chat as an announcement.

use lanegate_core::{Inbound, MessageEvent, Outcome, Reply, Run, RunKind, SendKind};
use lanegate_schedules::local_time;
use lanegate_store::{Arrival, StoredSchedule};
use lanegate_util::Millis;

use crate::request::Job;
use crate::{Notice, Response, Services};

/// The message for one run. A second message for the same `due_at` is a duplicate.
pub fn arrival_of_run(
    services: &Services,
    stored: &StoredSchedule,
    due_at: Option<Millis>,
    missed: u32,
) -> Arrival {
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
    let message = Inbound::new(schedule.source().clone(), message_id, &schedule.text);
    crate::arrival(services, message.with_run(run), true)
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
    format!(
        "[The reminder {} is due now, which {} set earlier. Give the reminder, or do what it says. \
         Do not set it again.]",
        run.id,
        owner.unwrap_or("the user")
    )
}

/// Changes what the response to a run sends.
pub(crate) fn finish(job: &Job, mut response: Response) -> Response {
    let message = &job.original;
    if message.is_scheduled() {
        // Nobody in the chat has asked for anything. The home chat hears of a failure instead.
        response.sends.retain(|send| send.kind == SendKind::Reply);
        for send in &mut response.sends {
            send.is_announcement = true;
        }
    } else if matches!(response.outcome, Outcome::Failed | Outcome::Paused) {
        // A reminder must arrive even if the agent cannot give it.
        let notices = &job.services.settings.notices;
        let due = notices.say(Notice::ReminderDue, &[("text", &message.text())]);
        response = response.saying(SendKind::Notice, due);
    }
    response
}
