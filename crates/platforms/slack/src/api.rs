//! Calls to Slack's Web API. Each makes one attempt, because Lanegate does the retrying.

use lanegate_adapter::reqwest::header::CONTENT_TYPE;
use lanegate_adapter::reqwest::{RequestBuilder, StatusCode};
use lanegate_adapter::{Failure, FailureKind, HttpClient, Response};
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use crate::Settings;
use crate::errors::{self, BAD_APP_TOKEN, not_slack};

/// Slack warns about a JSON body whose character set is not named.
const JSON_UTF8: &str = "application/json; charset=utf-8";

pub(crate) struct Api {
    pub(crate) http: HttpClient,
    url: Url,
    pub(crate) bot_token: String,
    app_token: String,
}

impl Api {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            http: HttpClient::new("Slack"),
            url: settings.api_url.clone(),
            bot_token: settings.bot_token.clone(),
            app_token: settings.app_token.clone(),
        }
    }

    /// Calls a method that takes JSON.
    pub(crate) async fn post(&self, method: &str, body: &Value) -> Result<Value, Failure> {
        self.post_as(&self.bot_token, method, body).await
    }

    /// Calls a method that takes its arguments in the query.
    pub(crate) async fn get(&self, method: &str, query: &[(&str, &str)]) -> Result<Value, Failure> {
        let request = self.get_request(method).await?.query(query);
        read_result(&self.http.send(request).await?)
    }

    /// Calls `auth.test`. Returns its result, and the bot's scopes, which come in a header.
    pub(crate) async fn test_auth(&self) -> Result<(Value, Option<String>), Failure> {
        let request = self.get_request("auth.test").await?;
        let response = self.http.send(request).await?;
        let scopes = response.header("x-oauth-scopes").map(str::to_owned);
        Ok((read_result(&response)?, scopes))
    }

    /// Asks for the URL of a new socket. It contains a ticket, so it must not be logged.
    pub(crate) async fn socket_url(&self) -> Result<Url, Failure> {
        let result = self
            .post_as(&self.app_token, "apps.connections.open", &json!({}))
            .await
            .map_err(blame_app_token)?;
        let url = result["url"].as_str().ok_or_else(not_slack)?;
        url.parse().map_err(|_| not_slack())
    }

    /// Whether a URL from a payload may be given the bot token, or an answer.
    pub(crate) fn is_slacks(&self, url: &Url) -> bool {
        let is_slack_host = url
            .domain()
            .is_some_and(|host| host.ends_with(".slack.com"));
        (url.scheme() == "https" && is_slack_host) || url.origin() == self.url.origin()
    }

    async fn get_request(&self, method: &str) -> Result<RequestBuilder, Failure> {
        let request = self.http.get(self.url_of(method)).await?;
        Ok(request.bearer_auth(&self.bot_token))
    }

    async fn post_as(
        &self,
        token: &str,
        method: &str,
        body: &impl Serialize,
    ) -> Result<Value, Failure> {
        let request = self
            .http
            .post(self.url_of(method))
            .await?
            .bearer_auth(token)
            .header(CONTENT_TYPE, JSON_UTF8)
            .json(body);
        read_result(&self.http.send(request).await?)
    }

    fn url_of(&self, method: &str) -> String {
        format!("{}/{method}", self.url.as_str().trim_end_matches('/'))
    }
}

/// Slack reports most errors with the status 200, and a code in the body.
fn read_result(response: &Response) -> Result<Value, Failure> {
    if response.status() != StatusCode::OK {
        return Err(response.failure());
    }
    let body = response.json();
    if body["ok"] == true {
        return Ok(body);
    }
    if let Some(code) = body["error"].as_str() {
        return Err(errors::classify(code, &body));
    }
    let content_type = response.header("content-type").unwrap_or_default();
    if body.is_null() && content_type.starts_with("application/json") {
        return Err(Failure::unconfirmed("Slack's answer cannot be read"));
    }
    Err(not_slack())
}

/// The usual messages for these failures are about the bot token, which this call does not use.
fn blame_app_token(failure: Failure) -> Failure {
    if *failure.kind() == FailureKind::Unauthorized || failure.has_code("missing_scope") {
        return Failure::unauthorized(BAD_APP_TOKEN);
    }
    failure
}
