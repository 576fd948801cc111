//! Outgoing webhooks, with Hermes's bodies, headers and signature.

use std::time::{Duration, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use lanegate_core::{BoxError, Receipt, SendError, TurnHook, async_trait};
use lanegate_hooks::{EventWebhooks, GatewayEvent, HookState, Listed, PluginReport};
use lanegate_util::causes;
use reqwest::header::{HeaderMap, HeaderName};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use url::Url;

use crate::hermes::{self, Event, payload, turn};

/// The longest wait that a receiver can ask for with `Retry-After`.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
const SIGNATURE_HEADER: &str = "X-Hermes-Signature-256";

/// One outgoing webhook. It does not implement `Debug`, because its URL can hold a secret too.
pub struct Webhook {
    /// The address of its rows in the outbox.
    pub id: String,
    pub profile: String,
    pub url: Url,
    pub secret: String,
    pub events: Vec<String>,
    pub timeout: Duration,
}

impl Webhook {
    /// An id that stays the same when the config is reordered, and shows no more of the URL than
    /// its host.
    pub fn default_id(profile: &str, url: &Url) -> String {
        let hash = hex::encode(Sha256::digest(format!("{profile} {url}")));
        format!("{}-{hash:.8}", url.host_str().unwrap_or_default())
    }

    /// Whether a webhook that is subscribed to this event would ever be called.
    pub fn state_of(event: &str) -> HookState {
        match hermes::state_of(event) {
            HookState::Active if !is_carried(event) => HookState::Faulty(format!(
                "webhooks do not carry `{event}`; docs/webhooks.md lists their events"
            )),
            state => state,
        }
    }

    fn request(&self, client: &Client, body: &str) -> Result<RequestBuilder, BoxError> {
        let fields: Value = serde_json::from_str(body)?;
        let event = fields["hook_event_name"].as_str().unwrap_or_default();
        let delivery_id = fields["delivery_id"].as_str().unwrap_or_default();
        Ok(client
            .post(self.url.clone())
            .header("Content-Type", "application/json")
            .header("User-Agent", "Hermes-Agent-Outbound-Webhook")
            .header("X-Hermes-Event", event)
            .header("X-Hermes-Delivery", delivery_id)
            .header(SIGNATURE_HEADER, signature(&self.secret, body)?)
            .timeout(self.timeout)
            .body(body.to_owned()))
    }

    fn report(&self) -> PluginReport {
        PluginReport {
            name: self.id.clone(),
            profile: self.profile.clone(),
            kind: "webhook",
            path: None,
            hooks: self
                .events
                .iter()
                .map(|event| Listed {
                    name: event.clone(),
                    state: Self::state_of(event),
                })
                .collect(),
            ..PluginReport::default()
        }
    }
}

/// A webhook that only one plugin posts to, with bodies of its own.
pub struct OwnWebhook {
    pub profile: String,
    pub plugin: String,
    pub name: String,
    pub url: Url,
    pub secret: Option<String>,
    pub headers: HeaderMap,
    pub timeout: Duration,
}

impl OwnWebhook {
    /// Adds a header to every post. Returns false if its name or its value is not valid.
    pub fn add_header(&mut self, name: &str, value: &str) -> bool {
        let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) else {
            return false;
        };
        self.headers.insert(name, value);
        true
    }

    /// The address of its rows in the outbox.
    fn id(&self) -> String {
        format!("{}/{}/{}", self.profile, self.plugin, self.name)
    }

    /// `row` is the post's id, a space, and its body.
    fn request(&self, client: &Client, row: &str) -> Result<RequestBuilder, BoxError> {
        let (delivery_id, body) = row.split_once(' ').ok_or("the post has no id")?;
        let mut request = client
            .post(self.url.clone())
            .header("Content-Type", "application/json")
            .header("User-Agent", "Lanegate")
            .header("Idempotency-Key", delivery_id)
            .headers(self.headers.clone())
            .timeout(self.timeout);
        if let Some(secret) = &self.secret {
            request = request.header(SIGNATURE_HEADER, signature(secret, body)?);
        }
        Ok(request.body(body.to_owned()))
    }
}

/// The webhooks of one config, which share an HTTP client.
pub struct Webhooks {
    all: Vec<Webhook>,
    own: Vec<OwnWebhook>,
    client: OnceCell<reqwest::Client>,
}

impl Webhooks {
    pub fn new(all: Vec<Webhook>, own: Vec<OwnWebhook>) -> Self {
        Self {
            all,
            own,
            client: OnceCell::new(),
        }
    }

    fn subscribed(&self, profile: &str, event: &str) -> impl Iterator<Item = &Webhook> {
        self.all.iter().filter(move |webhook| {
            webhook.profile == profile && webhook.events.iter().any(|name| name == event)
        })
    }

