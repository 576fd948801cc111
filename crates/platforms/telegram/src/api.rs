//! Calls to Telegram's Bot API. Each makes one attempt, because Lanegate does the retrying.
//!
//! Every URL contains the bot's token, so none may reach an error or the log.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lanegate_adapter::connector::{Secret, Url};
use lanegate_adapter::reqwest::RequestBuilder;
use lanegate_adapter::reqwest::multipart::Form;
use lanegate_adapter::{Failure, FailureKind, HttpClient, Transfer};
use lanegate_core::{FetchError, SendError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::errors::{self, NOT_FOUND};
use crate::update::Me;

const GET_ME_TIMEOUT: Duration = Duration::from_secs(15);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(240);

pub(crate) struct Api {
    http: HttpClient,
    url: Url,
    token: Secret,
    /// Whether the call that ended last got no answer from the Bot API.
    is_in_doubt: AtomicBool,
}

impl Api {
    pub(crate) fn new(token: Secret, url: Url) -> Self {
        Self {
            http: HttpClient::new("Telegram"),
            url,
            token,
            is_in_doubt: AtomicBool::new(false),
        }
    }

    /// Calls a method that takes JSON, and returns its result.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        parameters: &impl Serialize,
    ) -> Result<T, Failure> {
        self.call_within(CALL_TIMEOUT, method, parameters).await
    }

    /// Like [`call`](Self::call), with another timeout.
    pub(crate) async fn call_within<T: DeserializeOwned>(
        &self,
        timeout: Duration,
        method: &str,
        parameters: &impl Serialize,
    ) -> Result<T, Failure> {
        let request = self.request(method).await?.json(parameters);
        self.execute(request.timeout(timeout)).await
    }

    /// Calls a method that takes a file, and returns its result.
    pub(crate) async fn upload<T: DeserializeOwned>(
        &self,
        method: &str,
        form: Form,
    ) -> Result<T, Failure> {
        let request = self.request(method).await?.multipart(form);
        self.execute(request.timeout(UPLOAD_TIMEOUT)).await
    }

    /// Starts to download a `file_path` that `getFile` has returned.
    pub(crate) async fn download(&self, path: &str) -> Result<Transfer, FetchError> {
        let request = self.http.get(self.url_of(&["file"], path)).await?;
        self.http.download(request).await
    }

    /// Asks who the bot is, which also tests the token.
    pub(crate) async fn me(&self) -> Result<Me, Failure> {
        match self.call_within(GET_ME_TIMEOUT, "getMe", &json!({})).await {
            // Telegram answers "Not Found" if the token does not even have the form of one.
            Err(failure) if failure.has_code(NOT_FOUND) => Err(errors::bad_token()),
            result => result,
        }
    }

    /// Before a send, tests a connection that is in doubt with a harmless call.
    ///
    /// A send that is lost in a broken connection may have arrived, so the gateway repeats it only
    /// a few times. A send that is held back here can wait out any outage.
    pub(crate) async fn check_connection(&self) -> Result<(), SendError> {
        if self.is_in_doubt.load(Ordering::Relaxed)
            && let Err(failure) = self.me().await
        {
            return Err(SendError::NotSent(failure.to_string()));
        }
        Ok(())
    }

    async fn request(&self, method: &str) -> Result<RequestBuilder, Failure> {
        self.http.post(self.url_of(&[], method)).await
    }

    /// Sends a request, and notes whether the Bot API has answered it.
    async fn execute<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Failure> {
        let result = self.http.send(request).await.and_then(|response| {
            let body = String::from_utf8_lossy(response.body());
            errors::read_result(response.status().as_u16(), response.retry_after(), &body)
        });
        let is_unconfirmed = result
            .as_ref()
            .is_err_and(|failure| *failure.kind() == FailureKind::Unconfirmed);
        self.is_in_doubt.store(is_unconfirmed, Ordering::Relaxed);
        result
    }

    fn url_of(&self, before_token: &[&str], after_token: &str) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty()
                .extend(before_token)
                .push(&format!("bot{}", self.token.expose()))
                .extend(after_token.split('/'));
        }
        url
    }
}
