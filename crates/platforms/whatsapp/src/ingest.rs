//! Goes through all that one request has brought.

use lanegate_adapter::{excerpt, items};
use lanegate_core::{Batch, ChatType, Inbox, InboxError, SessionSource};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::WhatsApp;
use crate::contacts::Ids;
use crate::json::{text, time_of};
use crate::message::{self, Context};

/// The fields that tell of restrictions and of refused templates.
const NEWS_FOR_OWNER: [&str; 3] = [
    "account_update",
    "message_template_status_update",
    "phone_number_quality_update",
];
const MAX_KIND_CHARS: usize = 40;
/// No id of Meta's is nearly this long, and the store would refuse a longer one for ever.
const MAX_ID_BYTES: usize = 256;

pub(crate) fn changes(body: &Value) -> impl Iterator<Item = &Value> {
    items(&body["entry"]).flat_map(|entry| items(&entry["changes"]))
}

pub(crate) fn ids<'a>(phone: &'a Value, scoped: &'a Value) -> Ids<'a> {
    Ids {
        phone: id(phone).filter(|phone| phone.contains(|c: char| c.is_ascii_digit())),
        scoped: id(scoped),
    }
}

fn id(value: &Value) -> Option<&str> {
    text(value).filter(|id| id.len() <= MAX_ID_BYTES)
}

impl WhatsApp {
    pub(crate) fn is_own(&self, value: &Value) -> bool {
        value["metadata"]["phone_number_id"] == *self.config.phone_number_id
    }

    pub(crate) async fn ingest_body(&self, body: &Value, inbox: &Inbox) -> Result<(), InboxError> {
        let mut batch = Batch::default();
        if changes(body).next().is_none() {
            pass_over(&mut batch, body, "a request with no changes");
        }
        for change in changes(body) {
            let value = &change["value"];
            let field = change["field"].as_str().unwrap_or_default();
            match field {
                "messages" | "smb_message_echoes" | "user_id_update" if self.is_own(value) => {
                    self.ingest_change(value, &mut batch, inbox).await?;
                }
                // The fates of another number's sends would only fill `lanegate why`.
                "messages" if value["messages"].is_null() => {}
                "messages" => pass_over(&mut batch, change, "it is for another phone_number_id"),
                _ => {
                    let mut reason = format!("a change of `{}`", excerpt(field, MAX_KIND_CHARS));
                    if let Some(event) = text(&value["event"]) {
                        reason += &format!(": {}", excerpt(event, MAX_KIND_CHARS));
                    }
                    if NEWS_FOR_OWNER.contains(&field) {
                        tracing::warn!(
                            "{}: Meta reports {reason}. See WhatsApp Manager",
                            self.account
                        );
                    }
                    pass_over(&mut batch, change, &reason);
                }
            }
        }
        if batch.is_empty() {
            return Ok(());
        }
        inbox.accept(batch).await
    }

    async fn ingest_change(
        &self,
        value: &Value,
        batch: &mut Batch,
        inbox: &Inbox,
    ) -> Result<(), InboxError> {
        for update in items(&value["user_id_update"]) {
            let old = ids(&Value::Null, &update["user_id"]["previous"]);
            let new = ids(&update["wa_id"], &update["user_id"]["current"]);
            self.contacts
                .follow_change(old, new, time_of(update))
                .await?;
            pass_over(batch, update, "a person has a new id");
        }
        for status in items(&value["statuses"]) {
            self.ingest_status(status, inbox).await?;
        }
        for echo in items(&value["message_echoes"]) {
            self.ingest_echo(echo, batch).await?;
        }
        let mut messages: Vec<_> = items(&value["messages"]).collect();
        messages.sort_by_cached_key(|message| time_of(message));
        for message in messages {
            self.ingest_message(message, value, batch).await?;
        }
        for error in items(&value["errors"]) {
            pass_over(batch, error, &crate::errors::describe(error));
        }
        Ok(())
    }

