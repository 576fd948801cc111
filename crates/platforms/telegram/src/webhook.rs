//! Webhook mode: checking Telegram's requests, and keeping the webhook registered.

use std::time::{Duration, UNIX_EPOCH};

use lanegate_adapter::connector::{Request, Secret, Url, Verdict, Webhook};
use lanegate_adapter::{Failure, FailureKind, excerpt};
use lanegate_core::{AdapterError, Batch, Health, Inbox, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::api::Api;
use crate::poll::parse_update;
use crate::{Telegram, held, update};

/// The cursor with the URL that this gateway last registered.
const URL_CURSOR: &str = "webhook_url";
const SECRET_HEADER: &str = "X-Telegram-Bot-Api-Secret-Token";
const CHECK_GAP: Duration = Duration::from_secs(20);
/// Telegram tries a failing webhook again about once a minute.
const ERROR_IS_RECENT_FOR: Duration = Duration::from_secs(180);

/// Where Telegram should send updates, and the secret that it should send with them.
pub(crate) struct Registration {
    pub(crate) url: Url,
    pub(crate) secret: Secret,
}

/// The result of `getWebhookInfo`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct WebhookInfo {
    /// Empty if the bot has no webhook.
    pub(crate) url: String,
    pending_update_count: u64,
    /// In seconds since the Unix epoch.
    last_error_date: u64,
    last_error_message: String,
}

#[async_trait]
impl Webhook for Telegram {
    async fn verify(&self, request: &Request) -> Verdict {
        let Some(registration) = &self.registration else {
            return Verdict::not_found("this account has no webhook_url");
        };
        let given = request.header(SECRET_HEADER).unwrap_or_default();
        if !registration.secret.matches(given) {
            return Verdict::unauthorized(format!("{SECRET_HEADER} does not match webhook_secret"));
        }
        match update_in(request) {
            Some(_) => Verdict::Accept,
            None => Verdict::bad_request("expected an update, with its `update_id`"),
        }
    }

    async fn ingest(&self, request: Request, inbox: &Inbox) -> Result<(), AdapterError> {
        match update_in(&request) {
            Some(update) => held::add(self, inbox, update).await,
            None => Ok(()),
        }
    }
}

fn update_in(request: &Request) -> Option<Value> {
    let update = parse_update(&String::from_utf8_lossy(request.body()))?;
    update["update_id"].is_i64().then_some(update)
}

impl Registration {
    /// Registers the webhook, and then keeps asking Telegram whether its deliveries succeed.
    pub(crate) async fn maintain(&self, api: &Api, inbox: &Inbox) -> Result<(), AdapterError> {
        remember_url(inbox, self.url.as_str()).await?;
        self.register(api).await?;
        inbox.report(Health::Connected);
        loop {
            sleep(CHECK_GAP).await;
            // The gateway forgets a cursor that is not set for a long time.
            remember_url(inbox, self.url.as_str()).await?;
            let health = match api.webhook_info().await {
                Ok(info) if info.url != self.url.as_str() => {
                    let message = "another program has changed the bot's webhook";
                    return Err(AdapterError::passing(message));
                }
                Ok(info) => match info.delivery_problem() {
                    Some(problem) => Health::Degraded(problem),
                    None => Health::Connected,
                },
                Err(failure) if *failure.kind() == FailureKind::Unauthorized => {
                    return Err(failure.into());
                }
                Err(failure) => Health::Degraded(failure.to_string()),
            };
            inbox.report(health);
        }
    }

    async fn register(&self, api: &Api) -> Result<(), AdapterError> {
        let request = json!({
            "url": self.url.as_str(),
            "secret_token": self.secret.expose(),
            "allowed_updates": update::KINDS,
        });
        match api.call::<Value>("setWebhook", &request).await {
            Ok(_) => Ok(()),
            Err(failure) if failure.is_rejected() => Err(AdapterError::passing(format!(
                "Telegram has refused webhook_url: {failure}"
            ))),
            Err(failure) => Err(failure.into()),
        }
    }
}

/// Before polling, removes a webhook that this gateway has set. Another program's webhook is left
/// alone.
pub(crate) async fn unregister(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    let own_url = inbox.cursor(URL_CURSOR).await?.unwrap_or_default();
    if own_url.is_empty() {
        return Ok(());
    }
    let api = &telegram.api;
    if api.webhook_info().await?.url == own_url {
        api.call::<Value>("deleteWebhook", &json!({})).await?;
    }
    remember_url(inbox, "").await
}

async fn remember_url(inbox: &Inbox, url: &str) -> Result<(), AdapterError> {
    let mut batch = Batch::default();
    batch.set_cursor(URL_CURSOR, url);
    Ok(inbox.accept(batch).await?)
}

impl WebhookInfo {
    /// Why Telegram cannot deliver, if it has recently failed to.
    pub(crate) fn delivery_problem(&self) -> Option<String> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let failed_at = Duration::from_secs(self.last_error_date);
        let is_recent = now.saturating_sub(failed_at) < ERROR_IS_RECENT_FOR;
        if !is_recent || self.pending_update_count == 0 {
            return None;
        }
        let reason = excerpt(&self.last_error_message, 200);
        Some(format!(
            "Telegram cannot deliver to the webhook ({reason}). \
             Check webhook_url and the proxy behind it"
        ))
    }
}

impl Api {
    pub(crate) async fn webhook_info(&self) -> Result<WebhookInfo, Failure> {
        self.call("getWebhookInfo", &json!({})).await
    }
}
