//! Makes the response for a turn that has ended, with or without an answer.

use std::time::Duration;

use lanegate_core::{
    AgentError, AgentErrorKind, Answer, Ending, Entry, Outcome, Reply, Role, SendKind,
};
use lanegate_hooks::{Cause, Moment, OpenStep, Point};
use lanegate_store::StoreError;

use super::{Host, NoAnswer, outage};
use crate::request::Job;
use crate::silence::is_silence;
use crate::{Notice, Notices, Response, Settings, budgets};

const FAILURE_NOTE: &str = "[This turn failed, so the message above got no answer.]";

pub(crate) fn answered(
    answer: &Answer,
    job: &Job,
    agent: &str,
    notices: &Notices,
    step: &mut OpenStep,
) -> Response {
    let reply = answer.reply();
    let usage = answer.usage();
    let ending = answer.ending();
    let is_silent = reply.is_blank() || is_silence(reply.text());
    let agent = answer.model().unwrap_or(agent);
    let cost = format!(
        "{agent}, {} + {} tokens",
        usage.input_tokens(),
        usage.output_tokens()
    );
    let notice = ending_notice(ending).map(|notice| notices.say(notice, &[]));
    match &notice {
        // A message that a filter stops would stop every later turn too, so it stays out of the
        // history.
        Some(notice) if is_silent => {
            step.end_with("failed", format_args!("{ending}; {cost}"));
            return Response::new(Outcome::Failed).saying(SendKind::Error, notice.clone());
        }
        Some(_) => step.end_with("answered", format_args!("{ending}; {cost}")),
        None => step.end_with(if is_silent { "silent" } else { "answered" }, cost),
    }

    // The note of its tool calls is only for a turn that has no answer.
    let log = std::mem::take(&mut job.notes.lock().turn_log);
    let mut response = Response {
        entries: log.entries,
        turn: Some(usage),
        has_files_unread: answer.has_files_unread(),
        ..Response::new(Outcome::Withheld)
    };
    if !reply.text().trim().is_empty() {
        response
            .entries
            .push(Entry::new(Role::Assistant, reply.text()));
    }
    if is_silent {
        return response;
    }
    response.outcome = Outcome::Replied;
    let response = response.with_reply(reply.clone());
    match notice {
        Some(notice) => response.saying(SendKind::Notice, notice),
        None => response,
    }
}

/// The response for a turn that has no answer. It is `None` if the turn is to wait and go on.
pub(crate) async fn unanswered(
    host: &Host,
    cause: NoAnswer,
    step: &mut OpenStep,
) -> Result<Option<Response>, StoreError> {
    let settings = &host.services.settings;
    let notices = &settings.notices;
    let ended =
        |outcome, notice| Response::new(outcome).saying(SendKind::Error, notices.say(notice, &[]));
    let response = match cause {
        NoAnswer::Asked => {
            step.end("asked");
            return Ok(None);
        }
        NoAnswer::Agent(_) if host.job.notes.lock().is_cut_by_restore => {
            step.end_with(
                "interrupted",
                "it is from a restored backup, so its tools may have run already",
            );
            send_last_words(host).await;
            ended(Outcome::Interrupted, Notice::CutByRestart)
        }
        NoAnswer::Agent(error)
            if error.kind() == AgentErrorKind::OverBudget
                && let Some(counter) = host.ledger.used_up() =>
        {
            step.end_with("refused", error);
            send_last_words(host).await;
            budgets::refusal(&host.job, &counter)
        }
        NoAnswer::Banned => {
            step.end_with("denied", "the sender has been banned");
            Response::new(Outcome::Unauthorized)
        }
        NoAnswer::Agent(error) => {
            if let Some(delay) = outage::park(host, &error).await? {
                let next = rounded_up(delay);
                step.end_with("no model", format_args!("trying again in {next}: {error}"));
                return Ok(None);
            }
            failed(host, &error, step).await
        }
        NoAnswer::TooSlow => {
            let limit = humantime::format_duration(host.profile().turn_timeout);
            let cause = format!("timed out after {limit} (agent.timeout)");
            failed(
                host,
                &AgentError::new(AgentErrorKind::TimedOut, cause),
                step,
            )
            .await
        }
        NoAnswer::Halted(reason) => stopped_by_hook(settings, Notice::TurnHalted, &reason, step),
        NoAnswer::Guard => {
            step.end_with("refused", "a fail-closed hook failed");
            ended(Outcome::Refused, Notice::GuardFailed)
        }
    };
    Ok(Some(response))
}

