//! `/stop`, and `/new`, which stops the earlier messages and then waits for the lane.

use lanegate_core::{Inbound, Outcome, Reply};
use lanegate_lanes::Place;
use lanegate_settings::is_top_level;
use lanegate_store::{Chat, StoreError, persistently};
use lanegate_util::excerpt;

use crate::lifecycle::rotate_session;
use crate::request::Job;
use crate::{Notice, Response, Services};

const MAX_NAMES: usize = 20;
const MAX_NAME_CHARS: usize = 64;

/// What a stop has done.
struct Stopped {
    /// The lines of the reply.
    lines: Vec<String>,
    has_peoples_words: bool,
    has_spared_alert: bool,
}

impl Stopped {
    fn reply(&self) -> Reply {
        let reply = Reply::plain(self.lines.join("\n"));
        // Names and reminders must pass the send hooks.
        if self.has_peoples_words {
            reply
        } else {
            reply.into_fixed_text()
        }
    }
}

pub(super) async fn stop(
    services: &Services,
    job: &Job,
    is_admin: bool,
) -> Result<Response, StoreError> {
    // In a group where each member has a session, alerts have the chat's own lane, which nobody
    // else could stop.
    let chat_key = services.router().chat_key(job.original.source());
    let chat_ticket = if is_admin && chat_key != *job.original.session_key() {
        Some(
            services
                .lanes
                .reserve(&chat_key, job.original.inbox_id(), true),
        )
    } else {
        None
    };
    let mut places = vec![&job.place];
    if let Some(ticket) = &chat_ticket {
        places.push(ticket);
    }
    let mut stopped = cancel_earlier(job, &places, is_admin).await?;
    // This comes second, so that it catches an answer that was committed just before the stop.
    if drop_answers(job, &places, is_admin).await? {
        let notices = &services.settings.notices;
        stopped.lines.push(notices.fill(Notice::StoppedAnswer, &[]));
    }
    if stopped.lines.is_empty() {
        stopped
            .lines
            .push(services.settings.notices.fill(Notice::NothingToStop, &[]));
        stopped.lines.extend(thread_hint(services, job, "stop"));
    }
    Ok(Response::new(Outcome::Command).with_reply(stopped.reply()))
}

pub(super) async fn new_session(
    services: &Services,
    job: &Job,
    is_admin: bool,
) -> Result<Response, StoreError> {
    let mut stopped = cancel_earlier(job, &[&job.place], is_admin).await?;
    // The alert is being looked into in this session, so the session stays.
    if stopped.has_spared_alert {
        return Ok(Response::new(Outcome::Command).with_reply(stopped.reply()));
    }
    if job.place.front().await.is_err() {
        return Ok(Response::deferred());
    }
    stopped
        .lines
        .push(services.settings.notices.fill(Notice::NewSession, &[]));
    stopped.lines.extend(thread_hint(services, job, "new"));
    Ok(rotate_session(services, job)
        .await?
        .with_reply(stopped.reply()))
}

/// In a server or a workspace, the conversation that was meant is often in a thread.
fn thread_hint(services: &Services, job: &Job, command: &str) -> Option<String> {
    let source = job.original.source();
    if source.scope_id().is_none() || !is_top_level(source) {
        return None;
    }
    let notices = &services.settings.notices;
    Some(notices.fill(Notice::ThreadsAreApart, &[("command", &command)]))
}

/// Cancels the messages ahead of each place. They are cancelled in the store first, so that a crash
/// cannot bring one back, and so that messages which are still waiting on disk are included.
async fn cancel_earlier(
    job: &Job,
    places: &[&Place],
    is_admin: bool,
) -> Result<Stopped, StoreError> {
    let id = job.original.inbox_id();
    let store = &job.services.store;
    let mut cancelled = 0;
    let mut was_running = false;
    let mut has_spared_alert = false;
    let mut ended = Vec::new();
    for place in places {
        let mut spared = place.earlier_commands();
        let unfinished = persistently(|| store.unfinished_before(place.key.clone(), id)).await?;
        let mut stopped_ids = Vec::new();
        for (earlier, message) in unfinished {
            if message.is_alert() && !is_admin {
                spared.push(earlier);
                has_spared_alert = true;
            } else if !spared.contains(&earlier) {
                stopped_ids.push(earlier);
                ended.push(message);
            }
        }
        // The store counts all that this stop has cancelled, in every lane so far.
        cancelled =
            persistently(|| store.cancel_before(place.key.clone(), id, spared.clone())).await?;
        was_running |= place.cancel_earlier(&spared);
        for stopped in stopped_ids {
            job.services.prompts.cancel(stopped);
        }
    }

    let settings = &job.services.settings;
    let notices = &settings.notices;
    let stopped_turn = was_running && cancelled > 0;
    let waiting = cancelled - usize::from(stopped_turn);
    let is_shared = settings
        .profile(&job.hook_context.profile)
        .key_rules
        .is_shared(job.original.source());
    let names = senders(&ended);
    let has_names = is_shared && cancelled > 0 && !names.is_empty();

    let mut lines = Vec::new();
    if stopped_turn {
        lines.push(notices.fill(Notice::StoppedTurn, &[]));
    }
    if waiting > 0 {
        lines.push(notices.fill(Notice::StoppedWaiting, &[("count", &waiting)]));
    }
    if has_names {
        lines.push(notices.fill(Notice::StoppedWorkOf, &[("names", &names)]));
    }
    // Whoever stops a lane may not know that a reminder has just come into it.
    let reminders: Vec<_> = ended
        .iter()
        .filter(|message| message.is_reminder())
        .collect();
    for reminder in &reminders {
        lines.push(notices.fill(Notice::ReminderDue, &[("text", &reminder.text())]));
    }
    if has_spared_alert {
        lines.push(notices.fill(Notice::AlertIsForAdmins, &[]));
    }
    Ok(Stopped {
        lines,
        has_peoples_words: has_names || !reminders.is_empty(),
        has_spared_alert,
    })
}

/// Drops the unsent parts of the answers in these lanes, and returns whether there were any.
async fn drop_answers(job: &Job, places: &[&Place], is_admin: bool) -> Result<bool, StoreError> {
    let store = &job.services.store;
    let chat = Chat::from(&job.original.route());
    let id = job.original.inbox_id();
    let mut dropped = 0;
    for place in places {
        dropped +=
            persistently(|| store.drop_answers(chat.clone(), place.key.clone(), id, is_admin))
                .await?;
    }
    Ok(dropped > 0)
}

/// Each name once, in the order of their first messages.
fn senders(messages: &[Inbound]) -> String {
    let mut names = Vec::new();
    for source in messages.iter().map(Inbound::source) {
        let name = source
            .user_name()
            .or(source.user_id())
            .map(|name| excerpt(name, MAX_NAME_CHARS));
        if let Some(name) = name
            && !names.contains(&name)
            && names.len() < MAX_NAMES
        {
            names.push(name);
        }
    }
    names.join(", ")
}
