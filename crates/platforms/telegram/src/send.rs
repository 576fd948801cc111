//! Sending, editing and deleting messages, and reacting to them.

use std::sync::atomic::Ordering;

use lanegate_adapter::Failure;
use lanegate_core::{Button, Edits, Outbound, Reactions, Receipt, Route, SendError, async_trait};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::Api;
use crate::errors::{NOT_FOUND, is_rejected_with};
use crate::update::{DIRECT_PREFIX, GENERAL_TOPIC};
use crate::{Telegram, format};

const NOT_MODIFIED: &str = "message is not modified";
const REPLY_NOT_FOUND: &str = "message to be replied not found";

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

/// The parameters that say where a new message goes.
pub(crate) fn target(route: &Route) -> Result<Value, SendError> {
    let mut parameters = json!({ "chat_id": chat_parameter(route.chat_id()) });
    // Telegram refuses the id of the General topic. A message without a topic goes there.
    if let Some(id) = route.thread_id().filter(|id| *id != GENERAL_TOPIC) {
        let (name, number) = match id.strip_prefix(DIRECT_PREFIX) {
            Some(number) => ("direct_messages_topic_id", number),
            None => ("message_thread_id", id),
        };
        parameters[name] = parse_id(number, "topic")?.into();
    }
    Ok(parameters)
}

impl Telegram {
    pub(crate) async fn send_text(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let write = |request| self.write("sendRichMessage", "sendMessage", request, message);
        self.post(message, write).await
    }

    /// Posts a new message of any kind. `send` is given the parameters that all kinds share.
    pub(crate) async fn post<F: Future<Output = Result<Sent, Failure>>>(
        &self,
        message: &Outbound,
        send: impl Fn(Value) -> F,
    ) -> Result<Receipt, SendError> {
        self.api.check_connection().await?;
        let mut request = target(message.route())?;
        if message.is_silent() {
            request["disable_notification"] = true.into();
        }
        let reply = self.replies.reply_for(message);
        if let Some(reply) = reply {
            request["reply_parameters"] = reply.parameters();
        }
        let mut result = send(request.clone()).await;
        if result.as_ref().is_err_and(is_reply_missing)
            && let Some(reply) = reply.and_then(|reply| reply.fallback())
        {
            request["reply_parameters"] = reply.parameters();
            result = send(request).await;
        }
        self.drafts.note_message(message.route());
        Ok(result?.into())
    }

    /// Adds the text and the buttons of `message` to `request`, and calls one of the methods with
    /// it. An edit without buttons removes those that the message had.
    async fn write<T: DeserializeOwned>(
        &self,
        rich_method: &str,
        text_method: &str,
        mut request: Value,
        message: &Outbound,
    ) -> Result<T, Failure> {
        if !message.buttons().is_empty() {
            request["reply_markup"] = keyboard(message.buttons());
        }
        if !message.allows_previews() {
            // A rich message has no such option, so these messages are never rich.
            request["link_preview_options"] = json!({ "is_disabled": true });
        } else if let Some(result) = self.write_rich(rich_method, &request, message).await {
            return result;
        }
        self.api.write_html(text_method, request, message).await
    }

    /// Tries a rich message. Returns `None` if nothing was posted, and ordinary text should be.
    async fn write_rich<T: DeserializeOwned>(
        &self,
        method: &str,
        request: &Value,
        message: &Outbound,
    ) -> Option<Result<T, Failure>> {
        if self.lacks_rich_messages.load(Ordering::Relaxed) {
            return None;
        }
        let html = format::rich_html(message)?;
        let mut request = request.clone();
        request["rich_message"] = json!({ "html": html });
        let failure = match self.api.call(method, &request).await {
            Ok(result) => return Some(Ok(result)),
            Err(failure) => failure,
        };
        // An older server does not know the method, or ignores the parameter of an edit.
        if failure.has_code(NOT_FOUND) || is_rejected_with(&failure, "message text is empty") {
            self.lacks_rich_messages.store(true, Ordering::Relaxed);
        }
        let was_not_posted = failure.is_rejected() || failure.is_unavailable();
        if was_not_posted && !is_rejected_with(&failure, NOT_MODIFIED) {
            tracing::debug!("{}: a rich message was refused: {failure}", self.account);
            return None;
        }
        Some(Err(failure))
    }
}

impl Api {
    pub(crate) async fn typing(&self, route: &Route) {
        // A channel's direct messages have no typing indicator.
        if let Ok(mut request) = target(route)
            && request["direct_messages_topic_id"].is_null()
        {
            request["action"] = "typing".into();
            let _ = self.call::<Value>("sendChatAction", &request).await;
        }
    }

    /// Adds the text of `message` to `request`, and calls `method` with it. If Telegram rejects the
    /// formatting, it tries again with plain text.
    pub(crate) async fn write_html<T: DeserializeOwned>(
        &self,
        method: &str,
        mut request: Value,
        message: &Outbound,
    ) -> Result<T, Failure> {
        let html = format::ordinary_html(message);
        let mut html_request = request.clone();
        html_request["text"] = html.as_str().into();
        html_request["parse_mode"] = "HTML".into();
        match self.call(method, &html_request).await {
            // Telegram calls formatting an "entity" or "entities". Nothing was posted, so a second
            // attempt makes no duplicate.
            Err(failure) if is_rejected_with(&failure, "entit") => {
                request["text"] = format::without_tags(&html).into();
                self.call(method, &request).await
            }
            result => result,
        }
    }
}

#[async_trait]
impl Edits for Telegram {
    async fn edit(&self, message_id: &str, message: &Outbound) -> Result<(), SendError> {
        let request = message_parameters(message.route(), message_id)?;
        let method = "editMessageText";
        let result = self.write(method, method, request, message).await;
        ignore_rejection(result, NOT_MODIFIED)
    }

    async fn delete(&self, route: &Route, message_id: &str) -> Result<(), SendError> {
        let request = message_parameters(route, message_id)?;
        let result = self.api.call("deleteMessage", &request).await;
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

fn is_reply_missing(failure: &Failure) -> bool {
    is_rejected_with(failure, REPLY_NOT_FOUND)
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
