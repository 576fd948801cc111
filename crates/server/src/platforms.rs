//! The webhooks of platforms: `GET` and `POST` at `/platforms/NAME` and `/platforms/NAME/ACCOUNT`.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use lanegate_core::webhook::{Request, Verdict, Webhook};
use lanegate_core::{Account, Platform};
use lanegate_store::MAX_RELAYED;
use serde::Deserialize;
use tokio::time::timeout;

use super::problem::{Problem, Result};
use super::rate::{Counted, LOG_QUOTA};
use super::{App, Shared, request};

const VERIFY_TIMEOUT: Duration = Duration::from_secs(10);

type HttpRequest = axum::extract::Request;

/// The parameters of a webhook's path.
#[derive(Deserialize)]
struct Target {
    platform: String,
    account: Option<String>,
}

/// `short_paths` are the platforms that are also served without `/platforms`.
pub(crate) fn routes(short_paths: &[&'static str]) -> Router<Arc<App>> {
    let handler = async |State(app): Shared, Path(target): Path<Target>, request: HttpRequest| {
        serve(&app, &target.platform, target.account, request).await
    };
    let mut router = Router::new()
        .route("/platforms/{platform}", get(handler).post(handler))
        .route(
            "/platforms/{platform}/{account}",
            get(handler).post(handler),
        );
    for &platform in short_paths {
        let handler =
            move |State(app): Shared, name: Option<Path<String>>, request: HttpRequest| {
                let name = name.map(|Path(name)| name);
                async move { serve(&app, platform, name, request).await }
            };
        router = router
            .route(&format!("/{platform}"), get(handler).post(handler))
            .route(
                &format!("/{platform}/{{account}}"),
                get(handler).post(handler),
            );
    }
    router
}

async fn serve(
    app: &App,
    platform: &str,
    name: Option<String>,
    request: HttpRequest,
) -> Result<Response> {
    let name = name.as_deref().unwrap_or(Account::DEFAULT_NAME);
    let account = Account::new(Platform::new(platform), name);
    let adapter = app.gateway.adapter(&account);
    let Some(webhook) = adapter.as_ref().and_then(|adapter| adapter.webhook()) else {
        return Err(Problem::not_found(
            "the config has no such account with a webhook",
        ));
    };
    let (request, _place) = read(request).await?;
    let problem = match verify(webhook, &request).await {
        Verdict::Accept => {
            if store(app, &account, webhook, &request).await? {
                return Ok(StatusCode::OK.into_response());
            }
            let reason = format!("{MAX_RELAYED} requests are waiting already. Try again later");
            Problem(StatusCode::SERVICE_UNAVAILABLE, reason)
        }
        Verdict::Answer {
            content_type, body, ..
        } => {
            return Ok(([(CONTENT_TYPE, content_type)], body).into_response());
        }
        Verdict::Reject { status, reason, .. } => {
            let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
            let secrets = &app.gateway.services().settings.secrets;
            Problem(status, secrets.redact(&reason).into_owned())
        }
        other => Problem(
            StatusCode::NOT_IMPLEMENTED,
            format!("unknown verdict {other:?}"),
        ),
    };
    // Anyone can cause these lines, so their rate is limited.
    if app
        .rate_limits
        .allow(Counted::WebhookLog(account.clone()), LOG_QUOTA)
    {
        tracing::warn!("a request for {account} was refused: {}", problem.1);
    }
    Err(problem)
}

async fn verify(webhook: &dyn Webhook, request: &Request) -> Verdict {
    let verdict = timeout(VERIFY_TIMEOUT, webhook.verify(request)).await;
    verdict.unwrap_or_else(|_| {
        let seconds = VERIFY_TIMEOUT.as_secs();
        Verdict::unavailable(format!("checking the request timed out after {seconds} s"))
    })
}

/// Stores an accepted request for each of the platform's accounts that takes it, or else for the one
/// that it has reached. Returns false if one of them has no room for it.
async fn store(app: &App, first: &Account, own: &dyn Webhook, request: &Request) -> Result<bool> {
    let services = app.gateway.services();
    let is_sibling = |other: &&Account| other.platform() == first.platform() && *other != first;
    let mut is_taken = false;
    let mut have_room = true;
    for account in services.settings.policies.keys().filter(is_sibling) {
        let adapter = app.gateway.adapter(account);
        if let Some(webhook) = adapter.as_ref().and_then(|adapter| adapter.webhook())
            && webhook.is_addressed_by(request)
            && verify(webhook, request).await == Verdict::Accept
        {
            is_taken = true;
            have_room &= app.gateway.relay(account.clone(), webhook, request).await?;
        }
    }
    if !is_taken || own.is_addressed_by(request) {
        have_room &= app.gateway.relay(first.clone(), own, request).await?;
    }
    Ok(have_room)
}

async fn read(http: HttpRequest) -> Result<(Request, request::Place)> {
    let (head, body) = http.into_parts();
    let (mut request, place) = if head.method == Method::POST {
        let (bytes, place) = request::bytes(body).await?;
        (Request::post(bytes), place)
    } else {
        (Request::get(), None)
    };
    for (name, value) in &head.headers {
        request = request.with_header(name.as_str(), String::from_utf8_lossy(value.as_bytes()));
    }
    let query = head.uri.query().unwrap_or_default();
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        request = request.with_query(name, value);
    }
    Ok((request, place))
}
