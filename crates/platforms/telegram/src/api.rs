//! The Bot API through teloxide, with payloads of our own: teloxide's typed `Message` silently loses the text of
//! any message that holds something newer than it knows.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lanegate_adapter::Client;
use reqwest_012::RequestBuilder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use teloxide_core::requests::{JsonRequest, Payload};
use teloxide_core::{Bot, RequestError};
use tokio::time::timeout;
use url::Url;

use crate::errors::{self, Fault};
use crate::update::Me;

pub(crate) const CALL_DEADLINE: Duration = Duration::from_secs(15);
const SEND_DEADLINE: Duration = Duration::from_secs(20);

#[derive(Serialize)]
struct GetMe {}

impl Payload for GetMe {
    type Output = Me;
    const NAME: &str = "getMe";
}

/// No `Debug` here, which would print the token.
pub(crate) struct Api {
    token: String,
    url: Url,
    client: Client,
    /// The last call to end got no answer from the Bot API.
    in_doubt: AtomicBool,
}

impl Api {
    pub(crate) fn new(token: String, mut url: Url) -> Self {
        // teloxide appends to the path, which would double a trailing slash.
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty();
        }
        Self {
            token,
            url,
            client: Client::default(),
            in_doubt: AtomicBool::new(false),
        }
    }

    pub(crate) async fn call<P>(&self, payload: P, deadline: Duration) -> Result<P::Output, Fault>
    where
        P: Payload<Output: DeserializeOwned> + Serialize + 'static,
    {
        let bot = Bot::with_client(&self.token, self.client().await?).set_api_url(self.url.clone());
        let request = JsonRequest::new(bot, payload);
        self.watched(deadline, async { Ok(request.await?) }).await
    }

    /// Like [`call`](Self::call), but past teloxide's request code, which hides the HTTP status and sleeps 10 s on a
    /// server error. For a send, the status is what tells whether a repeat is safe.
    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        method: &str,
        parameters: &Value,
    ) -> Result<T, Fault> {
        self.post_with(method, SEND_DEADLINE, |request| request.json(parameters))
            .await
    }

    pub(crate) async fn post_with<T: DeserializeOwned>(
        &self,
        method: &str,
        deadline: Duration,
        body: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, Fault> {
        let request = body(self.client().await?.post(self.url_of(&[], method)));
        self.watched(deadline, async {
            let response = request.send().await.map_err(RequestError::from)?;
            let wait = response
                .headers()
                .get("retry-after")
                .and_then(|seconds| seconds.to_str().ok()?.parse().ok());
            let status = response.status().as_u16();
            errors::read_answer(
                status,
                wait,
                &response.text().await.map_err(RequestError::from)?,
            )
        })
        .await
    }

    async fn watched<T>(
        &self,
        deadline: Duration,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let silence = |_| Fault::Silent(format!("no answer in {} s", deadline.as_secs()));
        let result = timeout(deadline, call).await.map_err(silence).flatten();
        self.in_doubt.store(
            matches!(result, Err(Fault::Silent(_) | Fault::Unreadable(_))),
            Ordering::Relaxed,
        );
        if matches!(result, Err(Fault::Silent(_))) {
            self.client.renew();
        }
        result
    }

    pub(crate) async fn me(&self) -> Result<Me, Fault> {
        self.call(GetMe {}, CALL_DEADLINE).await
    }

    /// Tries a connection that is in doubt with a harmless call. A send that vanished in it might have arrived,
    /// and could be repeated only once; one that is held back can wait out any outage.
    pub(crate) async fn check_connection(&self) -> Result<(), Fault> {
        if self.in_doubt.load(Ordering::Relaxed) {
            self.me().await.map(drop)
        } else {
            Ok(())
        }
    }

    /// The request for a `file_path` that `getFile` gave.
    pub(crate) async fn file(&self, path: &str) -> Result<RequestBuilder, Fault> {
        Ok(self.client().await?.get(self.url_of(&["file"], path)))
    }

    fn url_of(&self, before_token: &[&str], after_token: &str) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(before_token)
                .push(&format!("bot{}", self.token))
                .extend(after_token.split('/'));
        }
        url
    }

    async fn client(&self) -> Result<reqwest_012::Client, Fault> {
        self.client.get().await.map_err(Fault::Unreachable)
    }
}
