//! Sending, editing and deleting messages, and reacting to them.

use lanegate_adapter::Failure;
use lanegate_core::{Button, Edits, Outbound, Reactions, Receipt, Route, SendError, async_trait};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::Api;
use crate::errors::is_rejected_with;
use crate::format;
use crate::update::GENERAL_TOPIC;

/// Telegram cuts labels short when a row of buttons has more characters than this.
const MAX_CHARS_IN_ROW: usize = 30;
const MAX_BUTTONS_IN_ROW: usize = 4;

/// The result of a call that posts a message.
#[derive(Deserialize)]
pub(crate) struct Sent {
    message_id: i64,
}

impl From<Sent> for Receipt {
    fn from(sent: Sent) -> Self {
        Self::new(sent.message_id.to_string())
    }
}

/// Where a new message goes.
pub(crate) struct Target<'a> {
    pub(crate) chat_id: &'a str,
    pub(crate) topic: Option<i64>,
}

impl<'a> Target<'a> {
    pub(crate) fn of(route: &'a Route) -> Result<Self, SendError> {
        let topic = match route.thread_id() {
            // Telegram refuses the id of the General topic. A message without a topic goes there.
            None | Some(GENERAL_TOPIC) => None,
            Some(id) => Some(parse_id(id, "topic")?),
        };
        Ok(Self {
            chat_id: route.chat_id(),
            topic,
        })
    }

    fn parameters(&self) -> Value {
        let mut parameters = json!({ "chat_id": chat_parameter(self.chat_id) });
        if let Some(topic) = self.topic {
            parameters["message_thread_id"] = topic.into();
        }
        parameters
    }
}

impl Api {
    pub(crate) async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        self.check_connection().await?;
        let request = Target::of(message.route())?.parameters();
        let sent: Sent = self.write_text("sendMessage", request, message).await?;
        Ok(sent.into())
    }

    pub(crate) async fn typing(&self, route: &Route) {
        if let Ok(target) = Target::of(route) {
            let mut request = target.parameters();
            request["action"] = "typing".into();
            let _ = self.call::<Value>("sendChatAction", &request).await;
        }
    }

    /// Adds the text and the buttons of `message` to `request`, and calls `method` with it. If
    /// Telegram rejects the formatting, it tries again with plain text.
    async fn write_text<T: DeserializeOwned>(
        &self,
        method: &str,
        mut request: Value,
        message: &Outbound,
    ) -> Result<T, Failure> {
        if !message.buttons().is_empty() {
            request["reply_markup"] = keyboard(message.buttons());
        }
        if !message.allows_previews() {
            request["link_preview_options"] = json!({ "is_disabled": true });
        }
        let mut html_request = request.clone();
        html_request["text"] = message.text().into();
        html_request["parse_mode"] = "HTML".into();
        match self.call(method, &html_request).await {
            // Telegram calls formatting an "entity" or "entities". Nothing was posted, so a second
            // attempt makes no duplicate.
            Err(failure) if is_rejected_with(&failure, "entit") => {
                request["text"] = format::without_tags(message.text()).into();
                self.call(method, &request).await
            }
            result => result,
        }
    }
}

#[async_trait]
impl Edits for Api {
    async fn edit(&self, message_id: &str, message: &Outbound) -> Result<(), SendError> {
        let request = message_parameters(message.route(), message_id)?;
        let result = self.write_text("editMessageText", request, message).await;
        ignore_rejection(result, "message is not modified")
    }

    async fn delete(&self, route: &Route, message_id: &str) -> Result<(), SendError> {
        let request = message_parameters(route, message_id)?;
        let result = self.call("deleteMessage", &request).await;
        ignore_rejection(result, "message to delete not found")
    }
}

#[async_trait]
impl Reactions for Api {
    async fn react(&self, route: &Route, message_id: &str, emoji: &str) -> Result<(), SendError> {
        // Telegram's list of reactions has them without the variation selector.
        let emoji = emoji.replace('\u{fe0f}', "");
        let mut request = message_parameters(route, message_id)?;
        request["reaction"] = json!([{ "type": "emoji", "emoji": emoji }]);
        self.call::<Value>("setMessageReaction", &request).await?;
        Ok(())
    }
}

/// Counts a rejection with these words as a success, because it means that nothing is left to do.
fn ignore_rejection(result: Result<Value, Failure>, words: &str) -> Result<(), SendError> {
    match result {
        Ok(_) => Ok(()),
        Err(failure) if is_rejected_with(&failure, words) => Ok(()),
        Err(failure) => Err(failure.into()),
    }
}

/// Lays out the buttons in rows that leave room for the longest label.
fn keyboard(buttons: &[Button]) -> Value {
    let mut longest_label = 1;
    let mut keys = Vec::new();
    for button in buttons {
        longest_label = longest_label.max(button.label().chars().count());
        keys.push(json!({ "text": button.label(), "callback_data": button.value() }));
    }
    let row_length = (MAX_CHARS_IN_ROW / longest_label).clamp(1, MAX_BUTTONS_IN_ROW);
    let rows: Vec<_> = keys.chunks(row_length).collect();
    json!({ "inline_keyboard": rows })
}

/// The parameters that name an existing message.
fn message_parameters(route: &Route, message_id: &str) -> Result<Value, SendError> {
    Ok(json!({
        "chat_id": chat_parameter(route.chat_id()),
        "message_id": parse_id(message_id, "message")?,
    }))
}

/// A chat's id is a number, or a channel's `@name`.
fn chat_parameter(chat_id: &str) -> Value {
    match chat_id.parse::<i64>() {
        Ok(number) => number.into(),
        Err(_) => chat_id.into(),
    }
}

fn parse_id(id: &str, kind: &str) -> Result<i64, SendError> {
    id.parse()
        .map_err(|_| SendError::Rejected(format!("`{id}` is not a {kind} id")))
}
