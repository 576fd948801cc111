//! What an adapter keeps in the gateway's store.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::{DataHost, DataKey};
use crate::{Account, InboxError, Records};

const MAX_KEY_BYTES: usize = 256;
const MAX_VALUE_BYTES: usize = 64 << 10;

/// An adapter's own values in the gateway's store, for its account or for one [chat](Self::chat).
/// They survive restarts and reloads, and every node of a cluster sees them.
///
/// The account and each chat can have 256 keys. A key has up to 256 bytes, and a value up to 64 KiB
/// of JSON. A chat's value is forgotten a year after it was last set. Erasing a person also erases
/// the values of their DM, and any value that is just their id.
///
/// ```
/// use lanegate_core::{AdapterData, InboxError};
///
/// async fn remember(data: &AdapterData, chat_id: &str, url: &str) -> Result<(), InboxError> {
///     data.chat(chat_id).set("reply_url", url).await
/// }
///
/// async fn reply_url(data: &AdapterData, chat_id: &str) -> Result<Option<String>, InboxError> {
///     data.chat(chat_id).get("reply_url").await
/// }
/// ```
#[derive(Clone)]
pub struct AdapterData {
    host: Arc<dyn DataHost>,
    account: Account,
    chat_id: Option<String>,
}

impl AdapterData {
    #[doc(hidden)]
    pub fn new(host: Arc<dyn DataHost>, account: Account) -> Self {
        Self {
            host,
            account,
            chat_id: None,
        }
    }

    /// The values of one of the account's chats.
    #[must_use]
    pub fn chat(&self, chat_id: impl Into<String>) -> Self {
        Self {
            chat_id: Some(chat_id.into()),
            ..self.clone()
        }
    }

    /// The account's larger collections.
    pub fn records(&self) -> Records {
        Records {
            host: self.host.clone(),
            account: self.account.clone(),
        }
    }

    /// The value under `key`, if there is one.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, InboxError> {
        let Some(json) = self.host.get(self.locate(key)?).await? else {
            return Ok(None);
        };
        serde_json::from_str(&json)
            .map_err(|_| InboxError::new(format!("the value of `{key}` has another type")))
    }

    /// Sets a value, and returns once it is on disk.
    pub async fn set<T: Serialize + ?Sized>(&self, key: &str, value: &T) -> Result<(), InboxError> {
        let json = serde_json::to_string(value).map_err(InboxError::new)?;
        if json.len() > MAX_VALUE_BYTES {
            return Err(InboxError::new(format!(
                "the value of `{key}` is over 64 KiB"
            )));
        }
        self.host.set(self.locate(key)?, json).await
    }

    /// Removes a value, if there is one.
    pub async fn remove(&self, key: &str) -> Result<(), InboxError> {
        self.host.remove(self.locate(key)?).await
    }

    fn locate(&self, key: &str) -> Result<DataKey, InboxError> {
        let chat_id = self.chat_id.as_deref();
        if key.len() > MAX_KEY_BYTES || chat_id.is_some_and(|id| id.len() > MAX_KEY_BYTES) {
            let message = format!("a key or a chat's id is over {MAX_KEY_BYTES} bytes");
            return Err(InboxError::new(message));
        }
        // The store keeps the account's own values under an empty chat id.
        if chat_id == Some("") {
            return Err(InboxError::new("a chat's id is empty"));
        }
        Ok(DataKey {
            account: self.account.clone(),
            chat_id: chat_id.unwrap_or_default().to_owned(),
            key: key.to_owned(),
        })
    }
}

impl fmt::Debug for AdapterData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdapterData")
            .field("account", &self.account)
            .field("chat_id", &self.chat_id)
            .finish_non_exhaustive()
    }
}
