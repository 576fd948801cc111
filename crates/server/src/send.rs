//! `POST /v1/send`, which puts a reply into the outbox.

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

use super::problem::{Problem, Result, stored_in_time};
use super::request::{self, Id};
use super::{App, Shared};

/// This is longer than the usual deadline of a send hook.
const DEADLINE: Duration = Duration::from_secs(60);
const TIMED_OUT: &str = "the send was not stored in time. Try again, with the same idempotency key";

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

/// A [`Route`] as a client writes it, where ids may be numbers. Unknown fields are refused, because
/// a misspelt `thread_id` would send to the whole chat.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRoute {
    platform: Id,
    account: Option<Id>,
    chat_id: Id,
    thread_id: Option<Id>,
}

impl From<WrittenRoute> for Route {
    fn from(written: WrittenRoute) -> Self {
        let name = match &written.account {
            Some(name) => &name.0,
            None => Account::DEFAULT_NAME,
        };
        let account = Account::new(Platform::new(&written.platform.0), name);
        let route = Route::new(account, written.chat_id.0);
        match written.thread_id {
            Some(thread) => route.with_thread(thread.0),
            None => route,
        }
    }
}

pub(crate) async fn post(
    State(app): Shared,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    let (send, _place) = request::fields::<Send>(body).await?;
    let key = request::idempotency_key(send.idempotency_key, &headers)?;
    let text = request::not_blank(send.text)?;
    let to = match (send.route, send.session) {
        (Some(route), None) => Recipient::Route(route.into()),
        (None, Some(name)) => find_session(&app, name).await?,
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

    let reply = if send.plain {
        Reply::plain(text)
    } else {
        Reply::markdown(text)
    };
    // On a node, a send waits while the store is unreachable. Check first, so that the client gets
    // an error at once.
    if app.gateway.store().is_shared() {
        stored_in_time(app.gateway.store().flush(), None).await?;
    }
    let services = app.gateway.services();
    let posting = timeout(
        DEADLINE,
        lanegate_pipeline::post_from_outside(&services, &to, reply, key.as_deref()),
    );
    let posted = posting
        .await
        .map_err(|_| Problem(StatusCode::SERVICE_UNAVAILABLE, TIMED_OUT.to_owned()))??;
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

async fn find_session(app: &App, id_or_key: String) -> Result<Recipient> {
    match app.gateway.store().find_session(id_or_key).await? {
        Some(found) => Ok(Recipient::Session(found.session.source.into())),
        None => Err(Problem::not_found(
            "no session has that id or key; `lanegate sessions` lists them",
        )),
    }
}
