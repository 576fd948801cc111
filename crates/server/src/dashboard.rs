//! The dashboard's files, and the routes that only it uses. The files hold no data, so they need no
//! token.

use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Json, Router};
use lanegate_core::{InboxId, Platform};
use lanegate_metrics::{Metrics, SLOT};
use lanegate_pipeline::LaneView;
use lanegate_store::{Actor, Approval, Explanation, Filter, NodeListing, OutboxRow, Store};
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
    let mut routes = Router::new();
    for (path, media_type, text) in FILES {
        let serve = move || async move { ([(CONTENT_TYPE, media_type)], text) };
        routes = routes.route(path, get(serve));
    }
    routes
}

pub(crate) async fn openapi() -> Json<Value> {
    Json(serde_saphyr::from_str(OPENAPI).unwrap_or_default())
}

#[derive(Deserialize)]
pub(crate) struct Search {
    chat: Option<String>,
    user: Option<String>,
}

/// All that the dashboard shows. Every query uses an index and has a limit, so an open page costs
/// the same however much is stored.
pub(crate) async fn state(State(app): Shared, Query(search): Query<Search>) -> Result<Json<Value>> {
    let store = app.gateway.store();
    let services = app.gateway.services();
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
    let nodes = if store.is_shared() {
        store.nodes().await?
    } else {
        Vec::new()
    };
    let (lane_count, lanes) = if store.is_shared() {
        cluster_lanes(store, &nodes).await?
    } else {
        services.survey_lanes(ROWS as usize)
    };
    let mut asking = services.prompts.askers();
    asking.extend(
        messages
            .iter()
            .filter(|message| message.is_asking)
            .map(|message| message.inbox_id),
    );

    let metrics = services.metrics();
    let messages: Value = messages.iter().rev().map(message_summary).collect();
    let nodes: Value = nodes.iter().map(views::node).collect();
    let pairing: Value = requests
        .iter()
        .map(|request| views::paired_user(&request.user, Some(&request.request_id)))
        .collect();
    let stuck: Value = stuck.into_iter().map(send_without_text).collect();
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "now": Millis::now(),
        "started_at": app.started_at,
        "health": app.health().await.as_json(),
        "depths": {
            "queued": depths.queued,
            "pending": depths.sends_pending,
            "failed": depths.sends_failed,
        },
        "timeline": { "slot_ms": SLOT.as_millis(), "intervals": metrics.timeline() },
        "messages": messages,
        "lanes": { "count": lane_count, "oldest": lanes, "asking": asking },
        "nodes": { "own": store.node(), "all": nodes },
        "plugins": services.hooks.standings(),
        "hook_runs": hook_runs(metrics),
        "pairing": pairing,
        "stuck": stuck,
    })))
}

/// The number of busy lanes on all nodes, and the oldest of them.
async fn cluster_lanes(store: &Store, nodes: &[NodeListing]) -> Result<(usize, Vec<LaneView>)> {
    let count = nodes.iter().map(|node| node.lanes as usize).sum();
    let mut lanes = Vec::new();
    for (session_key, first, behind) in store.busy_lanes(ROWS).await? {
        lanes.push(LaneView {
            session_key,
            first,
            behind: behind as usize,
        });
    }
    Ok((count, lanes))
}

/// A message for the list: with only the stage that is under way, and only the state of each send.
fn message_summary(message: &Explanation) -> Value {
    let current = message
        .steps
        .iter()
        .rfind(|step| step.verdict == "under way");
    let mut view = views::message(message);
    view["stages"] = json!(current.as_slice());
    view["sends"] = message
        .sends
        .iter()
        .map(|send| json!({ "state": send.state }))
        .collect();
    view
}

fn send_without_text(mut send: OutboxRow) -> Value {
    send.text.clear();
    views::send(&send)
}

fn hook_runs(metrics: &Metrics) -> Vec<Value> {
    let mut runs = Vec::new();
    for ((plugin, hook), tally) in metrics.hook_tallies() {
        runs.push(json!({ "plugin": &*plugin, "hook": &*hook, "tally": tally }));
    }
    runs
}

pub(crate) async fn message(State(app): Shared, Path(id): Path<i64>) -> Result<Json<Value>> {
    match app.explain(InboxId::new(id)).await? {
        Some(message) => Ok(Json(views::message(&message))),
        None => Err(Problem::not_found(format!(
            "there is no message #{id} from the last 7 days"
        ))),
    }
}

pub(crate) async fn approve(
    State(app): Shared,
    Path((platform, id)): Path<(String, String)>,
) -> Result<Json<Value>> {
    let store = app.gateway.store();
    let gone = || Problem::not_found("that request is no longer waiting");
    // An unknown id would count as a wrong code, so a page that is out of date could lock pairing.
    let (requests, _) = store.pairings().await?;
    if !requests.iter().any(|request| request.request_id == id) {
        return Err(gone());
    }
    let Approval::Approved(user) = store
        .approve_pairing(
            Platform::new(&platform),
            id,
            Millis::now(),
            Actor::Dashboard,
        )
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
    if count == 0 {
        return Err(Problem::not_found("that send is no longer waiting"));
    }
    Ok(Json(json!({})))
}
