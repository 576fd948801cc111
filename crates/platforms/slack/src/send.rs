//! Sends, edits and reactions. Each makes one attempt, because Lanegate does the retrying.

use lanegate_adapter::Failure;
use lanegate_core::{Button, Edits, Outbound, Reactions, Receipt, Route, SendError, async_trait};
use serde_json::{Value, json};

use crate::api::Api;

/// How many elements one `actions` block holds.
pub(crate) const MAX_BUTTONS: usize = 25;

impl Api {
    pub(crate) async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let route = message.route();
        let posted = self
            .post("chat.postMessage", &post_request(message))
            .await?;
        let Some(ts) = posted["ts"].as_str() else {
            return Err(SendError::Unconfirmed(
                "Slack gave the message no ts".to_owned(),
            ));
        };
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
}

#[async_trait]
impl Edits for Api {
    async fn edit(&self, ts: &str, message: &Outbound) -> Result<(), SendError> {
        // An update has no `mrkdwn` switch, so only a block keeps its text plain.
        let blocks = if message.is_plain() || !message.buttons().is_empty() {
            blocks(message)
        } else {
            Vec::new()
        };
        let request = json!({
            "channel": message.route().chat_id(),
            "ts": ts,
            "text": message.text(),
            "blocks": blocks,
            "parse": "none",
        });
        self.post("chat.update", &request).await?;
        Ok(())
    }

    async fn delete(&self, route: &Route, ts: &str) -> Result<(), SendError> {
        let request = json!({ "channel": route.chat_id(), "ts": ts });
        let result = self.post("chat.delete", &request).await;
        ignore_code(result, "message_not_found")
    }
}

#[async_trait]
impl Reactions for Api {
    async fn react(&self, route: &Route, ts: &str, emoji: &str) -> Result<(), SendError> {
        let name = emojis::get(emoji)
            .and_then(|emoji| emoji.shortcode())
            .unwrap_or(emoji.trim_matches(':'));
        let request = json!({ "channel": route.chat_id(), "timestamp": ts, "name": name });
        let result = self.post("reactions.add", &request).await;
        ignore_code(result, "already_reacted")
    }
}

/// Treats one error code as a success, for codes that say that the work is already done.
fn ignore_code(result: Result<Value, Failure>, code: &str) -> Result<(), SendError> {
    match result {
        Err(failure) if !failure.has_code(code) => Err(failure.into()),
        _ => Ok(()),
    }
}

fn post_request(message: &Outbound) -> Value {
    let mut request = json!({
        "channel": message.route().chat_id(),
        "text": message.text(),
        "mrkdwn": !message.is_plain(),
    });
    if let Some(thread) = message.route().thread_id() {
        request["thread_ts"] = thread.into();
    }
    if !message.buttons().is_empty() {
        request["blocks"] = blocks(message).into();
    }
    if !message.allows_previews() {
        request["unfurl_links"] = false.into();
        request["unfurl_media"] = false.into();
    }
    request
}

fn blocks(message: &Outbound) -> Vec<Value> {
    let text = if message.is_plain() {
        plain_text(message.text())
    } else {
        // Without `verbatim`, Slack turns "@here" into a ping.
        json!({ "type": "mrkdwn", "text": message.text(), "verbatim": true })
    };
    let mut blocks = vec![json!({ "type": "section", "text": text })];
    if !message.buttons().is_empty() {
        let buttons: Vec<Value> = message.buttons().iter().map(button).collect();
        blocks.push(json!({ "type": "actions", "elements": buttons }));
    }
    blocks
}

fn button(button: &Button) -> Value {
    json!({
        "type": "button",
        "text": plain_text(button.label()),
        "action_id": button.value(),
        "value": button.value(),
    })
}

fn plain_text(text: &str) -> Value {
    json!({ "type": "plain_text", "text": text })
}
