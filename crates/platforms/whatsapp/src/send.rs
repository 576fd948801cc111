//! Texts, buttons, reactions and the typing indicator.

use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime};

use lanegate_adapter::markup::utf16_length;
use lanegate_core::{
    Button, InboxError, Outbound, PRESS_COMMAND, Reactions, Receipt, Route, SendError, async_trait,
};
use serde_json::{Value, json};

use crate::contacts::IdForm;
use crate::errors::WINDOW_CLOSED;
use crate::json::text;
use crate::{WhatsApp, window};

/// Tells the gateway's buttons from those of other programs that use the same number.
pub(crate) const BUTTON_PREFIX: &str = "lanegate:";
pub(crate) const MAX_LIST_ROWS: usize = 10;
const MAX_BUTTONS: usize = 3;
const MAX_BUTTON_LENGTH: usize = 20;
const MAX_ROW_LENGTH: usize = 24;
const MAX_ROW_DESCRIPTION_LENGTH: usize = 72;
/// The indicator lasts 25 s.
const TYPING_GAP: Duration = Duration::from_secs(20);

pub(crate) fn store_failed(error: InboxError) -> SendError {
    SendError::NotSent(error.to_string())
}

/// A group takes only texts, files and templates.
fn is_group(route: &Route) -> bool {
    IdForm::of(route.chat_id()) == IdForm::Group
}

impl WhatsApp {
    pub(crate) async fn send_text(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let buttons = message.buttons();
        if !self.is_open(message.route()).await? {
            return self
                .send_when_closed(message, message.text(), buttons.is_empty())
                .await;
        }
        let mut words = message.text().to_owned();
        if !buttons.is_empty() && !is_group(message.route()) {
            let interactive = interactive(&words, buttons, &self.config.list_label);
            match self.send_tracked(message, "interactive", interactive).await {
                // The choice must still be offered.
                Err(SendError::Rejected(reason)) => {
                    tracing::debug!("buttons are sent as text: {reason}")
                }
                result => return result,
            }
        }
        for button in buttons {
            words += &format!(
                "\n{}: send !{PRESS_COMMAND} {}",
                button.label(),
                button.value()
            );
        }
        let body = json!({ "body": words, "preview_url": message.allows_previews() });
        self.send_tracked(message, "text", body).await
    }

    /// Sends a message whose statuses will name it to the gateway.
    pub(crate) async fn send_tracked(
        &self,
        message: &Outbound,
        kind: &str,
        content: Value,
    ) -> Result<Receipt, SendError> {
        let route = message.route();
        let mut request = self.request_to(route, kind, content).await?;
        request["biz_opaque_callback_data"] = message.idempotency_key().into();
        if let Some(question) = message.in_reply_to()
            && message.begins_answer()
            && is_group(route)
        {
            request["context"] = json!({ "message_id": question });
        }
        self.post(route, request).await
    }

    pub(crate) async fn request_to(
        &self,
        route: &Route,
        kind: &str,
        content: Value,
    ) -> Result<Value, SendError> {
        let contact = self
            .contacts
            .reached_by(route.chat_id())
            .await
            .map_err(store_failed)?;
        let mut request = contact.address(route.chat_id());
        request["type"] = kind.into();
        request[kind] = content;
        Ok(request)
    }

    pub(crate) async fn post(&self, route: &Route, request: Value) -> Result<Receipt, SendError> {
        match self.api.post_message(request).await {
            Ok(answer) => match text(&answer["messages"][0]["id"]) {
                Some(id) => Ok(Receipt::new(id)),
                None => Err(SendError::Unconfirmed(
                    "WhatsApp's answer has no id".to_owned(),
                )),
            },
            Err(failure) if failure.has_code(&WINDOW_CLOSED.to_string()) => {
                self.note_closed(route.chat_id(), SystemTime::now())
                    .await
                    .map_err(store_failed)?;
                Err(SendError::MustWait(window::WAITS.to_owned()))
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// It also marks the person's last message as read.
    pub(crate) async fn show_typing(&self, route: &Route) -> Result<(), SendError> {
        let contact = self
            .contacts
            .reached_by(route.chat_id())
            .await
            .map_err(store_failed)?;
        let Some((message_id, _)) = contact.last_heard else {
            return Ok(());
        };
        let shown_at = self.typed_at.lock().get(&message_id).copied();
        if shown_at.is_some_and(|at| at.elapsed() < TYPING_GAP) || !self.is_open(route).await? {
            return Ok(());
        }
        self.typed_at
            .lock()
            .insert(message_id.clone(), Instant::now());
        let request = json!({ "status": "read", "message_id": message_id, "typing_indicator": { "type": "text" } });
        self.api.post_message(request).await?;
        Ok(())
    }
}

#[async_trait]
impl Reactions for WhatsApp {
    async fn react(&self, route: &Route, message_id: &str, emoji: &str) -> Result<(), SendError> {
        if is_group(route) {
            return Err(SendError::Rejected("a group takes no reactions".to_owned()));
        }
        if !self.is_open(route).await? {
            return Err(SendError::MustWait(window::WAITS.to_owned()));
        }
        let reaction = json!({ "message_id": message_id, "emoji": emoji });
        let request = self.request_to(route, "reaction", reaction).await?;
        self.post(route, request).await.map(drop)
    }
}

/// Buttons if they fit, and otherwise a list.
fn interactive(words: &str, buttons: &[Button], list_label: &str) -> Value {
    let id = |button: &Button| format!("{BUTTON_PREFIX}{}", button.value());
    let labels: HashSet<_> = buttons.iter().map(Button::label).collect();
    let are_short = labels
        .iter()
        .all(|label| utf16_length(label) <= MAX_BUTTON_LENGTH);
    if buttons.len() <= MAX_BUTTONS && labels.len() == buttons.len() && are_short {
        let reply = |button| json!({ "type": "reply", "reply": { "id": id(button), "title": button.label() } });
        let buttons: Vec<_> = buttons.iter().map(reply).collect();
        return json!({ "type": "button", "body": { "text": words }, "action": { "buttons": buttons } });
    }

    let mut rows = Vec::new();
    for button in buttons {
        let label = button.label();
        let mut row = json!({ "id": id(button), "title": shortened(label, MAX_ROW_LENGTH) });
        if utf16_length(label) > MAX_ROW_LENGTH {
            row["description"] = shortened(label, MAX_ROW_DESCRIPTION_LENGTH).into();
        }
        rows.push(row);
    }
    let action = json!({ "button": list_label, "sections": [{ "rows": rows }] });
    json!({ "type": "list", "body": { "text": words }, "action": action })
}

/// At most `limit` UTF-16 units of a text, with an ellipsis if it is cut.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    if utf16_length(text) <= limit {
        return text.to_owned();
    }
    let mut length = 0;
    let fits = |c: &char| {
        length += c.len_utf16();
        length < limit
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
