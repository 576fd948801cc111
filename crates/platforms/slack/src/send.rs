//! Sends, edits and reactions. Lanegate does the retrying.

use lanegate_adapter::Failure;
use lanegate_core::{
    Edits, Mentions, NewThreads, Outbound, Reactions, Receipt, Route, SendError, async_trait,
};
use serde_json::{Value, json};

use crate::layout::{self, Layout};
use crate::markdown::is_markdown;
use crate::ts::Ts;
use crate::{Slack, emoji, respond};

/// Slack turns Markdown into blocks, and refuses it with these codes if they break its limits.
const REFUSED_MARKDOWN: [&str; 4] = [
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
];

impl Slack {
    pub(crate) async fn post(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let route = message.route();
        let request = |layout: Layout| {
            let mut request = layout.into_new_message(message);
            request["channel"] = route.chat_id().into();
            if let Some(thread) = route.thread_id() {
                request["thread_ts"] = thread.into();
            }
            request
        };
        let result = self.write("chat.postMessage", message, Layout::basic, request);
        let posted = match result.await {
            Ok(posted) => posted,
            Err(failure) => return self.respond_instead(message, failure).await,
        };
        let ts = ts_of(&posted)?;
        // Slack may post a reply to a deleted thread in the channel itself, for everyone to see.
        let is_top_level =
            posted["message"].is_object() && posted["message"]["thread_ts"].is_null();
        if route.thread_id().is_some() && is_top_level {
            let mut reason = "the thread has been deleted".to_owned();
            if self.delete(route, ts).await.is_err() {
                reason += ", and the message could not be taken out of the channel";
            }
            return Err(SendError::Rejected(reason));
        }
        Ok(Receipt::new(ts))
    }

    /// Calls `method` with the message as Markdown. If it is not in Markdown, or Slack cannot draw
    /// it, the `basic` layout is used.
    async fn write(
        &self,
        method: &str,
        message: &Outbound,
        basic: fn(&Outbound) -> Layout,
        request: impl Fn(Layout) -> Value,
    ) -> Result<Value, Failure> {
        if is_markdown(message) {
            let layout = Layout::markdown(message, self.link_to_question(message).await);
            match self.api.post(method, &request(layout)).await {
                Err(failure) if REFUSED_MARKDOWN.iter().any(|code| failure.has_code(code)) => {}
                result => return result,
            }
        }
        self.api.post(method, &request(basic(message))).await
    }

    /// Slack has no replies outside threads. So there an answer in a channel begins with a link to
    /// its question, which pings nobody.
    async fn link_to_question(&self, message: &Outbound) -> Option<Value> {
        let route = message.route();
        let channel = route.chat_id();
        if !message.begins_answer() || route.thread_id().is_some() || channel.starts_with('D') {
            return None;
        }
        let question = Ts::parse(message.in_reply_to()?)?;
        let workspace = self.me().await.ok()?.url.as_deref()?.trim_end_matches('/');
        let digits = question.to_string().replace('.', "");
        let asker = self.names.of_user(message.recipient_id()?).name;
        let label = format!("↩ {}", asker.unwrap_or_default());
        let url = format!("{workspace}/archives/{channel}/p{digits}");
        Some(layout::link_line(&url, label.trim_end()))
    }
}

#[async_trait]
impl Edits for Slack {
    async fn edit(&self, ts: &str, message: &Outbound) -> Result<(), SendError> {
        if respond::is_response(ts) {
            let reason = "the answer to a slash command cannot be edited";
            return Err(SendError::Rejected(reason.to_owned()));
        }
        // An empty list of blocks removes those that the message has, and its buttons with them.
        let request = |layout: Layout| {
            json!({
                "channel": message.route().chat_id(),
                "ts": ts,
                "text": layout.text,
                "blocks": layout.blocks,
                "parse": "none",
            })
        };
        self.write("chat.update", message, Layout::basic_for_edit, request)
            .await?;
        Ok(())
    }

    async fn delete(&self, route: &Route, ts: &str) -> Result<(), SendError> {
        // Only its recipient sees a response, and it goes away by itself.
        if respond::is_response(ts) {
            return Ok(());
        }
        let request = json!({ "channel": route.chat_id(), "ts": ts });
        let result = self.api.post("chat.delete", &request).await;
        ignore_code(result, "message_not_found")
    }
}

#[async_trait]
impl Reactions for Slack {
    async fn react(&self, route: &Route, ts: &str, emoji: &str) -> Result<(), SendError> {
        let name = emoji::name(emoji);
        let request = json!({ "channel": route.chat_id(), "timestamp": ts, "name": name });
        let result = self.api.post("reactions.add", &request).await;
        ignore_code(result, "already_reacted")
    }
}

#[async_trait]
impl Mentions for Slack {
    async fn mention(&self, message: &Outbound, user_ids: &[String]) -> Result<Receipt, SendError> {
        let route = message.route();
        let tags: Result<Vec<_>, _> = user_ids.iter().map(|id| mention_tag(id)).collect();
        let mut request = json!({ "channel": route.chat_id(), "text": tags?.join(" ") });
        if let Some(thread) = route.thread_id() {
            request["thread_ts"] = thread.into();
        }
        let posted = self.api.post("chat.postMessage", &request).await?;
        Ok(Receipt::new(ts_of(&posted)?))
    }
}

/// An id that begins with `S` is a user group's.
fn mention_tag(id: &str) -> Result<String, SendError> {
    if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err(SendError::Rejected(format!("`{id}` is not a member's id")));
    }
    Ok(if id.starts_with('S') {
        format!("<!subteam^{id}>")
    } else {
        format!("<@{id}>")
    })
}

#[async_trait]
impl NewThreads for Slack {
    /// Any message can begin a thread.
    async fn open(&self, message: &Outbound) -> Result<String, SendError> {
        let receipt = self.post(message).await?;
        match receipt.message_id().and_then(Ts::parse) {
            Some(ts) => Ok(ts.to_string()),
            None => Err(SendError::Rejected(
                "the message can have no thread".to_owned(),
            )),
        }
    }
}

/// The id of the message that a call has made.
pub(crate) fn ts_of(result: &Value) -> Result<&str, Failure> {
    result["ts"]
        .as_str()
        .ok_or_else(|| Failure::unconfirmed("Slack gave the message no ts"))
}

/// Treats one error code as a success, for codes that say that the work is already done.
fn ignore_code(result: Result<Value, Failure>, code: &str) -> Result<(), SendError> {
    match result {
        Err(failure) if !failure.has_code(code) => Err(failure.into()),
        _ => Ok(()),
    }
}
