//! Answers a slash command where the bot cannot post.
//!
//! Slack offers an app's commands in every channel and DM. Each comes with a response URL, which
//! takes five messages within 30 minutes. Anyone who has that URL can use it, so it is neither
//! stored nor logged.

use hashlink::LruCache;
use lanegate_adapter::Failure;
use lanegate_core::{Outbound, Receipt, SendError};
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

use crate::Slack;
use crate::layout::Layout;

const MAX_URLS: usize = 1000;
/// Begins the id in a response's receipt, because Slack gives it no `ts`.
const ID_PREFIX: &str = "response:";

/// The response URLs of the latest commands, by their ids.
pub(crate) struct ResponseUrls(Mutex<LruCache<String, Url>>);

impl ResponseUrls {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(LruCache::new(MAX_URLS)))
    }

    fn get(&self, id: &str) -> Option<Url> {
        self.0.lock().get(id).cloned()
    }
}

pub(crate) fn is_response(message_id: &str) -> bool {
    message_id.starts_with(ID_PREFIX)
}

impl Slack {
    pub(crate) fn remember_response_url(&self, id: &str, payload: &Value) {
        if let Some(Ok(url)) = payload["response_url"].as_str().map(Url::parse)
            && self.api.is_slacks(&url)
        {
            self.response_urls.0.lock().insert(id.to_owned(), url);
        }
    }

    /// Shows a message that could not be posted to the sender of its command alone. If that is no
    /// remedy for `failure`, it is returned.
    pub(crate) async fn respond_instead(
        &self,
        message: &Outbound,
        failure: Failure,
    ) -> Result<Receipt, SendError> {
        let is_outside = failure.has_code("not_in_channel")
            || failure.has_code("channel_not_found")
            || failure.has_code("restricted_action");
        let url = message
            .in_reply_to()
            .and_then(|id| self.response_urls.get(id));
        // The name of a running tool is not worth one of the five messages.
        let Some(url) = url.filter(|_| is_outside && !message.is_silent()) else {
            return Err(failure.into());
        };

        let mut body = Layout::basic(message).into_new_message(message);
        body["response_type"] = "ephemeral".into();
        body["replace_original"] = false.into();
        let request = self.api.http.post(url).await?.json(&body);
        let response = self.api.http.send(request).await?;
        match response.status().as_u16() {
            200 if response.json()["ok"] != false => {
                Ok(Receipt::new(format!("{ID_PREFIX}{}", message.id())))
            }
            429 | 500.. => Err(response.failure().into()),
            _ => Err(SendError::Rejected(format!(
                "{failure}, and Slack takes no more answers to this command"
            ))),
        }
    }
}
