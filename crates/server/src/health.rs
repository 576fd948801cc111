//! `GET /healthz` and `GET /metrics`.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use lanegate_core::{Account, Health};
use lanegate_metrics::Levels;
use lanegate_store::{Problem, Store};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::guard::has_token;
use super::views::json_time;
use super::{App, Shared};

const PROBE_DEADLINE: Duration = Duration::from_secs(2);
/// The least time between two test writes. Anyone can ask for the health, and must not be able to
/// flood the store.
const PROBE_GAP: Duration = Duration::from_secs(1);

/// The last test write to the store, if there has been one.
#[derive(Default)]
pub(crate) struct StoreCheck(Mutex<Option<Probe>>);

struct Probe {
    ended_at: Instant,
    error: Option<String>,
}

impl StoreCheck {
    /// Why the store cannot write, or `None` if it can.
    async fn error(&self, store: &Store) -> Option<String> {
        let mut last = self.0.lock().await;
        if let Some(probe) = &*last
            && probe.ended_at.elapsed() < PROBE_GAP
        {
            return probe.error.clone();
        }
        let error = match timeout(PROBE_DEADLINE, store.probe()).await {
            Ok(written) => written.err().map(|error| error.to_string()),
            Err(_) => Some(format!(
                "a write timed out after {} s; another program may hold the database",
                PROBE_DEADLINE.as_secs()
            )),
        };
        *last = Some(Probe {
            ended_at: Instant::now(),
            error: error.clone(),
        });
        error
    }
}

pub(crate) struct HealthReport {
    pub(crate) store_fault: Option<String>,
    pub(crate) accounts: Vec<(Account, Option<Health>)>,
    pub(crate) is_stopping: bool,
    /// These never change the status. Taking a node out of service would not mend them.
    pub(crate) problems: Vec<Problem>,
}

impl App {
    pub(crate) async fn health(&self) -> HealthReport {
        let store_fault = self.store_check.error(self.gateway.store()).await;
        let secrets = &self.gateway.services().settings.secrets;
        let mut accounts = self.gateway.health();
        for (_, health) in &mut accounts {
            if let Some(Health::Degraded(reason)) = health {
                *reason = secrets.redact(reason).into_owned();
            }
        }
        HealthReport {
            store_fault,
            accounts,
            is_stopping: self.gateway.is_stopping(),
            problems: self.gateway.problems(),
        }
    }
}

impl HealthReport {
    fn status(&self) -> &'static str {
        if self.store_fault.is_some() {
            "store_down"
        } else if self.is_stopping {
            "stopping"
        } else if self
            .accounts
            .iter()
            .any(|(_, health)| is_disconnected(health))
        {
            "platform_deaf"
        } else {
            "ok"
        }
    }

    pub(crate) fn as_json(&self) -> Value {
        let mut accounts = Vec::new();
        for (account, health) in &self.accounts {
            let (state, reason) = match health {
                None => ("connecting", None),
                Some(Health::Degraded(reason)) => ("deaf", Some(reason)),
                Some(_) => ("connected", None),
            };
            accounts.push(json!({
                "platform": account.platform(),
                "account": account.name(),
                "state": state,
                "reason": reason,
            }));
        }
        json!({
            "status": self.status(),
            "store_fault": self.store_fault,
            "accounts": accounts,
            "problems": self.problems.iter().map(problem_json).collect::<Value>(),
        })
    }
}

fn problem_json(problem: &Problem) -> Value {
    json!({
        "kind": problem.id.kind,
        "subject": problem.id.subject,
        "part": problem.id.part,
        "reason": problem.reason,
        "since": json_time(problem.began_at),
        "last_failed_at": json_time(problem.last_failed_at),
    })
}

async fn count_parked_turns(store: &Store) -> Option<u32> {
    let depths = timeout(PROBE_DEADLINE, store.depths()).await.ok()?;
    Some(depths.ok()?.parked)
}

fn is_disconnected(health: &Option<Health>) -> bool {
    matches!(health, Some(Health::Degraded(_)))
}

/// Anyone gets the status. Only a request with the token also gets the reasons.
pub(crate) async fn healthz(State(app): Shared, headers: HeaderMap) -> impl IntoResponse {
    let report = app.health().await;
    let body = if has_token(&app.endpoints(), &headers) {
        let mut detail = report.as_json();
        detail["parked_turns"] = count_parked_turns(app.gateway.store()).await.into();
        detail
    } else {
        json!({ "status": report.status() })
    };
    let status = if report.status() == "ok" {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    (status, Json(body))
}

pub(crate) async fn metrics(State(app): Shared) -> impl IntoResponse {
    let report = app.health().await;
    let depths = app.gateway.store().depths().await;
    let is_store_up = report.store_fault.is_none() && depths.is_ok();
    let depths = depths.unwrap_or_default();
    let services = app.gateway.services();
    let (lane_count, _) = services.survey_lanes(0);
    let levels = Levels {
        queued: depths.queued.into(),
        sends_pending: depths.sends_pending.into(),
        sends_failed: depths.sends_failed.into(),
        lanes: lane_count as u64,
        parked_turns: depths.parked.into(),
        problems: report
            .problems
            .iter()
            .map(|problem| problem.id.kind.clone())
            .collect(),
        is_store_up,
        accounts_up: report
            .accounts
            .into_iter()
            .map(|(account, health)| (account, !is_disconnected(&health)))
            .collect(),
    };
    (
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        services.metrics().render(&levels),
    )
}
