//! The config's schedules and people's reminders.

use axum::Json;
use axum::extract::{Path, State};
use lanegate_core::RunKind;
use lanegate_store::{Store, StoredSchedule};
use serde_json::{Value, json};

use super::{Answer, done};
use crate::problem::{Problem, Result, stored_in_time};
use crate::{Shared, views};

const MAX_LISTED: u32 = 500;

pub(super) async fn list(State(app): Shared) -> Answer {
    let all = app.gateway.store().schedules(MAX_LISTED).await?;
    Ok(Json(json!({
        "schedules": all.iter().map(views::schedule).collect::<Value>(),
        "is_cut": all.len() == MAX_LISTED as usize,
    })))
}

pub(super) async fn run(State(app): Shared, Path(name): Path<String>) -> Answer {
    let store = app.gateway.store();
    if let Some((id, _)) = find(store, &name).await?.last_run
        && store.is_run_going(id).await?
    {
        return Err(Problem::conflict(format!(
            "its last run, message #{id}, has not ended"
        )));
    }
    stored_in_time(store.request_run(name), None).await?;
    done()
}

pub(super) async fn pause(State(app): Shared, Path(name): Path<String>) -> Answer {
    let store = app.gateway.store();
    find(store, &name).await?;
    stored_in_time(store.pause_schedule(name), None).await?;
    done()
}

pub(super) async fn resume(State(app): Shared, Path(name): Path<String>) -> Answer {
    let store = app.gateway.store();
    find(store, &name).await?;
    stored_in_time(store.resume_schedule(name), None).await?;
    done()
}

pub(super) async fn remove(State(app): Shared, Path(name): Path<String>) -> Answer {
    let store = app.gateway.store();
    if find(store, &name).await?.schedule.kind != RunKind::Reminder {
        return Err(Problem::conflict(
            "it comes from config.toml, so delete it there and reload, or pause it",
        ));
    }
    stored_in_time(store.remove_schedule(name), None).await?;
    done()
}

async fn find(store: &Store, name: &str) -> Result<StoredSchedule> {
    let found = store.schedule(name.to_owned()).await?;
    found.ok_or_else(|| Problem::not_found("there is no such schedule or reminder"))
}
