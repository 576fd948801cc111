//! The token with which the bot calls Teams.

use std::time::Duration;

use lanegate_adapter::connector::{Secret, Url};
use lanegate_adapter::{Failure, HttpClient};
use tokio::sync::{Mutex, Notify};
use tokio::time::Instant;

use crate::connector::Config;
use crate::errors;

/// A token is renewed this long before it expires, and is used for an hour at most.
const MARGIN: Duration = Duration::from_secs(300);
const MAX_LIFETIME: Duration = Duration::from_secs(3600);
/// The tenant that issues the tokens of multi-tenant bots.
const SHARED_TENANT: &str = "botframework.com";

pub(crate) struct Login {
    http: HttpClient,
    url: Url,
    app_id: String,
    secret: Secret,
    scope: String,
    /// The token, and the time until which it is used.
    current: Mutex<Option<(String, Instant)>>,
    /// Notified when Microsoft refuses the credentials.
    pub(crate) refused: Notify,
}

impl Login {
    pub(crate) fn new(config: &Config, http: HttpClient) -> Self {
        let tenant = if config.multi_tenant {
            SHARED_TENANT
        } else {
            &config.tenant_id
        };
        Self {
            http,
            url: crate::api::under(&config.login_url, &[tenant, "oauth2", "v2.0", "token"]),
            app_id: config.app_id.clone(),
            secret: config.app_secret.clone(),
            scope: format!("{}/.default", config.issuer()),
            current: Mutex::default(),
            refused: Notify::new(),
        }
    }

    pub(crate) async fn token(&self) -> Result<String, Failure> {
        // Other callers wait for this one's token.
        let mut current = self.current.lock().await;
        if let Some((token, until)) = &*current
            && Instant::now() < *until
        {
            return Ok(token.clone());
        }
        let (token, lifetime) = self.fetch().await.map_err(Failure::safe_to_repeat)?;
        *current = Some((
            token.clone(),
            Instant::now() + lifetime.saturating_sub(MARGIN),
        ));
        Ok(token)
    }

    /// Has the next call get a new token.
    pub(crate) async fn forget(&self) {
        *self.current.lock().await = None;
    }

    async fn fetch(&self) -> Result<(String, Duration), Failure> {
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", &self.app_id),
            ("client_secret", self.secret.expose()),
            ("scope", &self.scope),
        ];
        let request = self.http.post(self.url.clone()).await?.form(&form);
        let response = self.http.send(request).await?;
        let body = response.json();
        if let Some(token) = body["access_token"].as_str() {
            let lifetime = Duration::from_secs(body["expires_in"].as_u64().unwrap_or_default());
            return Ok((token.to_owned(), lifetime.min(MAX_LIFETIME)));
        }
        if matches!(response.status().as_u16(), 400 | 401) && body["error"].is_string() {
            self.refused.notify_waiters();
            return Err(errors::of_login(&body));
        }
        Err(response.failure())
    }
}
