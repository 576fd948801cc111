//! The line under a thread that says what the bot is doing.

use lanegate_adapter::excerpt;
use lanegate_core::{Route, SendError, Status, Statuses, async_trait};
use serde_json::json;

use crate::api::Api;
use crate::mrkdwn;

const MAX_TOOL_CHARS: usize = 32;
/// What Slack answers when a method has been withdrawn.
const WITHDRAWN: [&str; 3] = ["method_deprecated", "deprecated_endpoint", "unknown_method"];

#[async_trait]
impl Statuses for Api {
    async fn show(&self, route: &Route, status: &Status) -> Result<(), SendError> {
        // Slack puts the app's name before the words. An empty text clears the line.
        let (words, state) = match status {
            Status::Idle => (String::new(), "active"),
            Status::Running(tool) => {
                let tool = mrkdwn::escape(&excerpt(tool, MAX_TOOL_CHARS));
                (format!("is running {tool}…"), "processing")
            }
            _ => ("is thinking…".to_owned(), "processing"),
        };
        let mut request = json!({
            "channel_id": route.chat_id(),
            "thread_ts": route.thread_id(),
            "status": words,
        });
        match self.post("assistant.threads.setStatus", &request).await {
            // The successor shows no words, and does not clear itself after a crash. So it is used
            // only where the older method is gone.
            Err(failure) if WITHDRAWN.iter().any(|code| failure.has_code(code)) => {
                request["status"] = state.into();
                self.post("agents.sessions.setStatus", &request).await?
            }
            result => result?,
        };
        Ok(())
    }
}
