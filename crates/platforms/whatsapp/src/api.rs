//! Calls to the Graph API.

use std::time::Duration;

use lanegate_adapter::connector::{Secret, Url};
use lanegate_adapter::reqwest::multipart::Form;
use lanegate_adapter::reqwest::{Method, RequestBuilder};
use lanegate_adapter::{Failure, FailureKind, HttpClient, is_in_domains};
use lanegate_core::{Download, FetchError};
use serde_json::Value;
use tokio::sync::Notify;

use crate::connector::Config;
use crate::errors;

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(240);
/// Where Meta serves people's files.
const MEDIA_DOMAINS: [&str; 4] = ["fbsbx.com", "fbcdn.net", "facebook.com", "whatsapp.net"];

pub(crate) struct Api {
    http: HttpClient,
    url: Url,
    version: String,
    token: Secret,
    number_id: String,
    /// Notified when a call finds the token refused.
    pub(crate) token_refused: Notify,
}

impl Api {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            http: HttpClient::new("WhatsApp"),
            url: config.api_url.clone(),
            version: config.api_version.clone(),
            token: config.token.clone(),
            number_id: config.phone_number_id.clone(),
            token_refused: Notify::new(),
        }
    }

    /// Reads an object, or with `edge` a list that belongs to it.
    pub(crate) async fn get(&self, id: &str, edge: &[&str]) -> Result<Value, Failure> {
        self.call(self.reading(id, edge, self.token.expose()).await?)
            .await
            .map_err(Failure::safe_to_repeat)
    }

    /// Begins a request like [`get`](Self::get)'s, with any token.
    pub(crate) async fn reading(
        &self,
        id: &str,
        edge: &[&str],
        token: &str,
    ) -> Result<RequestBuilder, Failure> {
        Ok(self
            .request(Method::GET, id, edge)
            .await?
            .bearer_auth(token))
    }

    pub(crate) async fn post_message(&self, mut body: Value) -> Result<Value, Failure> {
        body["messaging_product"] = "whatsapp".into();
        self.call(self.posting("messages").await?.json(&body)).await
    }

    /// Uploads a file. Nobody sees it until a message names its id.
    pub(crate) async fn upload(&self, form: Form) -> Result<Value, Failure> {
        let form = form.text("messaging_product", "whatsapp");
        let request = self.posting("media").await?.multipart(form);
        let uploaded = self.call(request.timeout(UPLOAD_TIMEOUT)).await;
        uploaded.map_err(Failure::safe_to_repeat)
    }

    pub(crate) async fn download(&self, url: &str, into: &mut Download) -> Result<(), FetchError> {
        let is_metas =
            |url: &Url| url.origin() == self.url.origin() || is_in_domains(url, &MEDIA_DOMAINS);
        let Some(url) = Url::parse(url).ok().filter(is_metas) else {
            return Err(FetchError::Failed(
                "its address is not one of Meta's".to_owned(),
            ));
        };
        let request = self.http.get(url).await?.bearer_auth(self.token.expose());
        self.http.download(request).await?.save(into).await
    }

    pub(crate) async fn call(&self, request: RequestBuilder) -> Result<Value, Failure> {
        let response = self.http.send(request).await?;
        let body = response.json();
        if body["error"]["code"].is_number() {
            let failure = errors::classify(&body["error"], &response);
            if *failure.kind() == FailureKind::Unauthorized {
                self.token_refused.notify_waiters();
            }
            return Err(failure);
        }
        match body {
            _ if !response.status().is_success() => Err(response.failure()),
            Value::Object(_) => Ok(body),
            _ => Err(Failure::unconfirmed(
                "the answer is not WhatsApp's. Check api_url",
            )),
        }
    }

    async fn posting(&self, edge: &str) -> Result<RequestBuilder, Failure> {
        let request = self.request(Method::POST, &self.number_id, &[edge]).await?;
        Ok(request.bearer_auth(self.token.expose()))
    }

    async fn request(
        &self,
        method: Method,
        id: &str,
        edge: &[&str],
    ) -> Result<RequestBuilder, Failure> {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend([&self.version, id]).extend(edge);
        }
        self.http.request(method, url).await
    }
}
