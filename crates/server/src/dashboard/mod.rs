//! The routes under `/dashboard`, with a module for each of the page's views.
//!
//! Every list has a limit, so that an open page costs about the same however much is stored.

mod audit;
mod conversations;
mod desk;
mod outbox;
mod overview;
mod people;
mod schedules;
mod spending;
mod status;
mod timeline;

use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Json, Router};
use lanegate_pipeline::Services;
use lanegate_store::StoreError;
use lanegate_util::Millis;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::App;
use crate::problem::{Problem, Result};

/// How many rows a page of a list has.
const ROWS: u32 = 50;
/// How long a request waits for an index that is filled in the background.
const CATCH_UP_TIME: Duration = Duration::from_millis(60);

type Answer = Result<Json<Value>>;

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/status", get(status::get))
        .route("/state", get(overview::get))
        .route("/messages", get(conversations::search))
        .route("/messages/{inbox_id}", get(conversations::message))
        .route("/transcript", get(conversations::transcript))
        .route("/people", get(people::list))
        .route("/people/revoke", post(people::revoke))
        .route("/people/ban", post(people::ban))
        .route("/people/unban", post(people::unban))
        .route(
            "/pairing/{platform}/{request_id}/approve",
            post(people::approve),
        )
        .route("/pairing/{platform}/{request_id}/deny", post(people::deny))
        .route("/desk", get(desk::list))
        .route("/handoffs/{id}/answer", post(desk::answer))
        .route("/handoffs/{id}/close", post(desk::close))
        .route("/approvals/{request_id}/approve", post(desk::approve))
        .route("/approvals/{request_id}/deny", post(desk::deny))
        .route("/outbox", get(outbox::list))
        .route("/outbox/retry", post(outbox::retry_all))
        .route("/outbox/{id}/retry", post(outbox::retry))
        .route("/outbox/{id}/drop", post(outbox::give_up))
        .route("/schedules", get(schedules::list))
        .route("/schedules/{name}/run", post(schedules::run))
        .route("/schedules/{name}/pause", post(schedules::pause))
        .route("/schedules/{name}/resume", post(schedules::resume))
        .route("/schedules/{name}/remove", post(schedules::remove))
        .route("/spending", get(spending::get))
        .route("/audit", get(audit::list))
}

/// The answer to an action that has nothing to report.
fn done() -> Answer {
    Ok(Json(json!({})))
}

/// Gives an index a moment to catch up, and says whether it has. A store that cannot write can
/// still be read, so an error only means that it has not.
async fn catch_up(update: impl Future<Output = Result<(), StoreError>>) -> bool {
    matches!(timeout(CATCH_UP_TIME, update).await, Ok(Ok(())))
}

/// A parameter without its outer spaces, unless it is blank.
fn filled(text: Option<String>) -> Option<String> {
    Some(text?.trim().to_owned()).filter(|text| !text.is_empty())
}

/// Refuses a profile that the config lacks, because its zeroes would pass for real figures.
fn known_profile(services: &Services, name: Option<String>) -> Result<Option<String>> {
    let mut profiles = services.settings.all_profiles();
    match filled(name) {
        Some(name) if !profiles.any(|profile| *profile.name == name) => {
            Err(Problem::not_found("the config has no such profile"))
        }
        name => Ok(name),
    }
}

/// Cuts rows that were read with a limit of `ROWS + 1` down to a page. If more follow, it gives the
/// page's last row.
fn cut_to_page<T>(rows: &mut Vec<T>) -> Option<&T> {
    let has_more = rows.len() > ROWS as usize;
    rows.truncate(ROWS as usize);
    rows.last().filter(|_| has_more)
}

/// A time in a query.
struct Time(Millis);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.parse::<jiff::Timestamp>() {
            Ok(time) => Ok(Self(Millis(time.as_millisecond()))),
            Err(_) => Err(D::Error::custom(
                "expected a time such as 2027-01-31T09:00:00Z",
            )),
        }
    }
}

/// The start and the end of a span, either of which may be open.
fn span(since: Option<Time>, until: Option<Time>) -> (Millis, Millis) {
    (
        since.map_or(Millis(0), |time| time.0),
        until.map_or(Millis::FOREVER, |time| time.0),
    )
}
