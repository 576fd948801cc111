//! Sending, editing and reacting, once. Retries are the gateway's.

use lanegate_core::{Edits, Outbound, Reactions, Receipt, Route, SendError, async_trait};
use serde_json::{Value, json};

use crate::api::Api;
use crate::fault::Fault;

impl Api {
    pub(crate) async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let route = message.route();
        let mut request = json!({ "channel": route.chat_id(), "text": message.text(), "mrkdwn": !message.is_plain() });
        if let Some(thread) = route.thread_id() {
            request["thread_ts"] = thread.into();
        }
        if !message.buttons().is_empty() {
            request["blocks"] = blocks(message);
        }
        if !message.allows_previews() {
            request["unfurl_links"] = false.into();
            request["unfurl_media"] = false.into();
        }
        let posted = self.post("chat.postMessage", &request).await?;
        let ts = posted["ts"]
            .as_str()
            .ok_or_else(|| SendError::Unconfirmed("Slack gave the message no ts".to_owned()))?;
        // Slack may post a reply to a deleted thread in the channel itself, for everyone to see.
        if route.thread_id().is_some()
            && posted["message"].is_object()
            && posted["message"]["thread_ts"].is_null()
        {
            let left = if self.delete(route, ts).await.is_ok() {
                ""
            } else {
                ", and the message could not be taken out of the channel"
            };
            return Err(SendError::Rejected(format!(
                "the thread has been deleted{left}"
            )));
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
            json!([])
        };
        let request = json!({ "channel": message.route().chat_id(), "ts": ts, "text": message.text(), "blocks": blocks, "parse": "none" });
        Ok(self.post("chat.update", &request).await.map(drop)?)
    }

    async fn delete(&self, route: &Route, ts: &str) -> Result<(), SendError> {
        done_if(
            self.post(
                "chat.delete",
                &json!({ "channel": route.chat_id(), "ts": ts }),
            )
            .await,
            "message_not_found",
        )
    }
}

#[async_trait]
impl Reactions for Api {
    async fn react(&self, route: &Route, ts: &str, emoji: &str) -> Result<(), SendError> {
        let name = emojis::get(emoji)
            .and_then(|emoji| emoji.shortcode())
            .unwrap_or(emoji.trim_matches(':'));
        let request = json!({ "channel": route.chat_id(), "timestamp": ts, "name": name });
        done_if(
            self.post("reactions.add", &request).await,
            "already_reacted",
        )
    }
}

/// Some refusals mean that things are already as they should be.
fn done_if(result: Result<Value, Fault>, code: &str) -> Result<(), SendError> {
    match result {
        Err(fault) if !fault.has_code(code) => Err(fault.into()),
        _ => Ok(()),
    }
}

fn blocks(message: &Outbound) -> Value {
    let plain = |text: &str| json!({ "type": "plain_text", "text": text });
    // Without `verbatim`, Slack makes a ping of "@here".
    let text = if message.is_plain() {
        plain(message.text())
    } else {
        json!({ "type": "mrkdwn", "text": message.text(), "verbatim": true })
    };
    let buttons = message.buttons().iter().map(|button| {
        json!({ "type": "button", "text": plain(button.label()), "action_id": button.value(), "value": button.value() })
    });
    let actions = (!message.buttons().is_empty())
        .then(|| json!({ "type": "actions", "elements": buttons.collect::<Value>() }));
    std::iter::once(json!({ "type": "section", "text": text }))
        .chain(actions)
        .collect()
}
