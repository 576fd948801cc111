//! Calls to the connector service. Its address differs by region and tenant, so each chat's is stored.

use std::time::Duration;

use lanegate_adapter::connector::Url;
use lanegate_adapter::reqwest::Method;
use lanegate_adapter::{Failure, FailureKind, HttpClient};
use lanegate_core::{AdapterData, InboxError, Receipt, Route, SendError};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::activity::{THREAD_SEPARATOR, is_channel};
use crate::connector::Config;
use crate::errors;
use crate::login::Login;

const SERVICE_URL: &str = "service_url";
const ORIGINS: &str = "service_origins";
const MAX_ORIGINS: usize = 16;
/// How long the bot does without typing indicators after a rate limit.
const QUIET_TIME: Duration = Duration::from_secs(60);

pub(crate) struct Api {
    pub(crate) http: HttpClient,
    pub(crate) login: Login,
    data: AdapterData,
    default_url: Url,
    limited_at: Mutex<Option<Instant>>,
}

pub(crate) fn store_failed(error: InboxError) -> Failure {
    Failure::unavailable(error.to_string())
}

/// A URL with more segments, which are escaped as needed.
pub(crate) fn under(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

impl Api {
    pub(crate) fn new(config: &Config, http: HttpClient, data: AdapterData) -> Self {
        Self {
            login: Login::new(config, http.clone()),
            http,
            data,
            default_url: config.service_url.clone(),
            limited_at: Mutex::default(),
        }
    }

    /// Stores a URL that a request's token has vouched for. The account's own serves the chats in which
    /// nobody has written yet.
    pub(crate) async fn note_service_url(
        &self,
        chat_id: &str,
        url: &str,
    ) -> Result<(), InboxError> {
        let chat = self.data.chat(chat_id);
        if chat.get::<String>(SERVICE_URL).await?.as_deref() != Some(url) {
            self.note_origin(url).await?;
            self.data.set(SERVICE_URL, url).await?;
            chat.set(SERVICE_URL, url).await?;
        }
        Ok(())
    }

    async fn note_origin(&self, url: &str) -> Result<(), InboxError> {
        let Ok(url) = Url::parse(url) else {
            return Ok(());
        };
        let origin = url.origin().ascii_serialization();
        let mut origins: Vec<String> = self.data.get(ORIGINS).await?.unwrap_or_default();
        if origins.contains(&origin) {
            return Ok(());
        }
        origins.insert(0, origin);
        origins.truncate(MAX_ORIGINS);
        self.data.set(ORIGINS, &origins).await
    }

    /// The origins of the service URLs, which may be sent the bot's token.
    pub(crate) async fn service_origins(&self) -> Result<Vec<String>, Failure> {
        Ok(self
            .data
            .get(ORIGINS)
            .await
            .map_err(store_failed)?
            .unwrap_or_default())
    }

    async fn service_url(&self, chat_id: &str) -> Result<Url, Failure> {
        for data in [self.data.chat(chat_id), self.data.clone()] {
            if let Some(url) = data
                .get::<String>(SERVICE_URL)
                .await
                .map_err(store_failed)?
            {
                return Url::parse(&url)
                    .map_err(|_| Failure::rejected("the chat's serviceUrl is not a URL"));
            }
        }
        Ok(self.default_url.clone())
    }

    /// Whether the service refuses the bot's token. It asks about a chat that does not exist, so any
    /// other error is fine.
    pub(crate) async fn refuses_token(&self) -> Result<Option<Failure>, Failure> {
        let path = ["v3", "conversations", "a:none", "members", "none"];
        let request = self.http.get(under(&self.default_url, &path)).await?;
        let response = self
            .http
            .send(request.bearer_auth(self.login.token().await?))
            .await?;
        Ok((response.status() == 401).then(|| errors::of_call(&response)))
    }

    /// Sends a new activity.
    pub(crate) async fn post(&self, route: &Route, activity: &Value) -> Result<Receipt, SendError> {
        let created = self
            .call(Method::POST, route, &["activities"], Some(activity))
            .await?;
        Ok(created["id"].as_str().map(Receipt::new).unwrap_or_default())
    }

    /// `id` is a person's id in Teams, or their Entra object id.
    pub(crate) async fn member(&self, route: &Route, id: &str) -> Result<Value, Failure> {
        let chat = Route::new(route.account().clone(), route.chat_id());
        let member = self.call(Method::GET, &chat, &["members", id], None).await;
        member.map_err(Failure::safe_to_repeat)
    }

    /// It counts toward the rate limits, and channels do not show it.
    pub(crate) async fn show_typing(&self, route: &Route) {
        let is_limited = self
            .limited_at
            .lock()
            .await
            .is_some_and(|at| at.elapsed() < QUIET_TIME);
        if is_limited || is_channel(route.chat_id()) {
            return;
        }
        if let Err(error) = self.post(route, &json!({ "type": "typing" })).await {
            tracing::debug!("{route}: no typing indicator: {error}");
        }
    }

    /// Calls a path under the route's conversation.
    pub(crate) async fn call(
        &self,
        method: Method,
        route: &Route,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        let mut conversation = route.chat_id().to_owned();
        if let Some(thread) = route.thread_id() {
            conversation += THREAD_SEPARATOR;
            conversation += thread;
        }
        let service_url = self.service_url(route.chat_id()).await?;
        let url = under(
            &under(&service_url, &["v3", "conversations", &conversation]),
            path,
        );
        let request = self
            .http
            .request(method, url)
            .await?
            .bearer_auth(self.login.token().await?);
        let request = match body {
            Some(body) => request.json(body),
            // A PUT without a length would be refused.
            None => request.header("Content-Length", 0),
        };

        let response = self.http.send(request).await?;
        if response.status().is_success() {
            return Ok(response.json());
        }
        let failure = errors::of_call(&response);
        match failure.kind() {
            FailureKind::Unauthorized => self.login.forget().await,
            FailureKind::RateLimited => *self.limited_at.lock().await = Some(Instant::now()),
            _ => {}
        }
        Err(failure)
    }
}