async fn send_last_words(host: &Host) {
    if host.has_lead_in()
        && let Err(error) = host.send_lead_in().await
    {
        tracing::warn!("the words before a failure were not sent: {error}");
    }
}

async fn failed(host: &Host, error: &AgentError, step: &mut OpenStep) -> Response {
    let settings = &host.services.settings;
    send_last_words(host).await;
    tracing::warn!("the turn failed: {error}");
    step.end_with("failed", error);
    host.consult_in_background(Point::TurnFailed, || {
        let text = settings.masked(&error.to_string());
        Moment::at(Point::TurnFailed, Cause::Unknown, &text)
    });
    let notice = explain_error(error, &settings.notices);
    let mut response = Response::new(Outcome::Failed).saying(SendKind::Error, notice);
    // The question stays, so that "try again" works. But one that is itself the cause would make
    // every later turn fail too.
    let may_be_its_fault = matches!(
        error.kind(),
        AgentErrorKind::Rejected | AgentErrorKind::ContextFull | AgentErrorKind::Filtered
    );
    if !may_be_its_fault {
        super::remember(&host.job, true);
        response.entries = host.job.notes.lock().turn_log.entries.clone();
        response
            .entries
            .push(Entry::new(Role::Assistant, FAILURE_NOTE));
    }
    response
}

pub(crate) fn stopped_by_hook(
    settings: &Settings,
    notice: Notice,
    reason: &str,
    step: &mut OpenStep,
) -> Response {
    step.end_with("refused", "by an imported hook");
    let reason = settings.secrets.redact(reason);
    let notice = settings.notices.say(notice, &[("reason", &reason)]);
    Response::refused().saying(SendKind::Notice, notice)
}

fn ending_notice(ending: Ending) -> Option<Notice> {
    match ending {
        Ending::Whole => None,
        Ending::Cut | Ending::WindowFull => Some(Notice::AnswerCut),
        Ending::OutOfSteps => Some(Notice::StepLimit),
        Ending::Stopped => Some(Notice::AnswerStopped),
        Ending::Refused => Some(Notice::AnswerRefused),
        Ending::Filtered => Some(Notice::AnswerFiltered),
    }
}

fn explain_error(error: &AgentError, notices: &Notices) -> Reply {
    // If the owner has reworded only the plain rate-limit notice, perhaps into another language, it
    // is also used when the wait is known.
    let is_reworded = |notice| notices.0.contains_key(&notice);
    let may_name_wait =
        is_reworded(Notice::ModelRateLimitedFor) || !is_reworded(Notice::ModelRateLimited);
    if let Some(wait) = error.retry_after()
        && error.kind() == AgentErrorKind::RateLimited
        && may_name_wait
    {
        return notices.say(Notice::ModelRateLimitedFor, &[("wait", &rounded_up(wait))]);
    }
    let notice = match error.kind() {
        AgentErrorKind::Unauthorized => Notice::ModelUnauthorized,
        AgentErrorKind::OutOfCredit => Notice::ModelOutOfCredit,
        AgentErrorKind::ModelNotFound => Notice::ModelNotFound,
        AgentErrorKind::RateLimited => Notice::ModelRateLimited,
        AgentErrorKind::Unavailable => Notice::ModelUnavailable,
        AgentErrorKind::Rejected => Notice::ModelRejected,
        AgentErrorKind::ContextFull => Notice::ModelContextFull,
        AgentErrorKind::ToolsRefused => Notice::ModelRefusedTools,
        AgentErrorKind::Filtered => Notice::AnswerFiltered,
        AgentErrorKind::TimedOut => Notice::ModelTimedOut,
        AgentErrorKind::StepLimit => Notice::StepLimit,
        _ => Notice::ModelFailed,
    };
    notices.say(notice, &[])
}

fn rounded_up(wait: Duration) -> String {
    let seconds = wait
        .as_secs()
        .saturating_add(u64::from(wait.subsec_nanos() > 0));
    match seconds.max(1) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{} h", seconds.div_ceil(3600)),
    }
}
