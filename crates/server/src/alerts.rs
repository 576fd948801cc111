//! `POST /alerts/NAME`, which turns another service's alert into a message.

use std::num::NonZeroU32;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use governor::Quota;
use lanegate_alerts::{Received, Sender, Source, Unverified};
use lanegate_core::{Batch, Inbox};
use lanegate_util::Millis;
use serde_json::{Value, json};

use super::problem::{Problem, Result};
use super::rate::{Counted, LOG_QUOTA};
use super::{App, Shared, request};

/// Most senders do not try again after a 429, so this is far above what people could read.
const ALERTS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(600).unwrap();

/// What became of an alert that was not refused.
struct Handled {
    /// Its label in the metrics.
    result: &'static str,
    status: StatusCode,
    body: Value,
}

impl Handled {
    fn ignored(body: Value) -> Self {
        Self {
            result: "ignored",
            status: StatusCode::OK,
            body,
        }
    }
}

pub(crate) async fn post(
    State(app): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    let endpoints = app.endpoints();
    let Some(source) = endpoints.alerts.get(&name) else {
        return Err(Problem::not_found("the config has no such [alerts.NAME]"));
    };
    let handled = handle(&app, source, &headers, body).await;
    let result = match &handled {
        Ok(handled) => handled.result,
        Err(Problem(StatusCode::UNAUTHORIZED, _)) => "unverified",
        Err(_) => "refused",
    };
    app.gateway.services().metrics().alert_came(&name, result);
    // Anyone can cause these lines, so their rate is limited.
    if let Err(Problem(_, reason)) = &handled
        && app
            .rate_limits
            .allow(Counted::AlertLog(name.clone()), LOG_QUOTA)
    {
        tracing::warn!("an alert for {name} was refused: {reason}");
    }
    handled.map(|handled| (handled.status, Json(handled.body)))
}

async fn handle(app: &App, source: &Source, headers: &HeaderMap, body: Body) -> Result<Handled> {
    let (bytes, _place) = request::bytes(body).await?;
    source
        .verify(headers, &bytes, Millis::now())
        .map_err(|Unverified(reason)| Problem::unauthorized(reason))?;
    let counted = Counted::Alerts(source.name.clone());
    if !app
        .rate_limits
        .allow(counted, Quota::per_minute(ALERTS_PER_MINUTE))
    {
        return Err(Problem::too_many(format!(
            "this source is over {ALERTS_PER_MINUTE} alerts a minute"
        )));
    }
    let account = source.chat.account();
    if !app.gateway.serves(account) {
        let reason = format!("the gateway has no account {account}");
        return Err(Problem(StatusCode::SERVICE_UNAVAILABLE, reason));
    }

    let received = source.receive(headers, &parse(source, &bytes)?);
    match received.map_err(Problem::bad_request)? {
        Received::Challenge(challenge) => Ok(Handled::ignored(json!({ "challenge": challenge }))),
        Received::Alert(message) => {
            let id = message.message_id().to_owned();
            let is_new = app.gateway.accept(*message, true).await?;
            let result = if is_new { "accepted" } else { "duplicate" };
            Ok(Handled {
                result,
                status: StatusCode::ACCEPTED,
                body: json!({ "status": result, "message_id": id }),
            })
        }
        Received::PassedOver { id, reason } => {
            let mut batch = Batch::default();
            batch.pass_over(&id, Some(source.chat.chat_id()), &reason);
            let inbox = Inbox::new(app.gateway.ingest(account.clone()));
            inbox
                .accept(batch)
                .await
                .map_err(|_| Problem::not_stored())?;
            let body = json!({ "status": "ignored", "reason": reason });
            Ok(Handled::ignored(body))
        }
    }
}

/// Reads the body as JSON. By default, GitHub sends it inside a form.
fn parse(source: &Source, body: &[u8]) -> Result<Value> {
    if source.sender == Sender::GitHub
        && body.starts_with(b"payload=")
        && let Some((_, payload)) = url::form_urlencoded::parse(body).next()
    {
        return request::json(payload.as_bytes());
    }
    request::json(body)
}
