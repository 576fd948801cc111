//! Who a chat's person is, and how to reach them.
//!
//! A person has a business-scoped id, and perhaps a phone number that the business may see. Either can
//! change or be left out later. So they keep the id that they first came with, and their sessions, access
//! and bans stay theirs.

use std::time::{Duration, SystemTime};

use lanegate_core::{AdapterData, Attachment, InboxError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const CONTACT: &str = "contact";
/// Under each id of a person, the id that they are known by.
const KNOWN_AS: &str = "known_as";
const FILES_KEPT: usize = 10;
/// The gateway forgets a value after a year, so an active person's links are written again.
const RELINK_AFTER: Duration = Duration::from_hours(30 * 24);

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
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
    /// The time of the event that last changed these ids. Events come out of order, and more than once.
    changed_at: Option<SystemTime>,
    linked_at: Option<SystemTime>,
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

    fn ids(&self) -> Ids<'_> {
        Ids {
            phone: self.phone.as_deref(),
            scoped: self.scoped_id.as_deref(),
        }
    }

    /// Whether these ids, of which the scoped one is new, cannot be this person's.
    fn contradicts(&self, ids: Ids) -> bool {
        let differ = |own: Option<&str>, other| own.is_some() && own != other;
        let own = self.ids();
        ids.scoped.is_some() && (differ(own.scoped, ids.scoped) || differ(own.phone, ids.phone))
    }

    pub(crate) fn note_heard(&mut self, message_id: &str, at: SystemTime) {
        if self.last_heard.as_ref().is_none_or(|(_, last)| *last <= at) {
            self.last_heard = Some((message_id.to_owned(), at));
        }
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

    /// Like [`get`](Self::get), for a send. The owner may have addressed it to any id of a person.
    pub(crate) async fn reached_by(&self, chat_id: &str) -> Result<Contact, InboxError> {
        if let Some(contact) = self.data_of(chat_id).get(CONTACT).await? {
            return Ok(contact);
        }
        match self.known_as(Some(chat_id)).await? {
            Some(known) => self.get(&known).await,
            None => Ok(Contact::default()),
        }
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
        let known = self.owner_of(phone).await?;
        // A number that its owner has given up may now be someone else's, who must not get their chat.
        if self.get(&known).await?.contradicts(ids) {
            return Ok(ids.scoped.map(str::to_owned));
        }
        Ok(Some(known))
    }

    /// Like [`id_of`](Self::id_of), and makes sure that either of the ids finds the person from now on.
    pub(crate) async fn identify(
        &self,
        ids: Ids<'_>,
        at: SystemTime,
    ) -> Result<Option<String>, InboxError> {
        let Some(known) = self.id_of(ids).await? else {
            return Ok(None);
        };
        let contact = self.get(&known).await?;
        let own = contact.ids();
        let merged = Ids {
            phone: ids.phone.or(own.phone),
            scoped: ids.scoped.or(own.scoped),
        };
        let is_stale = |at: SystemTime| at.elapsed().unwrap_or_default() > RELINK_AFTER;
        if merged != own || contact.linked_at.is_none_or(is_stale) {
            self.assign(&known, merged, at).await?;
        }
        Ok(Some(known))
    }

    /// Records that a person has changed their number, and with it their scoped id.
    pub(crate) async fn follow_change(
        &self,
        old: Ids<'_>,
        new: Ids<'_>,
        at: SystemTime,
    ) -> Result<(), InboxError> {
        let Some(known) = self.id_of(old).await? else {
            return Ok(());
        };
        if let Some(scoped) = old.scoped {
            self.data_of(scoped).set(KNOWN_AS, &known).await?;
        }
        self.assign(&known, new, at).await
    }

    /// Replaces a person's ids, unless a later event has done so.
    async fn assign(&self, known: &str, ids: Ids<'_>, at: SystemTime) -> Result<(), InboxError> {
        let contact = self.get(known).await?;
        if contact.changed_at > Some(at) {
            return Ok(());
        }
        if let Some(phone) = ids.phone {
            self.take_number(phone, known).await?;
        }
        for id in [ids.phone, ids.scoped].into_iter().flatten() {
            self.data_of(id).set(KNOWN_AS, known).await?;
        }
        let contact = Contact {
            phone: ids.phone.map(str::to_owned),
            scoped_id: ids.scoped.map(str::to_owned),
            changed_at: Some(at),
            linked_at: Some(SystemTime::now()),
            ..contact
        };
        self.set(known, &contact).await
    }

    /// Makes sure that nothing for a number's earlier owner goes to its new one.
    async fn take_number(&self, phone: &str, new_owner: &str) -> Result<(), InboxError> {
        let owner = self.owner_of(phone).await?;
        let mut contact = self.get(&owner).await?;
        if owner != new_owner && contact.phone.take_if(|own| own == phone).is_some() {
            self.set(&owner, &contact).await?;
        }
        Ok(())
    }

    async fn owner_of(&self, phone: &str) -> Result<String, InboxError> {
        let known = self.known_as(Some(phone)).await?;
        Ok(known.unwrap_or(phone.to_owned()))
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
