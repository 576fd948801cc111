//! Banning people. A running gateway reads the store for each message, so a ban holds at once.

use lanegate_adapter::connector::IdKind;
use lanegate_assembly::Extensions;
use lanegate_assembly::error::{Result, refuse};
use lanegate_server::views;
use lanegate_store::{Actor, Ban, Person, Store};
use lanegate_util::{Millis, excerpt};
use serde_json::Value;

use crate::report::{Report, time};

const MAX_LISTED: u32 = 100_000;
const MAX_REASON_CHARS: usize = 500;

/// Refuses a ban that could match nobody, because the owner would think that it holds.
pub(super) fn checked(
    extensions: &Extensions,
    person: Person,
    span: Option<String>,
    reason: Option<String>,
) -> Result<Ban> {
    let Person { platform, user_id } = &person;
    super::require_platform(extensions, platform)?;
    if user_id.is_empty() || user_id == "*" {
        return refuse("name one person by their id, as `lanegate why` shows it");
    }
    if let Some(descriptor) = extensions.connectors.platforms().find(platform.as_str())
        && let Err(reason) = (descriptor.check_id)(IdKind::User, user_id)
    {
        return refuse(format!("`{user_id}` matches nobody. {reason}"));
    }

    let at = Millis::now();
    let until = match span.map(|span| humantime::parse_duration(&span.to_lowercase())) {
        None => Millis::FOREVER,
        Some(Ok(span)) if !span.is_zero() => at + span,
        Some(_) => return refuse("--for expects a time with its unit, such as 30m, 2h or 7d"),
    };
    let reason = excerpt(&reason.unwrap_or_default(), MAX_REASON_CHARS);
    Ok(Ban {
        person,
        at,
        until,
        reason,
    })
}

pub(super) async fn ban(store: &Store, ban: Ban) -> Result<Report> {
    let is_known = store.knows(ban.person.clone()).await?;
    store.ban(ban.clone(), Actor::CommandLine).await?;
    let Person { platform, user_id } = &ban.person;
    let mut report = Report::line(match ban.until {
        Millis::FOREVER => format!("{user_id} is banned on {platform} for good."),
        until => format!("{user_id} is banned on {platform} until {}.", time(until)),
    });
    if !is_known {
        report.push("Nobody with this id has written lately, so check it with `lanegate why`.");
    }
    Ok(report)
}

pub(super) async fn unban(store: &Store, person: Person) -> Result<Report> {
    let Person { platform, user_id } = &person;
    if !store.unban(person.clone(), Actor::CommandLine).await? {
        return refuse(format!(
            "{user_id} is not banned on {platform}; `lanegate users bans` lists who is"
        ));
    }
    Ok(Report::line(format!(
        "{user_id} is no longer banned on {platform}."
    )))
}

pub(super) async fn list(store: &Store, as_json: bool) -> Result<Report> {
    let bans = store.bans(MAX_LISTED).await?;
    if as_json {
        return Ok(Report::json(bans.iter().map(views::ban).collect::<Value>()));
    }
    let mut report = Report::default();
    let headings = ["PLATFORM", "USER", "SINCE", "UNTIL", "REASON"];
    report.listing(headings, bans.iter().map(row), "Nobody is banned.");
    Ok(report)
}

fn row(ban: &Ban) -> [String; 5] {
    [
        ban.person.platform.to_string(),
        ban.person.user_id.clone(),
        time(ban.at),
        ban.end().map_or("for good".to_owned(), time),
        ban.reason.clone(),
    ]
}