    async fn ingest_message(
        &self,
        message: &Value,
        value: &Value,
        batch: &mut Batch,
    ) -> Result<(), InboxError> {
        let profile = profile_of(message, value);
        let mut sender = ids(&message["from"], &message["from_user_id"]);
        if message["type"] == "system" {
            let new = ids(&message["system"]["wa_id"], &message["system"]["user_id"]);
            if new.phone.or(new.scoped).is_some() {
                self.contacts
                    .follow_change(sender, new, time_of(message))
                    .await?;
            }
            pass_over(batch, message, "a person's number or identity has changed");
            return Ok(());
        }
        sender.scoped = sender.scoped.or(id(&profile["user_id"]));
        let (Some(user_id), Some(message_id)) = (
            self.contacts.identify(sender, time_of(message)).await?,
            id(&message["id"]),
        ) else {
            pass_over(batch, message, "a message with no sender or no id");
            return Ok(());
        };

        let group = id(&message["group_id"]);
        let chat_id = group.unwrap_or(&user_id);
        let chat_type = if group.is_some() {
            ChatType::Group
        } else {
            ChatType::Dm
        };
        let mut source =
            SessionSource::new(self.account.clone(), chat_type, chat_id).with_user(&user_id);
        if let Some(name) = text(&profile["profile"]["name"]) {
            source = source.with_user_name(name);
        }
        let stored = self.contacts.get(chat_id).await?;
        let context = Context {
            source,
            own_number: value["metadata"]["display_phone_number"]
                .as_str()
                .unwrap_or_default(),
            contact: &stored,
        };
        let Some(inbound) = message::read(message, &context) else {
            let kind = excerpt(message["type"].as_str().unwrap_or_default(), MAX_KIND_CHARS);
            batch.pass_over(
                message_id,
                Some(chat_id),
                &format!("a message of the kind `{kind}`"),
            );
            return Ok(());
        };

        if inbound.change().is_none() {
            let mut contact = stored.clone();
            contact.note_heard(message_id, inbound.sent_at());
            if let Some(file) = inbound
                .attachments()
                .iter()
                .find(|file| file.reference().is_some())
            {
                contact.note_file(message_id, file);
            }
            if contact != stored {
                self.contacts.set(chat_id, &contact).await?;
            }
            batch.release_sends(chat_id);
            // The owner may have addressed a send to another id of the person.
            for other_id in [sender.phone, sender.scoped].into_iter().flatten() {
                if group.is_none() && other_id != chat_id {
                    batch.release_sends(other_id);
                }
            }
        }
        batch.push(inbound);
        Ok(())
    }

    /// Takes what the owner has written in the Business app.
    async fn ingest_echo(&self, echo: &Value, batch: &mut Batch) -> Result<(), InboxError> {
        let recipient = self
            .contacts
            .identify(ids(&echo["to"], &echo["to_user_id"]), time_of(echo))
            .await?;
        let answer = recipient.and_then(|id| {
            let source = SessionSource::new(self.account.clone(), ChatType::Dm, &id).with_user(&id);
            message::read_echo(echo, source)
        });
        match answer {
            Some(answer) => {
                let reason =
                    "the owner has answered in the Business app, which pauses the agent here";
                batch.pass_over(answer.message_id(), Some(answer.source().chat_id()), reason);
                batch.answered_by_owner(answer, self.config.owner_pause);
            }
            None => pass_over(
                batch,
                echo,
                "the owner has changed a message in the Business app",
            ),
        }
        Ok(())
    }
}

/// The entry of `contacts` that describes a message's sender, or null.
fn profile_of<'a>(message: &Value, value: &'a Value) -> &'a Value {
    let is_senders = |contact: &&Value| {
        let has_same = |theirs: &str, ours: &str| {
            message[ours].is_string() && contact[theirs] == message[ours]
        };
        has_same("user_id", "from_user_id") || has_same("wa_id", "from")
    };
    let mut contacts = items(&value["contacts"]);
    contacts.find(is_senders).unwrap_or(&Value::Null)
}

/// Records an event that has no id of its own. A copy of it gets the same id.
fn pass_over(batch: &mut Batch, event: &Value, reason: &str) {
    let hash = Sha256::digest(event.to_string());
    batch.pass_over(&hex::encode(&hash[..8]), None, reason);
}
