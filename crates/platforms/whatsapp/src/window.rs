//! The 24 hours after a person's message, in which a business may write to them freely. Outside
//! them, a send waits or goes as a template.

use std::time::{Duration, SystemTime};

use lanegate_adapter::markup::utf16_length;
use lanegate_core::{InboxError, Outbound, Receipt, Route, SendError};
use serde_json::{Value, json};

use crate::WhatsApp;
use crate::send::{shortened, store_failed};

pub(crate) const WAITS: &str =
    "WhatsApp's 24-hour window is closed, so it waits for the person's next message";
/// A little less than a day, because clocks differ and a send takes time.
const WINDOW: Duration = Duration::from_secs(24 * 3600 - 300);
/// A template and its variable together may have 1,024 characters.
const MAX_VARIABLE_LENGTH: usize = 700;
/// The id of the last message before WhatsApp said that the window is closed.
const CLOSED_AFTER: &str = "closed_after";
/// When the latest reply was queued that a template has told the person of.
const ANNOUNCED: &str = "announced";

impl WhatsApp {
    /// A person who has never been heard from counts as outside the window.
    pub(crate) async fn is_open(&self, route: &Route) -> Result<bool, SendError> {
        if route.chat_id().starts_with('0') {
            return Err(SendError::Rejected(
                "a phone number must begin with its country code".to_owned(),
            ));
        }
        let contact = self
            .contacts
            .reached_by(route.chat_id())
            .await
            .map_err(store_failed)?;
        let Some((message_id, heard_at)) = contact.last_heard else {
            return Ok(false);
        };
        let data = self.contacts.data_of(route.chat_id());
        let closed_after = data.get(CLOSED_AFTER).await.map_err(store_failed)?;
        Ok(heard_at.elapsed().unwrap_or_default() < WINDOW && closed_after != Some(message_id))
    }

    /// Believes WhatsApp that the window was closed at that time, unless the person has written since.
    pub(crate) async fn note_closed(
        &self,
        chat_id: &str,
        at: SystemTime,
    ) -> Result<(), InboxError> {
        match self.contacts.reached_by(chat_id).await?.last_heard {
            Some((message_id, heard_at)) if heard_at <= at => {
                self.contacts
                    .data_of(chat_id)
                    .set(CLOSED_AFTER, &message_id)
                    .await
            }
            _ => Ok(()),
        }
    }

    /// Sends `words` in the template, if they are all of the message and fit. Otherwise the message
    /// waits, and the template brings only their beginning, once.
    pub(crate) async fn send_when_closed(
        &self,
        message: &Outbound,
        words: &str,
        is_whole: bool,
    ) -> Result<Receipt, SendError> {
        let waits = Err(SendError::MustWait(WAITS.to_owned()));
        let Some(name) = &self.config.template else {
            return waits;
        };
        let route = message.route();
        let data = self.contacts.data_of(route.chat_id());
        // This also keeps a reply's later parts from arriving without its first.
        let announced = data.get(ANNOUNCED).await.map_err(store_failed)?;
        if Some(message.queued_at()) <= announced {
            return waits;
        }

        // A variable can hold no line break, and no long run of spaces.
        let line = words.split_whitespace().collect::<Vec<_>>().join(" ");
        let fits = is_whole && utf16_length(&line) <= MAX_VARIABLE_LENGTH;
        let template = self.template(name, &shortened(&line, MAX_VARIABLE_LENGTH));
        let sent = if fits {
            self.send_tracked(message, "template", template).await
        } else {
            let request = self.request_to(route, "template", template).await?;
            self.post(route, request).await
        };
        match sent {
            Ok(receipt) if fits => return Ok(receipt),
            Ok(_) => {}
            Err(SendError::Rejected(reason)) => {
                tracing::error!("{route}: the template was refused: {reason}");
            }
            Err(error) => return Err(error),
        }
        data.set(ANNOUNCED, &message.queued_at())
            .await
            .map_err(store_failed)?;
        waits
    }

    fn template(&self, name: &str, variable: &str) -> Value {
        let body = json!({ "type": "body", "parameters": [{ "type": "text", "text": variable }] });
        let language = json!({ "policy": "deterministic", "code": self.config.template_language });
        json!({ "name": name, "language": language, "components": [body] })
    }
}
