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
use teloxide_core::{ApiError, Bot, RequestError};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::Url;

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

/// A failed call. No text in it holds the token or a user's words.
pub(crate) enum Fault {
    BadToken,
    /// Another poller, or a webhook.
    Conflict(String),
    RetryAfter(Duration),
    Moved(i64),
    /// Telegram understood the request, and will never accept it.
    Refused(String),
    /// The request did not get there, or Telegram failed on it.
    Unreachable(String),
    /// The request left, and no answer came back.
    Silent(String),
    /// An answer in an unexpected form, which may hold users' words.
    Unreadable(Box<str>),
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
        let fault = match timeout(deadline, JsonRequest::new(self.bot().await?, payload)).await {
            Ok(Ok(output)) => {
                self.in_doubt.store(false, Ordering::Relaxed);
                return Ok(output);
            }
            Ok(Err(error)) => Fault::from(error),
            Err(_) => Fault::Silent(format!("no answer in {} s", deadline.as_secs())),
        };
        self.in_doubt.store(matches!(fault, Fault::Silent(_) | Fault::Unreadable(_)), Ordering::Relaxed);
        // The pool's other connections may be half open as well, so the next call gets a new client.
        if matches!(fault, Fault::Silent(_)) {
            *self.bot.lock() = Arc::default();
        }
        Err(fault)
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

impl From<RequestError> for Fault {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::RetryAfter(seconds) => Self::RetryAfter(seconds.duration()),
            RequestError::MigrateToChatId(chat) => Self::Moved(chat.0),
            RequestError::Api(ApiError::InvalidToken) => Self::BadToken,
            RequestError::Api(ApiError::Unknown(words)) => Self::from_words(words),
            RequestError::Api(known) => Self::from_words(known.to_string()),
            RequestError::Network(error) => {
                // The outermost error is the one that quotes the URL.
                let cause = error.source().map_or_else(|| "a network error".to_owned(), causes);
                if error.is_connect() { Self::Unreachable(cause) } else { Self::Silent(cause) }
            }
            RequestError::InvalidJson { raw, .. } => Self::Unreadable(raw),
            RequestError::Io(error) => Self::Unreachable(error.to_string()),
        }
    }
}

impl Fault {
    /// teloxide drops the status code, but Telegram's descriptions begin with its name.
    fn from_words(words: String) -> Self {
        let begins = |names: &[&str]| names.iter().any(|name| words.starts_with(name));
        if begins(&["Conflict", "can't use getUpdates"]) {
            Self::Conflict(words)
        } else if begins(&["Unauthorized"]) && words.contains("token") {
            Self::BadToken
        } else if begins(&["Bad Request", "Forbidden", "Unauthorized", "Request Entity Too Large"]) {
            Self::Refused(words)
        } else {
            Self::Unreachable(words)
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::BadToken => {
                f.write_str("Telegram rejected the bot token. Get one from @BotFather, set it as `token`, and check any api_url")
            }
            Self::Conflict(words) if words.contains("webhook") => f.write_str(
                "the bot has a webhook, so it cannot poll. Remove it with the Bot API's deleteWebhook",
            ),
            Self::Conflict(_) => f.write_str(
                "conflict (409): another program polls with this token. Stop it, or use another bot",
            ),
            Self::RetryAfter(wait) => write!(f, "rate-limited for {} s", wait.as_secs()),
            Self::Moved(chat) => write!(f, "the chat moved to {chat}"),
            Self::Refused(words) => f.write_str(words),
            Self::Unreachable(cause) => write!(f, "cannot reach Telegram: {cause}"),
            Self::Silent(cause) => write!(f, "the connection to Telegram stalled or broke: {cause}"),
            Self::Unreadable(_) => {
                f.write_str("the answer is not from the Bot API; check api_url and any proxy")
            }
        }
    }
}