    async fn client(&self) -> Result<&reqwest::Client, BoxError> {
        // A redirect would take a signed body to a host that the config does not name.
        let build = || reqwest::Client::builder().redirect(Policy::none()).build();
        // Building a client reads the system's certificates, which blocks.
        self.client
            .get_or_try_init(async || Ok(spawn_blocking(build).await??))
            .await
    }

    /// Returns `None` if the config has no webhook with this id.
    async fn send(&self, id: &str, body: &str) -> Result<Option<reqwest::Response>, BoxError> {
        let client = self.client().await?;
        let request = if let Some(webhook) = self.all.iter().find(|webhook| webhook.id == id) {
            webhook.request(client, body)?
        } else if let Some(webhook) = self.own.iter().find(|webhook| webhook.id() == id) {
            webhook.request(client, body)?
        } else {
            return Ok(None);
        };
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        Ok(Some(response))
    }
}

#[async_trait]
impl EventWebhooks for Webhooks {
    fn wants(&self, profile: &str, event: &str) -> bool {
        self.subscribed(profile, event).next().is_some()
    }

    fn bodies(&self, profile: &str, event: GatewayEvent<'_>) -> Vec<(String, String)> {
        self.subscribed(profile, event.name())
            .map(|webhook| (webhook.id.clone(), body(profile, event)))
            .collect()
    }

    fn own(&self, profile: &str, plugin: &str, name: &str, json: &str) -> Option<(String, String)> {
        let webhook = self.own.iter().find(|webhook| {
            webhook.profile == profile && webhook.plugin == plugin && webhook.name == name
        })?;
        Some((webhook.id(), format!("{} {json}", new_delivery_id())))
    }

    fn reports(&self) -> Vec<PluginReport> {
        self.all.iter().map(Webhook::report).collect()
    }

    /// The delivery id lets a receiver drop copies, so a post that may have arrived is simply tried
    /// again.
    async fn post(&self, id: &str, body: &str) -> Result<Receipt, SendError> {
        let response = self
            .send(id, body)
            .await
            .map_err(|error| SendError::NotSent(causes(&*error)))?
            .ok_or_else(|| {
                SendError::Rejected("this webhook is no longer in the config".to_owned())
            })?;
        let retry_after = response
            .headers()
            .get("retry-after")
            .and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        match (response.status().as_u16(), retry_after) {
            (200..300, _) => Ok(Receipt::default()),
            (429, Some(seconds)) => Err(SendError::RetryAfter(
                Duration::from_secs(seconds).min(MAX_RETRY_AFTER),
            )),
            (status @ (408 | 429 | 500..), _) => Err(SendError::NotSent(format!("HTTP {status}"))),
            (status @ 300..400, _) => Err(SendError::Rejected(format!(
                "HTTP {status}: redirects are not followed"
            ))),
            (status, _) => Err(SendError::Rejected(format!("HTTP {status}"))),
        }
    }
}

/// Whether webhooks can be subscribed to this event.
fn is_carried(event: &str) -> bool {
    if let Ok(hook) = event.parse::<TurnHook>() {
        let is_only_for_plugins = matches!(
            hook,
            TurnHook::ToolRequest | TurnHook::OnSystemPrompt | TurnHook::OnStreamDelta
        );
        return !hook.is_transform() && !is_only_for_plugins;
    }
    let carried = [
        Event::Dispatch,
        Event::Admission,
        Event::Finalize,
        Event::SessionStart,
        Event::TurnEnd,
        Event::Reset,
        Event::Unauthorized,
    ];
    Event::named(event).is_some_and(|event| carried.contains(&event))
}

fn new_delivery_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

fn signature(secret: &str, body: &str) -> Result<String, BoxError> {
    let mut mac =
        Hmac::<Sha256>::new_from_slice(secret.as_bytes()).map_err(|error| error.to_string())?;
    mac.update(body.as_bytes());
    let signature = hex::encode(mac.finalize().into_bytes());
    Ok(format!("sha256={signature}"))
}

/// The JSON of one delivery, with a fresh id.
fn body(profile: &str, event: GatewayEvent<'_>) -> String {
    let payload = match event {
        GatewayEvent::Dispatch(message) | GatewayEvent::Unauthorized(message) => {
            payload::message(message)
        }
        GatewayEvent::Admission(message) => payload::admission(message),
        GatewayEvent::SessionStart { session, model } => payload::session_start(session, model),
        GatewayEvent::TurnEnd(end) => payload::turn_end(end),
        GatewayEvent::Finalize(end) => payload::finalize(end),
        GatewayEvent::Reset(reset) => payload::reset(reset),
        GatewayEvent::InTurn(hook, event) => turn::payload(hook, event),
    };
    let folder = std::env::current_dir().unwrap_or_default();
    let mut body = hermes::envelope(event.name(), payload, &folder, profile);
    body["delivery_id"] = new_delivery_id().into();
    body["timestamp"] = humantime::format_rfc3339_micros(SystemTime::now())
        .to_string()
        .into();
    body.to_string()
}
