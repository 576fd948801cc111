//! The sends that are stuck, and the operator's retries and drops.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::Uri;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, ROWS, cut_to_page, done};
use crate::problem::{Problem, stored_in_time};
use crate::{Shared, request, views};

#[derive(Deserialize)]
struct Listing {
    before: Option<i64>,
}

pub(super) async fn list(State(app): Shared, uri: Uri) -> Answer {
    let before = request::query::<Listing>(&uri)?.before.unwrap_or(i64::MAX);
    let mut sends = app.gateway.store().stuck_sends(before, ROWS + 1).await?;
    let next = cut_to_page(&mut sends).map(|last| last.id);
    let sends: Value = sends.iter().map(views::send).collect();
    Ok(Json(json!({ "sends": sends, "next": next })))
}

pub(super) async fn retry_all(State(app): Shared) -> Answer {
    let count = stored_in_time(app.gateway.store().retry_sends(None), None).await?;
    Ok(Json(json!({ "count": count })))
}

pub(super) async fn retry(State(app): Shared, Path(id): Path<i64>) -> Answer {
    match stored_in_time(app.gateway.store().retry_sends(Some(id)), None).await? {
        0 => Err(Problem::not_found(
            "that send is no longer waiting, or it asks a question that has ended",
        )),
        _ => done(),
    }
}

pub(super) async fn give_up(State(app): Shared, Path(id): Path<i64>) -> Answer {
    match stored_in_time(app.gateway.store().drop_sends(Some(id)), None).await? {
        0 => Err(Problem::not_found("that send is no longer waiting")),
        _ => done(),
    }
}
