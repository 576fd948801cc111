//! `POST /telegram` and `POST /telegram/ACCOUNT`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use futures_util::future::join_all;
use lanegate_core::{Account, Platform};
use lanegate_store::{Store, StoreError};
use lanegate_telegram::{Undelivered, Webhook};

use super::problem::{Problem, Result};
use super::{App, Shared, request};
use crate::alerts::same;

/// Up to this many, `join_all` polls in order.
const HANDED_AT_ONCE: u32 = 30;

pub(super) async fn post(
    State(app): Shared,
    account: Option<Path<String>>,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let name = account.as_deref().map_or(Account::DEFAULT, String::as_str);
    let webhook = app.doors().telegram.get(name).cloned();
    let webhook = webhook.ok_or_else(|| Problem::not_found("this account has no webhook_url"))?;
    let given = headers.get("x-telegram-bot-api-secret-token").and_then(|value| value.to_str().ok());
    if !given.is_some_and(|given| same(given, webhook.secret())) {
        return Err(Problem::unauthorized("X-Telegram-Bot-Api-Secret-Token does not match webhook_secret"));
    }
    let body = String::from_utf8_lossy(&request::bytes(body).await?).into_owned();
    // A load balancer may bring it to any node. The holder's own take the same way, so that all keep their order.
    if app.gateway.store().is_shared() && Webhook::is_update(&body) {
        return Ok(app.gateway.store().relay(Account::new(Platform::TELEGRAM, name), body).await?);
    }
    webhook.deliver(&body).await.map_err(|why| match why {
        Undelivered::NoUpdate => Problem::bad_request("expected an update, with its `update_id`"),
        Undelivered::NotStored => Problem::not_stored(),
    })
}

/// Hands the updates that nodes have taken to the adapters of the accounts that this one holds.
pub(super) async fn take_relayed(app: Arc<App>) {
    let (gateway, doors) = (&app.gateway, app.doors());
    let accounts =
        doors.telegram.iter().filter(|_| gateway.store().is_shared()).map(async |(name, webhook)| {
            let account = Account::new(Platform::TELEGRAM, name);
            loop {
                let relayed = gateway.relayed();
                if !(gateway.holds(&account)
                    && hand_over(gateway.store(), &account, webhook).await.unwrap_or(false))
                {
                    relayed.await;
                }
            }
        });
    join_all(accounts).await;
}

/// Says whether there were any. One that is handed over twice is dropped as a copy.
async fn hand_over(store: &Store, account: &Account, webhook: &Webhook) -> Result<bool, StoreError> {
    let updates = store.relayed(account.clone(), HANDED_AT_ONCE).await?;
    let results = join_all(updates.iter().map(|(_, body)| webhook.deliver(body))).await;
    let taken = updates.iter().zip(results).filter(|(_, result)| *result != Err(Undelivered::NotStored));
    let numbers = Vec::from_iter(taken.map(|((number, _), _)| *number));
    if numbers.is_empty() {
        return Ok(false);
    }
    store.forget_relayed(numbers).await.map(|()| true)
}
