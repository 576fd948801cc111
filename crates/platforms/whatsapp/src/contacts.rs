//! Who a chat's person is, and how to reach them.
//!
//! A person has a business-scoped id, and perhaps a phone number that the business may see. Either can
//! change or be left out later. So they keep the id that they first came with, and their sessions, access
//! and bans stay theirs.

use std::time::SystemTime;

use lanegate_core::{AdapterData, Attachment, InboxError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const CONTACT: &str = "contact";
/// Under a further id of a person, the id that they are known by.
const KNOWN_AS: &str = "known_as";
const FILES_KEPT: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IdForm {
    Phone,
    /// A business-scoped id, such as `US.1349`.
    Scoped,
    Group,
}

impl IdForm {
    pub(crate) fn of(id: &str) -> Self {
        let is_country =
            |code: &str| code.len() == 2 && code.chars().all(|c| c.is_ascii_uppercase());
        if id
            .chars()
            .all(|c| c.is_ascii_digit() || "+-() ".contains(c))
        {
            Self::Phone
        } else if id
            .split_once('.')
            .is_some_and(|(start, _)| is_country(start))
        {
            Self::Scoped
        } else {
            Self::Group
        }
    }
}

/// The ids by which one event names a person.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ids<'a> {
    pub(crate) phone: Option<&'a str>,
    pub(crate) scoped: Option<&'a str>,
}

/// What is stored about a chat. Only `ingest` writes it, for one request at a time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Contact {
    phone: Option<String>,
    scoped_id: Option<String>,
    /// The id and time of the latest message to the bot.
    pub(crate) last_heard: Option<(String, SystemTime)>,
    /// The latest files, by their messages' ids, since a quotation names only that.
    files: Vec<(String, Attachment)>,
}

impl Contact {
    /// The fields of a request that say whom it goes to.
    pub(crate) fn address(&self, chat_id: &str) -> Value {
        match (&self.phone, &self.scoped_id, IdForm::of(chat_id)) {
            (.., IdForm::Group) => json!({ "recipient_type": "group", "to": chat_id }),
            (Some(phone), ..) => json!({ "recipient_type": "individual", "to": phone }),
            (None, Some(id), _) => json!({ "recipient_type": "individual", "recipient": id }),
            (.., IdForm::Scoped) => json!({ "recipient_type": "individual", "recipient": chat_id }),
            _ => json!({ "recipient_type": "individual", "to": without_signs(chat_id) }),
        }
    }

    pub(crate) fn note_ids(&mut self, ids: Ids) {
        self.phone = ids.phone.map(str::to_owned).or(self.phone.take());
        self.scoped_id = ids.scoped.map(str::to_owned).or(self.scoped_id.take());
    }

    /// Returns false for a message that is older than one which has come before.
    pub(crate) fn note_heard(&mut self, message_id: &str, at: SystemTime) -> bool {
        let is_latest = self.last_heard.as_ref().is_none_or(|(_, last)| *last <= at);
        if is_latest {
            self.last_heard = Some((message_id.to_owned(), at));
        }
        is_latest
    }

    pub(crate) fn note_file(&mut self, message_id: &str, file: &Attachment) {
        self.files.retain(|(id, _)| id != message_id);
        self.files.insert(0, (message_id.to_owned(), file.clone()));
        self.files.truncate(FILES_KEPT);
    }

    pub(crate) fn file_of(&self, message_id: &str) -> Option<&Attachment> {
        let (_, file) = self.files.iter().find(|(id, _)| id == message_id)?;
        Some(file)
    }
}

pub(crate) struct Contacts {
    data: AdapterData,
}

impl Contacts {
    pub(crate) fn new(data: AdapterData) -> Self {
        Self { data }
    }

    /// A chat's stored values. The owner may have written its number with signs.
    pub(crate) fn data_of(&self, chat_id: &str) -> AdapterData {
        match IdForm::of(chat_id) {
            IdForm::Phone => self.data.chat(without_signs(chat_id)),
            _ => self.data.chat(chat_id),
        }
    }

    pub(crate) async fn get(&self, chat_id: &str) -> Result<Contact, InboxError> {
        Ok(self
            .data_of(chat_id)
            .get(CONTACT)
            .await?
            .unwrap_or_default())
    }

    pub(crate) async fn set(&self, chat_id: &str, contact: &Contact) -> Result<(), InboxError> {
        self.data_of(chat_id).set(CONTACT, contact).await
    }

    /// The id that a person is known by, if the event has any id.
    pub(crate) async fn id_of(&self, ids: Ids<'_>) -> Result<Option<String>, InboxError> {
        if let Some(known) = self.known_as(ids.scoped).await? {
            return Ok(Some(known));
        }
        let Some(phone) = ids.phone else {
            return Ok(ids.scoped.map(str::to_owned));
        };
        let known = self.known_as(ids.phone).await?.unwrap_or(phone.to_owned());
        // A number that its owner has given up may now be someone else's, who must not get their chat.
        match (self.get(&known).await?.scoped_id, ids.scoped) {
            (Some(stored), Some(scoped)) if stored != scoped => Ok(Some(scoped.to_owned())),
            _ => Ok(Some(known)),
        }
    }

    /// Like [`id_of`](Self::id_of), and makes sure that either of the ids finds the person from now on.
    pub(crate) async fn identify(&self, ids: Ids<'_>) -> Result<Option<String>, InboxError> {
        let known = self.id_of(ids).await?;
        if let Some(known) = &known {
            self.link(ids, known).await?;
        }
        Ok(known)
    }

    /// Records that a person has changed their number, and with it their scoped id.
    pub(crate) async fn follow_change(&self, old: Ids<'_>, new: Ids<'_>) -> Result<(), InboxError> {
        let Some(known) = self.id_of(old).await? else {
            return Ok(());
        };
        self.link(old, &known).await?;
        self.link(new, &known).await?;
        // Nothing more may go to the old number.
        let contact = Contact {
            phone: new.phone.map(str::to_owned),
            scoped_id: new.scoped.map(str::to_owned),
            ..self.get(&known).await?
        };
        self.set(&known, &contact).await
    }

    async fn link(&self, ids: Ids<'_>, known: &str) -> Result<(), InboxError> {
        for id in [ids.phone, ids.scoped].into_iter().flatten() {
            // A scoped id is linked even to itself, so that it outranks a number that shows later.
            let is_needed = id != known || IdForm::of(id) == IdForm::Scoped;
            if is_needed && self.known_as(Some(id)).await?.as_deref() != Some(known) {
                self.data_of(id).set(KNOWN_AS, known).await?;
            }
        }
        Ok(())
    }

    async fn known_as(&self, id: Option<&str>) -> Result<Option<String>, InboxError> {
        match id {
            Some(id) => self.data_of(id).get(KNOWN_AS).await,
            None => Ok(None),
        }
    }
}

fn without_signs(phone: &str) -> String {
    phone.matches(|c: char| c.is_ascii_digit()).collect()
}
