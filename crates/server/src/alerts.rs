//! `POST /alerts/NAME`.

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

type Answer = (StatusCode, Json<Value>);

pub(crate) async fn post(
    State(app): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Answer> {
    let endpoints = app.endpoints();
    let source = endpoints
        .alerts
        .get(&name)
        .ok_or_else(|| Problem::not_found("the config has no such [alerts.NAME]"))?;
    let taken = take(&app, source, &headers, body).await;
    let result = match &taken {
        Ok((result, _)) => result,
        Err(Problem(StatusCode::UNAUTHORIZED, _)) => "unverified",
        Err(_) => "refused",
    };
    app.gateway.services().metrics().alert_came(&name, result);
    // Anyone can cause these lines, so they are few.
    if let Err(Problem(_, why)) = &taken
        && app
            .rate_limits
            .allow(Counted::AlertLog(name.clone()), LOG_QUOTA)
    {
        tracing::warn!("an alert for {name} was refused: {why}");
    }
    taken.map(|(_, answer)| answer)
}

async fn take(
    app: &App,
    source: &Source,
    headers: &HeaderMap,
    body: Body,
) -> Result<(&'static str, Answer)> {
    let bytes = request::bytes(body).await?;
    source
        .verify(headers, &bytes, Millis::now())
        .map_err(|Unverified(why)| Problem::unauthorized(why))?;
    let quota = Quota::per_minute(ALERTS_PER_MINUTE);
    if !app
        .rate_limits
        .allow(Counted::Alerts(source.name.to_string()), quota)
    {
        return Err(Problem::too_many(format!(
            "this source is over {ALERTS_PER_MINUTE} alerts a minute"
        )));
    }
    if !app.gateway.serves(source.chat.account()) {
        let why = format!(
            "{} is new in the config, and takes a restart",
            source.chat.account()
        );
        return Err(Problem(StatusCode::SERVICE_UNAVAILABLE, why));
    }
    // A new webhook on GitHub sends a form unless it is told otherwise.
    let is_form = source.sender == Sender::GitHub && bytes.starts_with(b"payload=");
    let in_form = url::form_urlencoded::parse(&bytes)
        .take(is_form.into())
        .next();
    let body = request::json(
        in_form
            .as_ref()
            .map_or(&bytes, |(_, payload)| payload.as_bytes()),
    )?;

    let (result, id) = match source
        .receive(headers, &body)
        .map_err(Problem::bad_request)?
    {
        Received::Challenge(challenge) => {
            return Ok((
                "ignored",
                (StatusCode::OK, Json(json!({ "challenge": challenge }))),
            ));
        }
        Received::Alert(message) => {
            let id = message.message_id().to_owned();
            (
                if app.gateway.accept(*message, true).await? {
                    "accepted"
                } else {
                    "duplicate"
                },
                id,
            )
        }
        Received::PassedOver { id, reason } => {
            let (mut batch, inbox) = (
                Batch::default(),
                Inbox::new(app.gateway.ingest(source.chat.account().clone())),
            );
            batch.pass_over(&id, Some(source.chat.chat_id()), &reason);
            inbox
                .accept(batch)
                .await
                .map_err(|_| Problem::not_stored())?;
            return Ok((
                "ignored",
                (
                    StatusCode::OK,
                    Json(json!({ "status": "ignored", "reason": reason })),
                ),
            ));
        }
    };
    Ok((
        result,
        (
            StatusCode::ACCEPTED,
            Json(json!({ "status": result, "message_id": id })),
        ),
    ))
}
