//! Messages, cards with buttons, edits, mentions and new threads.

use lanegate_adapter::reqwest::Method;
use lanegate_core::{
    Button, Edits, Mentions, NewThreads, Outbound, Receipt, Route, SendError, async_trait,
};
use serde_json::{Value, json};

use crate::activity::is_channel;
use crate::api::Api;
use crate::errors::NOT_FOUND;

/// Teams shows six of a card's actions.
pub(crate) const MAX_BUTTONS: usize = 6;
/// The only thing in a button's data. What it stands for, and who may press it, is the gateway's to say.
const TOKEN: &str = "lanegate";
const MAX_TOKEN_BYTES: usize = 16;

pub(crate) fn activity(message: &Outbound) -> Value {
    if message.buttons().is_empty() {
        let (text, format) = match message.text() {
            text if !message.is_plain() => (text.to_owned(), "markdown"),
            // The format `plain` joins lines, and two commands would then read as one.
            text if text.contains('\n') => (crate::format::literal(text), "markdown"),
            text => (text.to_owned(), "plain"),
        };
        return json!({ "type": "message", "text": text, "textFormat": format });
    }

    // Teams would split a text and a card into two messages, so the text goes into the card.
    let text = if message.is_plain() {
        json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": message.text() }] })
    } else {
        json!({ "type": "TextBlock", "text": message.text(), "wrap": true })
    };
    let action = |button: &Button| json!({ "type": "Action.Submit", "title": button.label(), "data": { TOKEN: button.value() } });
    let actions: Vec<_> = message.buttons().iter().map(action).collect();
    let card =
        json!({ "type": "AdaptiveCard", "version": "1.4", "body": [text], "actions": actions });
    with_attachment(
        json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }),
    )
}

pub(crate) fn with_attachment(attachment: Value) -> Value {
    json!({ "type": "message", "attachments": [attachment] })
}

/// The token in the `value` that a press has sent.
pub(crate) fn token_of(value: &Value) -> Option<&str> {
    value[TOKEN]
        .as_str()
        .filter(|token| token.len() <= MAX_TOKEN_BYTES)
}

#[async_trait]
impl Edits for Api {
    async fn edit(&self, message_id: &str, message: &Outbound) -> Result<(), SendError> {
        let mut edited = activity(message);
        edited["id"] = message_id.into();
        self.call(
            Method::PUT,
            message.route(),
            &["activities", message_id],
            Some(&edited),
        )
        .await?;
        Ok(())
    }

    async fn delete(&self, route: &Route, message_id: &str) -> Result<(), SendError> {
        match self
            .call(Method::DELETE, route, &["activities", message_id], None)
            .await
        {
            Err(failure) if !failure.has_code(NOT_FOUND) => Err(failure.into()),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Mentions for Api {
    /// Only an entity pings, so no other message can.
    async fn mention(&self, message: &Outbound, user_ids: &[String]) -> Result<Receipt, SendError> {
        let mut tags = Vec::new();
        let mut entities = Vec::new();
        for id in user_ids {
            let member = match self.member(message.route(), id).await {
                // One who has left must not keep the others from being called.
                Err(failure) if failure.is_rejected() => continue,
                result => result?,
            };
            let name = member["name"]
                .as_str()
                .unwrap_or(id)
                .replace(['<', '>', '&'], "");
            let tag = format!("<at>{name}</at>");
            entities.push(json!({ "type": "mention", "text": tag, "mentioned": { "id": member["id"], "name": name } }));
            tags.push(tag);
        }
        if tags.is_empty() {
            return Err(SendError::Rejected(
                "none of them is in the chat".to_owned(),
            ));
        }
        let activity = json!({ "type": "message", "text": tags.join(" "), "entities": entities });
        self.post(message.route(), &activity).await
    }
}

#[async_trait]
impl NewThreads for Api {
    /// Every post in a channel begins a thread.
    async fn open(&self, message: &Outbound) -> Result<String, SendError> {
        let no_thread = || SendError::Rejected("only a channel has threads".to_owned());
        if !is_channel(message.route().chat_id()) {
            return Err(no_thread());
        }
        let receipt = self.post(message.route(), &activity(message)).await?;
        receipt
            .message_id()
            .map(str::to_owned)
            .ok_or_else(no_thread)
    }
}
