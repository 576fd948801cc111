//! The audit log, page by page.

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use lanegate_store::AuditFilter;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, ROWS, Time, cut_to_page, filled, span};
use crate::{Shared, request, views};

#[derive(Deserialize)]
struct Listing {
    user: Option<String>,
    action: Option<String>,
    since: Option<Time>,
    until: Option<Time>,
    before: Option<i64>,
}

pub(super) async fn list(State(app): Shared, uri: Uri) -> Answer {
    let listing: Listing = request::query(&uri)?;
    let (since, until) = span(listing.since, listing.until);
    let filter = AuditFilter {
        user_id: filled(listing.user),
        action: filled(listing.action).map(|action| action.to_lowercase().replace(' ', "_")),
        since,
        until,
    };
    let before = listing.before.unwrap_or(i64::MAX);
    let mut page = app
        .gateway
        .store()
        .audit_page(filter, before, ROWS + 1)
        .await?;
    let next = cut_to_page(&mut page).map(|(id, _)| *id);
    let mut entries = Vec::new();
    for (id, entry) in &page {
        let mut view = views::audit_entry(entry);
        view["id"] = Value::from(*id);
        entries.push(view);
    }
    Ok(Json(json!({ "entries": entries, "next": next })))
}
