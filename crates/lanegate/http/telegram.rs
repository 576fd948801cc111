//! `POST /telegram` and `POST /telegram/ACCOUNT`.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use lanegate_core::Account;
use lanegate_telegram::Undelivered;

use super::problem::{Problem, Result};
use super::{Shared, request};
use crate::alerts::same;

pub(super) async fn post(
    State(app): Shared,
    account: Option<Path<String>>,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let webhook =
        app.doors().telegram.get(account.as_deref().map_or(Account::DEFAULT, String::as_str)).cloned();
    let webhook = webhook.ok_or_else(|| Problem::not_found("this account has no webhook_url"))?;
    let given = headers.get("x-telegram-bot-api-secret-token").and_then(|value| value.to_str().ok());
    if !given.is_some_and(|given| same(given, webhook.secret())) {
        return Err(Problem::unauthorized("X-Telegram-Bot-Api-Secret-Token does not match webhook_secret"));
    }
    webhook.deliver(&String::from_utf8_lossy(&request::bytes(body).await?)).await.map_err(|why| match why {
        Undelivered::NoUpdate => Problem::bad_request("expected an update, with its `update_id`"),
        Undelivered::NotStored => Problem::not_stored(),
    })
}
