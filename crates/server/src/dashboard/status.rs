//! What the page's header shows: what is failing right now, and what waits for the operator.
//!
//! The problems that the home chat is told of begin and end late on purpose, so that they do not
//! fill that chat. These troubles begin with the first failure, and end with the first success.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use lanegate_core::{Health, InboxId};
use lanegate_metrics::ProblemKind;
use lanegate_pipeline::Services;
use lanegate_store::{Store, StoreError};
use lanegate_util::Millis;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Answer;
use crate::Shared;
use crate::health::HealthReport;

/// Something that has neither failed nor worked for this long is probably no longer in use.
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);
const READ_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Store,
    Stopping,
    Platform,
    Model,
    Turns,
    Plugin,
    Deliveries,
}

#[derive(Serialize)]
struct Trouble {
    kind: Kind,
    text: String,
    profile: Option<String>,
    /// A message that shows the cause.
    inbox_id: Option<InboxId>,
}

impl Trouble {
    fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            profile: None,
            inbox_id: None,
        }
    }

    fn in_profile(self, profile: &str, inbox_id: Option<InboxId>) -> Self {
        Self {
            profile: Some(profile.to_owned()),
            inbox_id,
            ..self
        }
    }
}

pub(super) async fn get(State(app): Shared) -> Answer {
    let services = app.gateway.services();
    let health = app.health().await;
    let mut troubles = of_process(&health);
    troubles.extend(of_models(&services, &health));

    // The header must be able to say that the store is down.
    let read = timeout(READ_DEADLINE, read_store(&services, &mut troubles)).await;
    let waiting = read.ok().and_then(Result::ok);
    if waiting.is_none() && health.store_fault.is_none() {
        troubles.push(Trouble::new(Kind::Store, "The store cannot be read."));
    }
    let profiles: Vec<_> = services
        .settings
        .all_profiles()
        .map(|profile| &*profile.name)
        .collect();
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "now": Millis::now(),
        "started_at": app.started_at,
        "profiles": profiles,
        "troubles": troubles,
        "waiting": waiting,
    })))
}

/// Adds the troubles that the store knows of, and counts what waits.
async fn read_store(services: &Services, troubles: &mut Vec<Trouble>) -> Result<Value, StoreError> {
    let store = &services.store;
    let since = Millis::now() - FORGET_AFTER;
    let waiting = store.waiting().await?;
    troubles.extend(of_turns(store, since).await?);
    troubles.extend(of_plugins(services, since).await?);
    troubles.extend(of_deliveries(store, waiting.retried_sends, since).await?);
    Ok(json!({
        "pairing": store.pairing_requests().await?.len(),
        "handoffs": waiting.handoffs,
        "approvals": services.count_waiting_approvals().await?,
        "sends": waiting.stuck_sends,
    }))
}

fn of_process(health: &HealthReport) -> Vec<Trouble> {
    let mut troubles = Vec::new();
    if let Some(fault) = &health.store_fault {
        troubles.push(Trouble::new(
            Kind::Store,
            format!("The store cannot write: {fault}"),
        ));
    }
    if health.is_stopping {
        troubles.push(Trouble::new(Kind::Stopping, "The gateway is stopping."));
    }
    for (account, health) in &health.accounts {
        if let Some(Health::Degraded(reason)) = health {
            troubles.push(Trouble::new(
                Kind::Platform,
                format!("{account} is disconnected: {reason}"),
            ));
        }
    }
    troubles
}

/// Turns that wait for a model have not failed yet, so only these show that nobody gets an answer.
fn of_models(services: &Services, health: &HealthReport) -> Vec<Trouble> {
    let mut troubles = Vec::new();
    for problem in &health.problems {
        let Ok(kind) = problem.id.kind.parse() else {
            continue;
        };
        let cause = match kind {
            ProblemKind::BadKey => "refuses the API key",
            ProblemKind::NoCredit => "says that the account has no credit",
            ProblemKind::ModelGone => "is unknown to its provider",
            ProblemKind::ModelDown => "does not answer",
            _ => continue,
        };
        let (model, profile) = (&problem.id.subject, &problem.id.part);
        if services.metrics().worked_at(kind, model, profile) <= Some(problem.last_failed_at) {
            let text = format!("The model {model} {cause} ({}).", problem.reason);
            troubles.push(Trouble::new(Kind::Model, text).in_profile(profile, None));
        }
    }
    troubles
}

async fn of_turns(store: &Store, since: Millis) -> Result<Vec<Trouble>, StoreError> {
    let mut troubles = Vec::new();
    for failed in store.failed_turns(since).await? {
        let text = match failed.count {
            1 => "The last turn has failed.".to_owned(),
            count => format!("The last {count} turns have failed."),
        };
        troubles
            .push(Trouble::new(Kind::Turns, text).in_profile(&failed.profile, Some(failed.latest)));
    }
    Ok(troubles)
}

async fn of_plugins(services: &Services, since: Millis) -> Result<Vec<Trouble>, StoreError> {
    let all_runs = services.store.hook_runs().await?;
    let mut troubles = Vec::new();
    for plugin in services.hooks.standings() {
        let name = &plugin.name;
        let mut add = |text: String, inbox_id| {
            troubles.push(Trouble::new(Kind::Plugin, text).in_profile(&plugin.profile, inbox_id));
        };
        if let Some(fault) = &plugin.fault {
            let cause = fault.lines().next().unwrap_or_default();
            add(format!("The plugin {name} is not running: {cause}"), None);
            continue;
        }
        for runs in &all_runs {
            let is_own = runs.plugin == *name && runs.profile == plugin.profile;
            if is_own && runs.failed_at > runs.worked_at.max(since) {
                let fault = runs.fault.as_deref().unwrap_or_default();
                let text = format!(
                    "The plugin {name} has failed in its last run of {} ({fault}).",
                    runs.hook
                );
                add(text, runs.failed_in);
            }
        }
    }
    Ok(troubles)
}

/// A send that was given up still waits for the operator. But once its account has delivered
/// another, the cause was in that one chat, and deliveries as a whole work.
async fn of_deliveries(
    store: &Store,
    retried: u32,
    since: Millis,
) -> Result<Vec<Trouble>, StoreError> {
    let mut texts = match retried {
        0 => Vec::new(),
        1 => vec!["A send has failed, and will be tried again.".to_owned()],
        count => vec![format!(
            "{count} sends have failed, and will be tried again."
        )],
    };
    for last in store.last_given_up(since).await? {
        let receiver = format!("{} {}", last.account, last.webhook);
        if !store.has_delivered_after(last).await? {
            texts.push(format!(
                "The last send to {} was given up.",
                receiver.trim_end()
            ));
        }
    }
    Ok(texts
        .into_iter()
        .map(|text| Trouble::new(Kind::Deliveries, text))
        .collect())
}
