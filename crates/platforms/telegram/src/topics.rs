//! Opening a topic in a forum.

use lanegate_core::{NewThreads, Outbound, SendError, async_trait};
use serde::Deserialize;

use crate::api::Api;
use crate::errors::NOT_FOUND;
use crate::format;
use crate::send::target;

const MAX_NAME_CHARS: usize = 128;

#[derive(Deserialize)]
struct Topic {
    message_thread_id: i64,
}

#[async_trait]
impl NewThreads for Api {
    /// Telegram rejects this in a chat that has no topics, and if the bot may not manage them.
    async fn open(&self, message: &Outbound) -> Result<String, SendError> {
        self.check_connection().await?;
        let title = format::without_tags(&format::ordinary_html(message));
        let name: String = title.chars().take(MAX_NAME_CHARS).collect();
        let mut request = target(message.route())?;
        request["name"] = name.into();
        match self.call::<Topic>("createForumTopic", &request).await {
            Ok(topic) => Ok(topic.message_thread_id.to_string()),
            // An older server does not know the method.
            Err(failure) if failure.has_code(NOT_FOUND) => {
                Err(SendError::Rejected(failure.to_string()))
            }
            Err(failure) => Err(failure.into()),
        }
    }
}
