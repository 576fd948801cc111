//! The dashboard's files, and the routes that only it uses. The files hold no data, so they need no token.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Json, Router};
use lanegate_core::{InboxId, Platform};
use lanegate_metrics::{HookTally, SLOT};
use lanegate_pipeline::LaneView;
use lanegate_store::{Approval, Explanation, Filter, OutboxRow};
use lanegate_util::Millis;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Shared;
use super::problem::{Problem, Result};
use crate::views;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("page/index.html"),
    ),
    (
        "/page/style.css",
        "text/css; charset=utf-8",
        include_str!("page/style.css"),
    ),
    (
        "/page/icon.svg",
        "image/svg+xml",
        include_str!("page/icon.svg"),
    ),
    ("/page/main.js", SCRIPT, include_str!("page/main.js")),
    ("/page/api.js", SCRIPT, include_str!("page/api.js")),
    ("/page/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/page/panels.js", SCRIPT, include_str!("page/panels.js")),
    ("/page/plot.js", SCRIPT, include_str!("page/plot.js")),
    (
        "/page/waterfall.js",
        SCRIPT,
        include_str!("page/waterfall.js"),
    ),
];
const OPENAPI: &str = include_str!("../openapi.yaml");
const ROWS: u32 = 40;

pub(crate) fn page<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES
        .into_iter()
        .fold(Router::new(), |routes, (path, media_type, text)| {
            routes.route(
                path,
                get(move || async move { ([(CONTENT_TYPE, media_type)], text) }),
            )
        })
}

pub(crate) async fn openapi() -> Json<Value> {
    Json(serde_saphyr::from_str(OPENAPI).unwrap_or_default())
}

#[derive(Deserialize)]
pub(crate) struct Search {
    chat: Option<String>,
    user: Option<String>,
}

/// Every query here walks an index and has a limit, so an open page costs the same however much is stored.
pub(crate) async fn state(State(app): Shared, Query(search): Query<Search>) -> Result<Json<Value>> {
    let (store, services) = (app.gateway.store(), app.gateway.services());
    let filter = Filter {
        chat_id: search.chat,
        user_id: search.user,
        ..Filter::default()
    };
    let (messages, stuck, depths, (requests, _)) = tokio::try_join!(
        store.explain(filter, ROWS),
        store.stuck_sends(ROWS),
        store.depths(),
        store.pairings()
    )?;
    let (nodes, metrics) = (
        if store.is_shared() {
            store.nodes().await?
        } else {
            Vec::new()
        },
        services.metrics(),
    );
    let (lane_count, lanes) = match store.is_shared() {
        true => {
            let view = |(session_key, first, behind): (_, _, u32)| LaneView {
                session_key,
                first,
                behind: behind as usize,
            };
            let count = nodes.iter().map(|node| node.lanes as usize).sum();
            (
                count,
                store
                    .busy_lanes(ROWS)
                    .await?
                    .into_iter()
                    .map(view)
                    .collect(),
            )
        }
        false => services.survey_lanes(ROWS as usize),
    };
    let mut asking = services.prompts.askers();
    asking.extend(
        messages
            .iter()
            .filter(|message| message.is_asking)
            .map(|message| message.inbox_id),
    );

    let in_brief = |message: &Explanation| {
        let mut view = views::message(message);
        view["stages"] = json!(
            message
                .steps
                .iter()
                .rfind(|step| step.verdict == "under way")
                .as_slice()
        );
        view["sends"] = message
            .sends
            .iter()
            .map(|send| json!({ "state": send.state }))
            .collect();
        view
    };
    let tally = |((plugin, hook), tally): ((Arc<str>, Arc<str>), HookTally)| json!({ "plugin": &*plugin, "hook": &*hook, "tally": tally });
    let without_text = |send| {
        views::send(&OutboxRow {
            text: String::new(),
            ..send
        })
    };
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "now": Millis::now(),
        "started_at": app.started_at,
        "health": app.vitals().await.as_json(),
        "depths": { "queued": depths.queued, "pending": depths.sends_pending, "failed": depths.sends_failed },
        "timeline": { "slot_ms": SLOT.as_millis(), "intervals": metrics.timeline() },
        "messages": Value::from_iter(messages.iter().rev().map(in_brief)),
        "lanes": { "count": lane_count, "oldest": lanes, "asking": asking },
        "nodes": { "own": store.node(), "all": Value::from_iter(nodes.iter().map(views::node)) },
        "plugins": services.hooks.standings(),
        "hook_runs": Value::from_iter(metrics.hook_tallies().into_iter().map(tally)),
        "pairing": Value::from_iter(requests.iter().map(|it| views::paired_user(&it.user, Some(&it.request_id)))),
        "stuck": Value::from_iter(stuck.into_iter().map(without_text)),
    })))
}

pub(crate) async fn message(State(app): Shared, Path(id): Path<i64>) -> Result<Json<Value>> {
    let found = app
        .gateway
        .store()
        .explain(
            Filter {
                inbox_id: Some(InboxId::new(id)),
                ..Filter::default()
            },
            1,
        )
        .await?;
    let unknown = || Problem::not_found(format!("there is no message #{id} from the last 7 days"));
    found
        .first()
        .map(views::message)
        .map(Json)
        .ok_or_else(unknown)
}

pub(crate) async fn approve(
    State(app): Shared,
    Path((platform, id)): Path<(String, String)>,
) -> Result<Json<Value>> {
    // An unknown id would count as a wrong code, and a page that is out of date could lock pairing.
    let (store, gone) = (app.gateway.store(), || {
        Problem::not_found("that request is no longer waiting")
    });
    store
        .pairings()
        .await?
        .0
        .iter()
        .find(|request| request.request_id == id)
        .ok_or_else(gone)?;
    let Approval::Approved(user) = store
        .approve_pairing(Platform::new(&platform), id, Millis::now())
        .await?
    else {
        return Err(gone());
    };
    tracing::info!(account = %user.account, user = user.user_id, "paired from the dashboard");
    Ok(Json(views::paired_user(&user, None)))
}

pub(crate) async fn retry(State(app): Shared, Path(id): Path<i64>) -> Result<Json<Value>> {
    changed(app.gateway.store().retry_sends(Some(id)).await?)
}

pub(crate) async fn drop_send(State(app): Shared, Path(id): Path<i64>) -> Result<Json<Value>> {
    changed(app.gateway.store().drop_sends(Some(id)).await?)
}

fn changed(count: usize) -> Result<Json<Value>> {
    (count > 0)
        .then(|| Json(json!({})))
        .ok_or_else(|| Problem::not_found("that send is no longer waiting"))
}
