//! Tells the gateway what has become of its sends.

use lanegate_core::{Delivery, Inbox, InboxError};
use serde_json::Value;

use crate::errors::{WINDOW_CLOSED, describe};
use crate::ingest::ids;
use crate::json::{text, time_of};
use crate::{WhatsApp, window};

impl WhatsApp {
    pub(crate) async fn ingest_status(
        &self,
        status: &Value,
        inbox: &Inbox,
    ) -> Result<(), InboxError> {
        let chat_id = match text(&status["recipient_id"]) {
            Some(group) if status["recipient_type"] == "group" => Some(group.to_owned()),
            _ => {
                let recipient = ids(&status["recipient_id"], &status["recipient_user_id"]);
                self.contacts.id_of(recipient).await?
            }
        };
        let (Some(chat_id), Some(message_id)) = (chat_id, text(&status["id"])) else {
            return Ok(());
        };

        let error = &status["errors"][0];
        let delivery = match status["status"].as_str() {
            Some("sent") => Delivery::Sent,
            Some("delivered") => Delivery::Delivered,
            Some("read" | "played") => Delivery::Read,
            Some("failed") if error["code"] == WINDOW_CLOSED => {
                self.note_closed(&chat_id, time_of(status)).await?;
                Delivery::MustWait(window::WAITS.to_owned())
            }
            Some("failed") => Delivery::Failed(describe(error)),
            _ => return Ok(()),
        };
        let key = text(&status["biz_opaque_callback_data"]);
        let is_known = inbox
            .report_delivery(&chat_id, message_id, key, delivery.clone())
            .await?;
        // A reaction, and a template that announces a send, have no row of their own.
        if let (false, Delivery::Failed(reason)) = (is_known, delivery) {
            tracing::warn!(
                "{}: a message to {chat_id} has failed: {reason}",
                self.account
            );
        }
        Ok(())
    }
}
