//! `POST /v1/messages`: HTTP as a platform, whose messages take the same way as any other's.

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
use lanegate_store::{Chat, DeliveryState, Explanation, Filter, OutboxRow};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::problem::{Problem, Result};
use super::request::{self, Id};
use super::{App, Shared};
use crate::views;

pub(crate) const MAX_WAIT: Duration = Duration::from_secs(300);
const MAX_LISTED: u32 = 100;

/// A send to one of these chats is delivered by staying in the store, where its client fetches it.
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
    let Message {
        chat_id,
        user_id,
        text,
        user_name,
        idempotency_key,
        wait_seconds,
    } = request::fields(body).await?;
    let key = request::idempotency_key(idempotency_key, &headers)?;
    let key = key.unwrap_or_else(|| format!("{:032x}", rand::random::<u128>()));
    let source =
        SessionSource::new(ApiChats.account(), ChatType::Dm, chat_id.0).with_user(user_id.0);
    let source = user_name
        .into_iter()
        .fold(source, |source, name| source.with_user_name(name.0));

    let wait = wait_seconds.map_or(MAX_WAIT, |seconds| {
        Duration::from_secs(seconds).min(MAX_WAIT)
    });
    let crowded = |_| {
        Problem::too_many(
            "too many requests are waiting for answers. Try again, or set wait_seconds to 0",
        )
    };
    let _waiting = app
        .waiting
        .try_acquire_many((!wait.is_zero()).into())
        .map_err(crowded)?;
    let chat = Chat::from(&source.route());
    let is_new = app
        .gateway
        .accept(Inbound::new(source, &key, request::not_blank(text)?), false)
        .await?;
    let id = app
        .gateway
        .store()
        .stored_as(chat, key.clone())
        .await?
        .ok_or_else(gone)?;

    let message = outcome(&app, id, Instant::now() + wait).await?;
    let is_reply = |send: &&OutboxRow| {
        send.route == message.route
            && !matches!(send.state, DeliveryState::Dropped | DeliveryState::Held)
    };
    let answer = json!({
        "outcome": message.outcome,
        "replies": Vec::from_iter(message.sends.iter().filter(is_reply).map(|send| &send.text)),
        "inbox_id": id,
        "idempotency_key": key,
        "duplicate": !is_new,
    });
    let is_held = message
        .sends
        .iter()
        .any(|send| send.state == DeliveryState::Held);
    let is_complete = message.outcome != Outcome::Pending && !is_held;
    Ok((
        if is_complete {
            StatusCode::OK
        } else {
            StatusCode::ACCEPTED
        },
        Json(answer),
    ))
}

/// Waits for it, but not while its turn waits for a person, who can only be asked through this very answer.
async fn outcome(app: &App, id: InboxId, deadline: Instant) -> Result<Explanation> {
    let mut watch = app.gateway.watch(id);
    loop {
        let is_asking = app.gateway.services().prompts.askers().contains(&id);
        let found = app
            .gateway
            .store()
            .explain(
                Filter {
                    inbox_id: Some(id),
                    ..Filter::default()
                },
                1,
            )
            .await?;
        let message = found.into_iter().next().ok_or_else(gone)?;
        if message.outcome != Outcome::Pending
            || is_asking
            || message.is_asking
            || Instant::now() >= deadline
            || app.closing.is_cancelled()
        {
            return Ok(message);
        }
        drop(
            tokio::time::timeout_at(deadline, app.closing.run_until_cancelled(watch.changed()))
                .await,
        );
    }
}

fn gone() -> Problem {
    Problem(StatusCode::GONE, "the message has been erased".to_owned())
}

/// For what comes after a request has ended, such as a plugin's follow-up or a finalize notice.
pub(crate) async fn sends(
    State(app): Shared,
    Path(chat_id): Path<String>,
    page: Result<Query<Page>, QueryRejection>,
) -> Result<Json<Value>> {
    let after = page
        .map_err(|_| Problem::bad_request("the one parameter is `after`, the id of a send"))?
        .after;
    let sends = app
        .gateway
        .store()
        .sends_to_http(chat_id, after, MAX_LISTED)
        .await?;
    Ok(Json(sends.iter().map(views::send).collect()))
}
