//! Sending, editing and reacting, once. Retries are the gateway's.

use lanegate_core::{Edits, Outbound, Reactions, Receipt, Route, SendError, async_trait};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::Api;
use crate::errors::Fault;
use crate::format;
use crate::update::GENERAL_TOPIC;

/// Longer labels would be cut short in a shared row.
const MAX_CHARS_IN_ROW: usize = 30;

#[derive(Deserialize)]
pub(crate) struct Sent {
    message_id: i64,
}

impl From<Sent> for Receipt {
    fn from(sent: Sent) -> Self {
        Self::new(sent.message_id.to_string())
    }
}

impl Api {
    pub(crate) async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.check_connection()
            .await
            .map_err(|fault| SendError::NotSent(fault.to_string()))?;
        Ok(self
            .write::<Sent>("sendMessage", target(message.route())?, message)
            .await?
            .into())
    }

    pub(crate) async fn typing(&self, route: &Route) {
        if let Ok(mut request) = target(route) {
            request["action"] = "typing".into();
            let _ = self.post::<Value>("sendChatAction", &request).await;
        }
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: &str,
        mut plain: Value,
        message: &Outbound,
    ) -> Result<T, Fault> {
        if !message.buttons().is_empty() {
            plain["reply_markup"] = keyboard(message);
        }
        if !message.allows_previews() {
            plain["link_preview_options"] = json!({ "is_disabled": true });
        }
        let mut html = plain.clone();
        (html["text"], html["parse_mode"]) = (message.text().into(), "HTML".into());
        match self.post(method, &html).await {
            // Nothing was posted, so this makes no copy, and the words matter more than their formatting.
            Err(Fault::Refused(words)) if words.to_lowercase().contains("entit") => {
                plain["text"] = format::without_tags(message.text()).into();
                self.post(method, &plain).await
            }
            written => written,
        }
    }
}

#[async_trait]
impl Edits for Api {
    async fn edit(&self, message_id: &str, message: &Outbound) -> Result<(), SendError> {
        let edited = self
            .write(
                "editMessageText",
                existing(message.route(), message_id)?,
                message,
            )
            .await;
        done_if(edited, "message is not modified")
    }

    async fn delete(&self, route: &Route, message_id: &str) -> Result<(), SendError> {
        done_if(
            self.post("deleteMessage", &existing(route, message_id)?)
                .await,
            "message to delete not found",
        )
    }
}

#[async_trait]
impl Reactions for Api {
    async fn react(&self, route: &Route, message_id: &str, emoji: &str) -> Result<(), SendError> {
        let mut request = existing(route, message_id)?;
        // Telegram's list of reactions has them without the variation selector.
        request["reaction"] = json!([{ "type": "emoji", "emoji": emoji.replace('\u{fe0f}', "") }]);
        Ok(self
            .post::<Value>("setMessageReaction", &request)
            .await
            .map(drop)?)
    }
}

/// Some refusals mean that things are already as they should be.
fn done_if(result: Result<Value, Fault>, refusal: &str) -> Result<(), SendError> {
    match result {
        Err(Fault::Refused(words)) if words.contains(refusal) => Ok(()),
        result => Ok(result.map(drop)?),
    }
}

fn keyboard(message: &Outbound) -> Value {
    let buttons = message.buttons();
    let longest = buttons
        .iter()
        .map(|button| button.label().chars().count())
        .max()
        .unwrap_or(1);
    let keys: Vec<_> = buttons
        .iter()
        .map(|it| json!({ "text": it.label(), "callback_data": it.value() }))
        .collect();
    json!({ "inline_keyboard": keys.chunks((MAX_CHARS_IN_ROW / longest.max(1)).clamp(1, 4)).collect::<Vec<_>>() })
}

pub(crate) fn target(route: &Route) -> Result<Value, SendError> {
    let mut target = json!({ "chat_id": chat_id(route) });
    // Telegram refuses General's id: a message with none goes there.
    if let Some(thread) = route.thread_id().filter(|thread| *thread != GENERAL_TOPIC) {
        target["message_thread_id"] = number(thread, "topic")?.into();
    }
    Ok(target)
}

fn existing(route: &Route, message_id: &str) -> Result<Value, SendError> {
    Ok(json!({ "chat_id": chat_id(route), "message_id": number(message_id, "message")? }))
}

/// A number, or a channel's `@name`.
fn chat_id(route: &Route) -> Value {
    route
        .chat_id()
        .parse::<i64>()
        .map_or_else(|_| route.chat_id().into(), Value::from)
}

fn number(id: &str, of: &str) -> Result<i64, SendError> {
    id.parse()
        .map_err(|_| SendError::Rejected(format!("`{id}` is no {of} id")))
}
