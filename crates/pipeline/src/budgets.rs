//! Finds the budgets of a message, and refuses one that is past them.

use std::time::Duration;

use lanegate_budgets::{Purse, Spender, reset_time};
use lanegate_core::{MessageEvent, SendKind};
use lanegate_store::{Counter, StoreError};
use lanegate_util::Millis;

use crate::request::Job;
use crate::{Notice, Outgoing, Response, Services};

/// The budgets that apply to a message, or without one to a plugin's own question.
pub(crate) fn purse(
    services: &Services,
    profile: &str,
    message: Option<&MessageEvent>,
) -> Option<Purse> {
    let settings = &services.settings;
    if settings.budgets.is_empty() {
        return None;
    }
    let source = message.map(MessageEvent::source);
    let is_person =
        message.is_some_and(|message| message.alert().is_none() && !message.is_scheduled());
    let spender = Spender {
        profile,
        source,
        is_person,
        roles: match source {
            Some(source) if is_person => services.access().roles(source),
            _ => Vec::new(),
        },
    };
    Purse::new(&settings.budgets, &spender, &settings.timezone)
}

pub(crate) fn purse_of(job: &Job) -> Option<Purse> {
    purse(
        &job.services,
        &job.hook_context.profile,
        Some(&job.original),
    )
}

/// Counts the message once, unless a budget is used up. That one's counter is then returned.
pub(crate) async fn count_message(job: &Job) -> Result<Option<Counter>, StoreError> {
    match purse_of(job) {
        Some(purse) => {
            purse
                .count_message(&job.services.store, job.original.inbox_id())
                .await
        }
        None => Ok(None),
    }
}

/// The response to a message that a budget has stopped. Each person is told once in a period.
pub(crate) fn refusal(job: &Job, counter: &Counter) -> Response {
    let settings = &job.services.settings;
    let Counter {
        subject,
        budget,
        ends_at,
        most,
    } = counter;
    let time = reset_time(*ends_at, &settings.timezone);
    job.step("budget").end_with(
        "refused",
        format_args!("{subject} has used up the {budget}, until {time}"),
    );

    let source = job.original.source();
    let person = source.user_id().unwrap_or(source.chat_id());
    let key = format!(
        "over_budget {} {person} {budget} {most} {}",
        source.platform(),
        ends_at.0
    );
    let notice = settings.notices.say(Notice::OverBudget, &[("time", &time)]);
    Response::refused().sending(Outgoing {
        once: Some((
            key,
            ends_at.since(Millis::now()).max(Duration::from_secs(1)),
        )),
        ..Outgoing::new(SendKind::Notice, notice)
    })
}
