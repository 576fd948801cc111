//! `POST /v1/send`.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use lanegate_core::{Account, Platform, Reply, Route, WEBHOOK_PLATFORM};
use lanegate_pipeline::{Posted, Recipient};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Shared;
use super::problem::{Problem, Result};
use super::request::{self, Id};

/// Above the usual deadline of a send hook.
const DEADLINE: Duration = Duration::from_secs(60);
const LATE: &str = "the send was not stored in time. Try again, with the same idempotency key";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Send {
    route: Option<WrittenRoute>,
    /// A session's id, or the key of an open one.
    session: Option<String>,
    text: String,
    #[serde(default)]
    plain: bool,
    idempotency_key: Option<Id>,
}

/// A [`Route`] as it is stored, but its ids may be numbers. A misspelt `thread_id` must not widen the audience.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRoute {
    platform: Id,
    account: Option<Id>,
    chat_id: Id,
    thread_id: Option<Id>,
}

pub(crate) async fn post(
    State(app): Shared,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    let Send {
        route,
        session,
        text,
        plain,
        idempotency_key,
    } = request::fields(body).await?;
    let (key, text) = (
        request::idempotency_key(idempotency_key, &headers)?,
        request::not_blank(text)?,
    );
    let to = match (route, session) {
        (
            Some(WrittenRoute {
                platform,
                account,
                chat_id,
                thread_id,
            }),
            None,
        ) => {
            let name = account
                .as_ref()
                .map_or(Account::DEFAULT_NAME, |name| &name.0);
            let chat = Route::new(Account::new(Platform::new(&platform.0), name), chat_id.0);
            Recipient::Route(
                thread_id
                    .into_iter()
                    .fold(chat, |chat, thread| chat.with_thread(thread.0)),
            )
        }
        (None, Some(name)) => {
            let unknown = || {
                Problem::not_found("no session has that id or key; `lanegate sessions` lists them")
            };
            Recipient::Session(
                app.gateway
                    .store()
                    .find_session(name)
                    .await?
                    .ok_or_else(unknown)?
                    .session
                    .source
                    .into(),
            )
        }
        _ => return Err(Problem::bad_request("give either a `route` or a `session`")),
    };
    let route = to.route();
    if !app.gateway.serves(route.account())
        || route.account().platform().as_str() == WEBHOOK_PLATFORM
    {
        return Err(Problem::not_found(format!(
            "the gateway has no account {}",
            route.account()
        )));
    }

    let reply = if plain {
        Reply::plain(text)
    } else {
        Reply::markdown(text)
    };
    // A node's send would wait for the store to return, and the client should hear at once.
    if app.gateway.store().is_shared() {
        app.gateway.store().flush().await?;
    }
    let services = app.gateway.services();
    let posting = timeout(
        DEADLINE,
        lanegate_pipeline::post_from_outside(&services, &to, reply, key.as_deref()),
    );
    let posted = posting
        .await
        .map_err(|_| Problem(StatusCode::SERVICE_UNAVAILABLE, LATE.to_owned()))??;
    let status = if posted == Posted::Dropped {
        StatusCode::OK
    } else {
        StatusCode::ACCEPTED
    };
    Ok((
        status,
        Json(json!({ "status": posted.to_string(), "route": route })),
    ))
}
