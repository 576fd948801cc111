//! `GET /healthz` and `GET /metrics`.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use lanegate_core::{Account, Health};
use lanegate_metrics::Levels;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::guard::has_token;
use super::{App, Shared};

const PROBE_DEADLINE: Duration = Duration::from_secs(2);
/// Anyone may ask, so that must not make more than one write in this time.
const PROBE_GAP: Duration = Duration::from_secs(1);

/// When the store was last tried, and its fault.
#[derive(Default)]
pub(crate) struct StoreCheck(Mutex<Option<(Instant, Option<String>)>>);

pub(crate) struct Vitals {
    store_fault: Option<String>,
    accounts: Vec<(Account, Option<Health>)>,
    is_stopping: bool,
}

impl App {
    pub(crate) async fn vitals(&self) -> Vitals {
        let mut last = self.store_check.0.lock().await;
        if last
            .as_ref()
            .is_none_or(|(at, _)| at.elapsed() >= PROBE_GAP)
        {
            let fault = match timeout(PROBE_DEADLINE, self.gateway.store().probe()).await {
                Ok(written) => written.err().map(|error| error.to_string()),
                Err(_) => Some(format!(
                    "a write has taken over {PROBE_DEADLINE:?}; another program may hold the database"
                )),
            };
            *last = Some((Instant::now(), fault));
        }
        let secrets = self.gateway.services().settings.secrets.clone();
        let redacted = |(account, health)| match health {
            Some(Health::Degraded(why)) => (
                account,
                Some(Health::Degraded(secrets.redact(&why).into_owned())),
            ),
            health => (account, health),
        };
        Vitals {
            store_fault: last.as_ref().and_then(|(_, fault)| fault.clone()),
            accounts: self.gateway.health().into_iter().map(redacted).collect(),
            is_stopping: self.gateway.is_stopping(),
        }
    }
}

impl Vitals {
    fn status(&self) -> &'static str {
        match self {
            Self {
                store_fault: Some(_),
                ..
            } => "store_down",
            Self {
                is_stopping: true, ..
            } => "stopping",
            _ if self.accounts.iter().any(|(_, health)| is_deaf(health)) => "platform_deaf",
            _ => "ok",
        }
    }

    pub(crate) fn as_json(&self) -> Value {
        let account = |(account, health): &(Account, _)| {
            let (state, reason) = match health {
                None => ("connecting", None),
                Some(Health::Degraded(reason)) => ("deaf", Some(reason)),
                Some(_) => ("connected", None),
            };
            json!({ "platform": account.platform(), "account": account.name(), "state": state, "reason": reason })
        };
        let accounts = Value::from_iter(self.accounts.iter().map(account));
        json!({ "status": self.status(), "store_fault": self.store_fault, "accounts": accounts })
    }
}

fn is_deaf(health: &Option<Health>) -> bool {
    matches!(health, Some(Health::Degraded(_)))
}

/// Only the token's holder is told the reasons.
pub(crate) async fn healthz(State(app): Shared, headers: HeaderMap) -> impl IntoResponse {
    let vitals = app.vitals().await;
    let body = if has_token(&app.endpoints(), &headers) {
        vitals.as_json()
    } else {
        json!({ "status": vitals.status() })
    };
    (
        if vitals.status() == "ok" {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        },
        Json(body),
    )
}

pub(crate) async fn metrics(State(app): Shared) -> impl IntoResponse {
    let (vitals, depths) = (app.vitals().await, app.gateway.store().depths().await);
    let (is_store_up, services) = (
        vitals.store_fault.is_none() && depths.is_ok(),
        app.gateway.services(),
    );
    let depths = depths.unwrap_or_default();
    let levels = Levels {
        queued: depths.queued.into(),
        sends_pending: depths.sends_pending.into(),
        sends_failed: depths.sends_failed.into(),
        lanes: services.survey_lanes(0).0 as u64,
        is_store_up,
        accounts_up: vitals
            .accounts
            .into_iter()
            .map(|(account, health)| (account, !is_deaf(&health)))
            .collect(),
    };
    (
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        services.metrics().render(&levels),
    )
}
