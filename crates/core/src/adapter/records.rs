//! Larger collections that an adapter keeps in the gateway's store.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::{DataHost, RecordChange, RecordKey};
use crate::{Account, InboxError};

const MAX_NAME_BYTES: usize = 256;
const MAX_VALUE_BYTES: usize = 16 << 20;

/// An adapter's named collections of values. They are for data that outgrows
/// [`AdapterData`](crate::AdapterData), or whose parts must change together, such as keys for
/// encryption.
///
/// A collection's name and a key have up to 256 bytes each, and a value up to 16 MiB of JSON.
/// Erasing a person does not reach them, so give a record with personal data a short lifetime.
///
/// ```
/// use lanegate_core::{AdapterData, InboxError, RecordChanges};
///
/// async fn rotate(data: &AdapterData, old_id: &str, id: &str, key: &str) -> Result<(), InboxError> {
///     let mut changes = RecordChanges::default();
///     changes.set("keys", id, key, None)?;
///     changes.remove("keys", old_id);
///     data.records().commit(changes).await
/// }
/// ```
#[derive(Clone)]
pub struct Records {
    pub(super) host: Arc<dyn DataHost>,
    pub(super) account: Account,
}

impl Records {
    /// The value under `key` in a collection, if there is one.
    pub async fn get<T: DeserializeOwned>(
        &self,
        collection: &str,
        key: &str,
    ) -> Result<Option<T>, InboxError> {
        let found = self
            .host
            .record(self.account.clone(), locate(collection, key))
            .await?;
        found.map(|json| parse(collection, &json)).transpose()
    }

    /// Up to `limit` of a collection's values, in no particular order.
    pub async fn list<T: DeserializeOwned>(
        &self,
        collection: &str,
        limit: u32,
    ) -> Result<Vec<T>, InboxError> {
        let found = self
            .host
            .records(self.account.clone(), collection.to_owned(), limit)
            .await?;
        found.iter().map(|json| parse(collection, json)).collect()
    }

    /// Makes all of the changes or none, and returns once they are on disk.
    pub async fn commit(&self, changes: RecordChanges) -> Result<(), InboxError> {
        if changes.0.is_empty() {
            return Ok(());
        }
        self.host
            .change_records(self.account.clone(), changes.0)
            .await
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Records").field(&self.account).finish()
    }
}

/// Changes for [`Records::commit`], which makes them in order.
#[derive(Default)]
pub struct RecordChanges(Vec<RecordChange>);

impl RecordChanges {
    /// Sets a value. With a `lifetime`, it is removed some time after that has passed.
    pub fn set<T: Serialize + ?Sized>(
        &mut self,
        collection: &str,
        key: &str,
        value: &T,
        lifetime: Option<Duration>,
    ) -> Result<(), InboxError> {
        let json = serde_json::to_string(value).map_err(InboxError::new)?;
        if collection.len().max(key.len()) > MAX_NAME_BYTES || json.len() > MAX_VALUE_BYTES {
            return Err(InboxError::new(
                "a record's key is over 256 bytes, or its value is over 16 MiB",
            ));
        }
        self.0
            .push(RecordChange::Set(locate(collection, key), json, lifetime));
        Ok(())
    }

    /// Removes a value, if there is one.
    pub fn remove(&mut self, collection: &str, key: &str) {
        self.0.push(RecordChange::Remove(locate(collection, key)));
    }

    /// Adds other changes after these.
    pub fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// Empties every collection whose name begins with `prefix`.
    pub fn clear(&mut self, prefix: &str) {
        self.0.push(RecordChange::Clear(prefix.to_owned()));
    }
}

/// The values may be secrets.
impl fmt::Debug for RecordChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RecordChanges").field(&self.0.len()).finish()
    }
}

fn locate(collection: &str, key: &str) -> RecordKey {
    RecordKey {
        collection: collection.to_owned(),
        key: key.to_owned(),
    }
}

/// The parser's own error could quote the value.
fn parse<T: DeserializeOwned>(collection: &str, json: &str) -> Result<T, InboxError> {
    serde_json::from_str(json)
        .map_err(|_| InboxError::new(format!("a record in `{collection}` has another type")))
}
