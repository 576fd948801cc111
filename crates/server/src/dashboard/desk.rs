//! The desk: the hand-offs and approvals that wait for a person.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use lanegate_handoff::{Relayed, Said};
use lanegate_hooks::HookContext;
use lanegate_pipeline::{Decided, Services, WaitingApproval};
use lanegate_store::{Actor, Chat, Handoff, Origin, OutboxRow, StoreError};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Answer, done};
use crate::problem::{Problem, Result, stored_in_time};
use crate::request::{self, Id};
use crate::views::{self, json_time};
use crate::{App, Shared};

pub(super) const MAX_LISTED: u32 = 200;
/// This is longer than the usual deadline of a send hook.
const DEADLINE: Duration = Duration::from_secs(60);

pub(super) async fn list(State(app): Shared) -> Answer {
    let services = app.gateway.services();
    let store = &services.store;
    let (handoffs, approvals, stuck) = tokio::try_join!(
        store.handoffs_by_wait(MAX_LISTED),
        services.waiting_approvals(MAX_LISTED),
        store.stuck_sends(i64::MAX, MAX_LISTED),
    )?;
    let is_cut = handoffs.len().max(approvals.len()) >= MAX_LISTED as usize;
    Ok(Json(json!({
        "handoffs": handoffs.iter().map(|handoff| handoff_view(handoff, &stuck)).collect::<Value>(),
        "approvals": approvals.iter().map(|approval| approval_view(approval, &services)).collect::<Value>(),
        "has_staff_chat": services.desk().is_some(),
        "is_cut": is_cut,
    })))
}

pub(super) fn handoff_view(handoff: &Handoff, stuck: &[OutboxRow]) -> Value {
    let chat = Chat::from(&handoff.source.route());
    let is_for_it = |send: &&OutboxRow| {
        Chat::from(&send.route) == chat && send.first_queued_at >= handoff.opened_at
    };
    let mut view = views::handoff(handoff);
    view["closed_at"] = json_time(handoff.closed_at);
    view["stuck_sends"] = stuck.iter().filter(is_for_it).count().into();
    view
}

fn approval_view(approval: &WaitingApproval, services: &Services) -> Value {
    json!({
        "request_id": approval.input.request_id,
        "inbox_id": approval.inbox_id,
        "source": approval.source,
        "reason": approval.input.description,
        "action": approval.action,
        "asked_at": json_time(approval.asked_at),
        "deadline": json_time(approval.deadline),
        "needs_second_person": approval.needs_second_person(services),
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StaffAnswer {
    text: String,
    idempotency_key: Option<Id>,
}

pub(super) async fn answer(
    State(app): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let (answer, _place) = request::fields::<StaffAnswer>(body).await?;
    let key = request::idempotency_key(answer.idempotency_key, &headers)?
        .unwrap_or_else(|| format!("{:032x}", rand::random::<u128>()));
    let said = Said {
        origin: Origin::Request(format!("handoff answer {id} {key}")),
        text: request::not_blank(answer.text)?.trim().to_owned(),
        files: Vec::new(),
    };
    let services = app.gateway.services();
    let handoff = find(&services, id).await?;
    let Some(desk) = services.desk() else {
        return Err(Problem::conflict(
            "the config has no [handoff] table any more, so the agent is answering this person",
        ));
    };
    let hook_context = HookContext::without_message(handoff.source.profile());
    match with_send_hooks(desk.answer(&hook_context, &handoff, said)).await? {
        Relayed::Done => done(),
        Relayed::Dropped => Err(Problem::conflict("a send hook has dropped that answer")),
        Relayed::Closed | Relayed::TooMany => Err(closed()),
    }
}

pub(super) async fn close(State(app): Shared, Path(id): Path<String>) -> Answer {
    let services = app.gateway.services();
    let handoff = find(&services, id).await?;
    let was_open = with_send_hooks(services.hand_back(handoff, Actor::Dashboard)).await?;
    if !was_open {
        return Err(closed());
    }
    done()
}

async fn find(services: &Services, id: String) -> Result<Handoff> {
    let found = services.store.handoff(id).await?;
    found.ok_or_else(|| Problem::not_found("there is no such hand-off"))
}

fn closed() -> Problem {
    Problem::conflict("that conversation is back with the agent, so nothing was sent")
}

async fn with_send_hooks<T>(work: impl Future<Output = Result<T, StoreError>>) -> Result<T> {
    match timeout(DEADLINE, work).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(Problem(
            StatusCode::SERVICE_UNAVAILABLE,
            "that was not stored in time. Try again".to_owned(),
        )),
    }
}

pub(super) async fn approve(State(app): Shared, Path(id): Path<String>) -> Answer {
    decide(&app, &id, true).await
}

pub(super) async fn deny(State(app): Shared, Path(id): Path<String>) -> Answer {
    decide(&app, &id, false).await
}

async fn decide(app: &App, request_id: &str, is_approved: bool) -> Answer {
    let services = app.gateway.services();
    let decide = services.decide_approval(request_id, is_approved, Actor::Dashboard);
    match stored_in_time(decide, None).await? {
        Decided::Now => done(),
        Decided::TooLate => Err(Problem::not_found("that call is no longer waiting")),
        Decided::NeedsSecondPerson => Err(Problem::conflict(
            "its profile has approvers = \"others\", so an admin must approve it in its chat",
        )),
    }
}
