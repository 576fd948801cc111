//! `POST /telegram` and `POST /telegram/ACCOUNT`.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use lanegate_alerts::same;
use lanegate_core::{Account, Platform};
use lanegate_telegram::{Undelivered, Webhook};

use super::problem::{Problem, Result};
use super::{Shared, request};

pub(crate) async fn post(
    State(app): Shared,
    account: Option<Path<String>>,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let name = account
        .as_deref()
        .map_or(Account::DEFAULT_NAME, String::as_str);
    let webhook = app.endpoints().telegram.get(name).cloned();
    let webhook = webhook.ok_or_else(|| Problem::not_found("this account has no webhook_url"))?;
    let given = headers
        .get("x-telegram-bot-api-secret-token")
        .and_then(|value| value.to_str().ok());
    if !given.is_some_and(|given| same(given, webhook.secret())) {
        return Err(Problem::unauthorized(
            "X-Telegram-Bot-Api-Secret-Token does not match webhook_secret",
        ));
    }
    let body = String::from_utf8_lossy(&request::bytes(body).await?).into_owned();
    // A load balancer may bring it to any node. The holder's own take the same way, so that all keep their order.
    if app.gateway.store().is_shared() && Webhook::is_update(&body) {
        return Ok(app
            .gateway
            .store()
            .relay(Account::new(Platform::TELEGRAM, name), body)
            .await?);
    }
    webhook.deliver(&body).await.map_err(|why| match why {
        Undelivered::NoUpdate => Problem::bad_request("expected an update, with its `update_id`"),
        Undelivered::NotStored => Problem::not_stored(),
    })
}
