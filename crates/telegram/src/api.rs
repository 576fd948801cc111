//! The Bot API through teloxide, with payloads of our own: teloxide's typed `Message` silently loses the text of
//! any message that holds something newer than it knows.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lanegate_core::internal::causes;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use teloxide_core::requests::{JsonRequest, Payload};
use teloxide_core::{Bot, RequestError};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::Url;

use crate::fault::{self, Fault};
use crate::update::Me;

pub(crate) const CALL_DEADLINE: Duration = Duration::from_secs(15);
/// Only a backstop, since each call has a deadline of its own.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Serialize)]
struct GetMe {}

impl Payload for GetMe {
    type Output = Me;
    const NAME: &str = "getMe";
}

/// No `Debug` here: that of [`Bot`] prints the token.
pub(crate) struct Api {
    token: String,
    url: Url,
    bot: Mutex<Arc<OnceCell<Bot>>>,
    /// The last call to end got no answer from the Bot API.
    in_doubt: AtomicBool,
}

impl Api {
    pub(crate) fn new(token: String, mut url: Url) -> Self {
        // teloxide appends to the path, which would double a trailing slash.
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty();
        }
        Self { token, url, bot: Mutex::default(), in_doubt: AtomicBool::new(false) }
    }

    pub(crate) async fn call<P>(&self, payload: P, deadline: Duration) -> Result<P::Output, Fault>
    where
        P: Payload<Output: DeserializeOwned> + Serialize + 'static,
    {
        let request = JsonRequest::new(self.bot().await?, payload);
        self.watched(deadline, async { Ok(request.await?) }).await
    }

    /// Like [`call`](Self::call), on teloxide's client but past its request code, which hides the HTTP status and
    /// sleeps 10 s on a server error. For a send, the status is what tells whether a repeat is safe.
    pub(crate) async fn post<P>(&self, payload: P, deadline: Duration) -> Result<P::Output, Fault>
    where
        P: Payload<Output: DeserializeOwned> + Serialize,
    {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend([&format!("bot{}", self.token), P::NAME]);
        }
        let request = self.bot().await?.client().post(url).json(&payload);
        self.watched(deadline, async {
            let response = request.send().await.map_err(RequestError::from)?;
            let wait =
                response.headers().get("retry-after").and_then(|seconds| seconds.to_str().ok()?.parse().ok());
            let status = response.status().as_u16();
            fault::read_answer(status, wait, &response.text().await.map_err(RequestError::from)?)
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
        self.in_doubt
            .store(matches!(result, Err(Fault::Silent(_) | Fault::Unreadable(_))), Ordering::Relaxed);
        // The pool's other connections may be half open as well, so the next call gets a new client.
        if matches!(result, Err(Fault::Silent(_))) {
            *self.bot.lock() = Arc::default();
        }
        result
    }

    pub(crate) async fn me(&self) -> Result<Me, Fault> {
        self.call(GetMe {}, CALL_DEADLINE).await
    }

    /// Tries a connection that is in doubt with a harmless call. A send that vanished in it might have arrived,
    /// and could be repeated only once; one that is held back can wait out any outage.
    pub(crate) async fn check_connection(&self) -> Result<(), Fault> {
        if self.in_doubt.load(Ordering::Relaxed) { self.me().await.map(drop) } else { Ok(()) }
    }

    async fn bot(&self) -> Result<Bot, Fault> {
        let cell = self.bot.lock().clone();
        let make = async || -> Result<Bot, Box<dyn Error + Send + Sync>> {
            // Building a client reads the system's certificates.
            let build = || teloxide_core::net::default_reqwest_settings().timeout(CLIENT_TIMEOUT).build();
            let client = tokio::task::spawn_blocking(build).await??;
            Ok(Bot::with_client(&self.token, client).set_api_url(self.url.clone()))
        };
        cell.get_or_try_init(make).await.cloned().map_err(|error| Fault::Unreachable(causes(&*error)))
    }
}
