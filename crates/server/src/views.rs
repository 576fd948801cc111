//! The JSON forms that the command line and the listener share.

use lanegate_budgets::Measure;
use lanegate_core::{RunKind, SendKind};
use lanegate_schedules::Schedule;
use lanegate_store::{
    AuditEntry, Ban, DeliveryState, Explanation, Handoff, NodeListing, OutboxRow, PairedUser,
    PausedBy, StoredSchedule, Tally,
};
use lanegate_util::Millis;
use serde_json::{Value, json};

/// A message, with its stages and sends.
pub fn message(message: &Explanation) -> Value {
    json!({
        "inbox_id": message.inbox_id,
        "message_id": message.message_id,
        "outcome": message.outcome,
        "delivery": delivery(message),
        "ended_by": message.ended_by,
        "platform": message.route.account().platform(),
        "account": message.route.account().name(),
        "chat_id": message.route.chat_id(),
        "thread_id": message.route.thread_id(),
        "user_id": message.user_id,
        "session_key": message.session_key,
        "excerpt": message.excerpt,
        "accepted_at": json_time(message.accepted_at),
        "finished_at": json_time(message.finished_at),
        "stages": message.steps,
        "sends": message.sends.iter().map(send).collect::<Value>(),
    })
}

/// The worst that has happened to what a message has caused to be sent to a chat, if there is any.
pub(crate) fn delivery(message: &Explanation) -> Option<&'static str> {
    const WORST_FIRST: [&str; 6] = ["failed", "dropped", "retrying", "held", "sending", "sent"];
    let to_chats = message
        .sends
        .iter()
        .filter(|send| send.kind != SendKind::Webhook);
    let states: Vec<_> = to_chats.filter_map(progress).collect();
    WORST_FIRST.into_iter().find(|state| states.contains(state))
}

fn progress(send: &OutboxRow) -> Option<&'static str> {
    let has_error = send.error.is_some();
    match send.state {
        DeliveryState::Failed => Some("failed"),
        // Without an error, it was a draft or a prompt that was no longer needed.
        DeliveryState::Dropped => has_error.then_some("dropped"),
        DeliveryState::Pending if has_error => Some("retrying"),
        DeliveryState::Pending => Some("sending"),
        DeliveryState::Held => Some("held"),
        DeliveryState::Sent => Some("sent"),
    }
}

/// A row of the outbox.
pub fn send(send: &OutboxRow) -> Value {
    json!({
        "id": send.id,
        "state": send.state,
        "kind": send.kind,
        "route": send.route,
        "inbox_id": send.inbox_id,
        "attempts": send.attempts,
        "queued_at": json_time(send.first_queued_at),
        "not_before": json_time(Some(send.not_before).filter(|time| *time > Millis::now())),
        "settled_at": json_time(send.settled_at),
        "message_id": send.receipt,
        "progress": send.progress,
        "error": send.error,
        "text": Some(&send.text).filter(|text| !text.is_empty()),
    })
}

/// A paired user, or with `request_id`, one who waits for approval.
pub fn paired_user(user: &PairedUser, request_id: Option<&str>) -> Value {
    json!({
        "platform": user.account.platform(),
        "account": user.account.name(),
        "user_id": user.user_id,
        "user_name": user.user_name,
        "since": json_time(user.at),
        "request_id": request_id,
    })
}

/// A time in RFC 3339, or null.
pub fn json_time(at: impl Into<Option<Millis>>) -> Value {
    let Some(at) = at.into() else {
        return Value::Null;
    };
    let time = humantime::format_rfc3339_millis(at.min(Millis::FOREVER).into());
    Value::String(time.to_string())
}

/// A node of the cluster.
pub fn node(node: &NodeListing) -> Value {
    json!({
        "id": node.id,
        "process": node.name,
        "state": node.state,
        "joined_at": json_time(node.joined_at),
        "lease_left_ms": node.lease_left_ms,
        "lanes": node.lanes,
        "unfinished": node.messages,
        "accounts": node.accounts.iter().map(ToString::to_string).collect::<Value>(),
    })
}

/// An open hand-off.
pub fn handoff(handoff: &Handoff) -> Value {
    json!({
        "id": handoff.id,
        "source": handoff.source,
        "session_key": handoff.key,
        "reason": handoff.reason,
        "opened_at": json_time(handoff.opened_at),
        "waits_since": handoff.waits_from.map(json_time),
    })
}

/// An entry of the audit log.
pub fn audit_entry(entry: &AuditEntry) -> Value {
    let subject = entry.subject.as_ref();
    json!({
        "at": json_time(entry.at),
        "action": entry.action,
        "by": entry.actor,
        "platform": subject.map(|person| &person.platform),
        "user_id": subject.map(|person| &person.user_id),
        "detail": entry.detail,
    })
}

/// A ban that is in force.
pub fn ban(ban: &Ban) -> Value {
    json!({
        "platform": ban.person.platform,
        "user_id": ban.person.user_id,
        "at": json_time(ban.at),
        "until": json_time(ban.end()),
        "reason": ban.reason,
    })
}

/// What has been used of a budget.
pub fn tally(Tally { counter, used, .. }: &Tally) -> Value {
    let measure = Measure::of_budget(&counter.budget);
    json!({
        "subject": counter.subject,
        "budget": counter.budget,
        "used": amount(measure, *used),
        "limit": amount(measure, counter.most),
        "resets_at": json_time(counter.ends_at),
    })
}

/// An amount in the unit in which the config gives it.
pub(crate) fn amount(measure: Measure, stored: i64) -> Value {
    measure.show(stored).parse().unwrap_or_default()
}

/// A schedule or a reminder.
pub fn schedule(stored: &StoredSchedule) -> Value {
    let schedule = &stored.schedule;
    let last_run = stored
        .last_run
        .map(|(id, at)| json!({ "inbox_id": id, "at": to_the_second(at), "outcome": stored.last_outcome }));
    json!({
        "name": stored.id,
        "kind": schedule.kind,
        "when": schedule.rule.to_string(),
        "timezone": schedule.timezone,
        "route": schedule.source().route(),
        "user_id": reminder_owner(schedule),
        "text": schedule.text,
        "state": schedule_state(stored),
        "next_run": stored.next_at.map(to_the_second),
        "last_run": last_run,
        "runs": stored.runs,
        "missed": stored.missed,
        "failures": stored.failures,
    })
}

/// The person whose reminder it is.
pub fn reminder_owner(schedule: &Schedule) -> Option<&str> {
    let is_reminder = schedule.kind == RunKind::Reminder;
    schedule.source().user_id().filter(|_| is_reminder)
}

/// A schedule's state, in one word.
pub fn schedule_state(stored: &StoredSchedule) -> &'static str {
    match stored.paused_by {
        Some(PausedBy::Operator) => "paused",
        Some(PausedBy::Failures) => "failing",
        None if stored.is_running => "running",
        None if stored.next_at.is_some() => "waiting",
        None => "new",
    }
}

/// A time in RFC 3339, without a fraction of a second.
pub fn to_the_second(at: Millis) -> String {
    humantime::format_rfc3339_seconds(at.min(Millis::FOREVER).into()).to_string()
}
