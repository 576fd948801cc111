//! `POST /v1/messages`, which makes HTTP a platform. Its messages go through the whole pipeline.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use lanegate_core::{
    Account, Adapter, AdapterError, ChatType, HTTP_PLATFORM, Inbound, Inbox, InboxId, Outbound,
    Outcome, Platform, Receipt, SendError, SessionSource, async_trait,
};
use lanegate_store::{Chat, DeliveryState, Explanation, OutboxRow};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::problem::{Problem, Result, stored_in_time};
use super::request::{self, Id};
use super::{App, Shared};
use crate::views;

pub(crate) const MAX_WAIT: Duration = Duration::from_secs(300);
/// Half of the connections stay free for other requests.
pub(crate) const MAX_WAITING: usize = super::connections::MAX_CONNECTIONS / 2;
const MAX_LISTED: u32 = 100;

/// The adapter of the platform `http`. It leaves each send in the store, where the client fetches
/// it.
pub struct ApiChats;

#[async_trait]
impl Adapter for ApiChats {
    fn account(&self) -> Account {
        Platform::new(HTTP_PLATFORM).into()
    }

    async fn receive(&self, _: Inbox) -> Result<(), AdapterError> {
        Ok(())
    }

    async fn send(&self, _: &Outbound) -> Result<Receipt, SendError> {
        Ok(Receipt::default())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    chat_id: Id,
    user_id: Id,
    text: String,
    user_name: Option<Id>,
    idempotency_key: Option<Id>,
    wait_seconds: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Page {
    #[serde(default)]
    after: i64,
}

pub(crate) async fn post(
    State(app): Shared,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    let (message, place) = request::fields::<Message>(body).await?;
    let key = request::idempotency_key(message.idempotency_key, &headers)?;
    let key = key.unwrap_or_else(|| format!("{:032x}", rand::random::<u128>()));
    let mut source = SessionSource::new(ApiChats.account(), ChatType::Dm, message.chat_id.0)
        .with_user(message.user_id.0);
    if let Some(name) = message.user_name {
        source = source.with_user_name(name.0);
    }

    let wait = message
        .wait_seconds
        .map_or(MAX_WAIT, Duration::from_secs)
        .min(MAX_WAIT);
    let permits = if wait.is_zero() { 0 } else { 1 };
    let Ok(_permit) = app.waiting.try_acquire_many(permits) else {
        return Err(Problem::too_many(format!(
            "{MAX_WAITING} requests are waiting for answers already. Try again, or set \
             wait_seconds to 0"
        )));
    };
    let chat = Chat::from(&source.route());
    let inbound = Inbound::new(source, &key, request::not_blank(message.text)?);
    let is_new = stored_in_time(app.gateway.accept(inbound, false), Some(&key)).await?;
    drop(place);
    let stored = app.gateway.store().stored_as(chat, key.clone()).await?;
    let id = stored.ok_or_else(gone)?;

    let explanation = wait_for_outcome(&app, id, Instant::now() + wait).await?;
    let status = if is_complete(&explanation) {
        StatusCode::OK
    } else {
        StatusCode::ACCEPTED
    };
    let answer = json!({
        "outcome": explanation.outcome,
        "replies": replies(&explanation),
        "inbox_id": id,
        "idempotency_key": key,
        "duplicate": !is_new,
    });
    Ok((status, Json(answer)))
}

/// Whether the message has an outcome, and no failing send hook holds back one of its sends.
fn is_complete(message: &Explanation) -> bool {
    let is_held = |send: &OutboxRow| send.extras.held.is_some();
    message.outcome != Outcome::Pending && !message.sends.iter().any(is_held)
}

/// The texts that were sent to the message's own chat.
fn replies(message: &Explanation) -> Vec<&str> {
    message
        .sends
        .iter()
        .filter(|send| send.route == message.route)
        .filter(|send| !matches!(send.state, DeliveryState::Dropped | DeliveryState::Held))
        .map(|send| send.text.as_str())
        .collect()
}

/// Waits until the message has an outcome. It stops early if the turn asks a person something,
/// because the question can only reach them in this response.
async fn wait_for_outcome(app: &App, id: InboxId, deadline: Instant) -> Result<Explanation> {
    let mut watch = app.gateway.watch(id);
    loop {
        let is_asking = app.gateway.services().prompts.askers().contains(&id);
        let message = app.explain(id).await?.ok_or_else(gone)?;
        if message.outcome != Outcome::Pending
            || is_asking
            || message.is_asking
            || Instant::now() >= deadline
            || app.closing.is_cancelled()
        {
            return Ok(message);
        }
        let _ = timeout_at(deadline, app.closing.run_until_cancelled(watch.changed())).await;
    }
}

fn gone() -> Problem {
    Problem(StatusCode::GONE, "the message has been erased".to_owned())
}

/// Lists a chat's sends. A client needs this for what is sent after its request has ended, such as
/// a plugin's follow-up or a finalize notice.
pub(crate) async fn sends(
    State(app): Shared,
    Path(chat_id): Path<String>,
    page: Result<Query<Page>, QueryRejection>,
) -> Result<Json<Value>> {
    let after = page
        .map_err(|_| Problem::bad_request("the only parameter is `after`, the id of a send"))?
        .after;
    let sends = app
        .gateway
        .store()
        .sends_to_http(chat_id, after, MAX_LISTED)
        .await?;
    Ok(Json(sends.iter().map(views::send).collect()))
}
