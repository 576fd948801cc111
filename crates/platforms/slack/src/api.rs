//! The Web API through slack-morphism, with payloads of our own. Its retries stay off, since they are the gateway's.

use std::sync::Arc;
use std::time::Duration;

use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::HttpConnector;
use lanegate_core::BoxError;
use parking_lot::Mutex;
use serde_json::Value;
use slack_morphism::hyper_tokio::{
    SlackClientHyperConnector, SlackHyperClient, SlackHyperHttpsConnector,
};
use slack_morphism::{ClientResult, SlackApiToken, SlackClient};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::Url;

use crate::Settings;
use crate::fault::Fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(20);

pub(crate) struct Api {
    pub(crate) bot_token: SlackApiToken,
    pub(crate) app_token: SlackApiToken,
    pub(crate) url: Url,
    /// Made on first use, because that reads the system's certificates.
    connector: OnceCell<SlackHyperHttpsConnector>,
    client: Mutex<Option<Arc<SlackHyperClient>>>,
    /// For files, which are not part of the Web API.
    pub(crate) transfers: lanegate_adapter::Client,
}

impl Api {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            bot_token: SlackApiToken::new(settings.bot_token.as_str().into()),
            app_token: SlackApiToken::new(settings.app_token.as_str().into()),
            url: settings.api_url.clone(),
            connector: OnceCell::new(),
            client: Mutex::default(),
            transfers: lanegate_adapter::Client::default(),
        }
    }

    pub(crate) async fn post(&self, method: &str, body: &Value) -> Result<Value, Fault> {
        self.post_as(&self.bot_token, method, body).await
    }

    pub(crate) async fn post_as(
        &self,
        token: &SlackApiToken,
        method: &str,
        body: &Value,
    ) -> Result<Value, Fault> {
        let client = self.client().await?;
        self.watched(
            client
                .open_session(token)
                .http_session_api
                .http_post(method, body, None),
        )
        .await
    }

    /// For the methods that take no JSON.
    pub(crate) async fn get(&self, method: &str, query: &[(&str, &str)]) -> Result<Value, Fault> {
        let (client, query) = (
            self.client().await?,
            Vec::from_iter(query.iter().map(|(name, value)| (*name, Some(*value)))),
        );
        self.watched(
            client
                .open_session(&self.bot_token)
                .http_session_api
                .http_get(method, &query, None),
        )
        .await
    }

    async fn watched(
        &self,
        call: impl Future<Output = ClientResult<Value>>,
    ) -> Result<Value, Fault> {
        let Ok(answer) = timeout(DEADLINE, call).await else {
            // The pool's other connections may be half open as well.
            *self.client.lock() = None;
            return Err(Fault::Unclear(format!(
                "Slack gave no answer in {} s",
                DEADLINE.as_secs()
            )));
        };
        // slack-morphism makes an empty object of any page that is not JSON.
        Some(answer?)
            .filter(|answer| answer["ok"] == true)
            .ok_or_else(Fault::not_slack)
    }

    async fn client(&self) -> Result<Arc<SlackHyperClient>, Fault> {
        if let Some(client) = self.client.lock().clone() {
            return Ok(client);
        }
        let client = Arc::new(self.new_client().await?);
        Ok(self.client.lock().insert(client).clone())
    }

    /// A client with connections of its own.
    pub(crate) async fn new_client(&self) -> Result<SlackHyperClient, Fault> {
        let make = async || tokio::task::spawn_blocking(connector).await?;
        let connector = self.connector.get_or_try_init(make).await;
        let connector = connector
            .map_err(|error| Fault::Unreachable(format!("cannot set up TLS: {error}")))?
            .clone();
        let url = self.url.as_str().trim_end_matches('/');
        Ok(SlackClient::new(
            SlackClientHyperConnector::with_connector(connector).with_slack_api_url(url),
        ))
    }
}

fn connector() -> Result<SlackHyperHttpsConnector, BoxError> {
    // With two providers linked, the socket's TLS panics unless one is the default. The program may have chosen one.
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let _ = provider.clone().install_default();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    Ok(HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(provider)?
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp))
}
