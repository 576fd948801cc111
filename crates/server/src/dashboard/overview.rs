//! The overview: accounts, figures, lanes and hooks.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use lanegate_metrics::HookName;
use lanegate_pipeline::{LaneView, Services};
use lanegate_store::{HookRuns, NodeListing};
use lanegate_util::Millis;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, ROWS, known_profile, timeline};
use crate::problem::Result;
use crate::{Shared, request, views};

/// How far back the figures go.
const WINDOW: Duration = Duration::from_secs(30 * 60);

#[derive(Deserialize)]
struct Parameters {
    profile: Option<String>,
}

pub(super) async fn get(State(app): Shared, uri: Uri) -> Answer {
    let services = app.gateway.services();
    let profile = known_profile(&services, request::query::<Parameters>(&uri)?.profile)?;
    let is_shown = |name: &str| profile.as_deref().is_none_or(|wanted| wanted == name);
    let store = app.gateway.store();
    let now = Millis::now();
    let (mut recent, depths, mut hook_runs) = tokio::try_join!(
        store.recent(now - WINDOW),
        store.depths(),
        store.hook_runs()
    )?;
    recent.messages.retain(|message| is_shown(&message.profile));
    hook_runs.retain(|runs| is_shown(&runs.profile));
    let mut plugins = services.hooks.standings();
    plugins.retain(|plugin| is_shown(&plugin.profile));

    let nodes = if store.is_shared() {
        store.nodes().await?
    } else {
        Vec::new()
    };
    let hook_runs: Value = hook_runs
        .iter()
        .map(|runs| hook_view(&services, runs))
        .collect();
    Ok(Json(json!({
        "now": now,
        "health": app.health().await.as_json(),
        "depths": {
            "queued": depths.queued,
            "parked": depths.parked,
            "pending": depths.sends_pending,
            "failed": depths.sends_failed,
        },
        "timeline": {
            "since": recent.since,
            "slot_ms": timeline::SLOT.as_millis(),
            "median_ms": timeline::median_ms(&recent.messages),
            "intervals": timeline::intervals(&recent.messages),
        },
        "lanes": lanes(&services, &nodes).await?,
        "nodes": { "own": store.node(), "all": nodes.iter().map(views::node).collect::<Value>() },
        "plugins": plugins,
        "hook_runs": hook_runs,
    })))
}

/// The number of busy lanes, the oldest of them, and the messages that wait for a person.
async fn lanes(services: &Services, nodes: &[NodeListing]) -> Result<Value> {
    let store = &services.store;
    if !store.is_shared() {
        let (count, oldest) = services.survey_lanes(ROWS as usize);
        return Ok(
            json!({ "count": count, "oldest": oldest, "asking": services.prompts.askers() }),
        );
    }
    let count: usize = nodes.iter().map(|node| node.lanes as usize).sum();
    let mut oldest = Vec::new();
    let mut asking = services.prompts.askers();
    for lane in store.busy_lanes(ROWS).await? {
        if lane.is_asking && !asking.contains(&lane.first) {
            asking.push(lane.first);
        }
        oldest.push(LaneView {
            session_key: lane.key,
            first: lane.first,
            behind: lane.behind as usize,
        });
    }
    Ok(json!({ "count": count, "oldest": oldest, "asking": asking }))
}

fn hook_view(services: &Services, runs: &HookRuns) -> Value {
    let name = HookName {
        profile: runs.profile.as_str().into(),
        plugin: runs.plugin.as_str().into(),
        hook: runs.hook.as_str().into(),
    };
    // The failure's words are not stored, so only the process that has seen it knows them.
    let seen = services.metrics().last_hook_failure(&name);
    let detail = seen
        .filter(|seen| seen.at >= runs.failed_at)
        .map(|seen| seen.detail);
    let last_failure = runs.fault.as_ref().map(|kind| {
        json!({ "at": runs.failed_at, "kind": kind, "detail": detail, "inbox_id": runs.failed_in })
    });
    json!({
        "profile": runs.profile,
        "plugin": runs.plugin,
        "hook": runs.hook,
        "runs": runs.runs,
        "failures": runs.failures,
        "total_micros": runs.total_micros,
        "is_failing": runs.failed_at > runs.worked_at,
        "last_failure": last_failure,
    })
}
