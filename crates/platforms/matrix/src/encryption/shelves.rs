//! Where each kind of key is kept in the gateway's store, and for how long.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lanegate_adapter::Failure;
use lanegate_core::{InboxError, RecordChanges, Records};
use matrix_sdk_crypto::CryptoStoreError;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::store_failed;

/// How the names of the collections begin that are of no use to another device.
pub(crate) const OF_DEVICE: &str = "device/";
const MONTH: Duration = Duration::from_hours(30 * 24);
const YEAR: Duration = Duration::from_hours(365 * 24);
const MAX_LISTED: u32 = 100_000;

type Result<T> = std::result::Result<T, CryptoStoreError>;

#[derive(Clone, Copy)]
pub(super) enum Shelf<'a> {
    Account,
    /// The private keys for cross-signing.
    OwnIdentity,
    /// The sessions with the device that has this public key.
    OlmSessions(&'a str),
    /// The hashes of the messages from other devices that have been decrypted.
    SeenMessages,
    InboundKeys,
    OutboundKeys,
    WithheldKeys,
    TrackedUsers,
    /// The devices of this user.
    Devices(&'a str),
    Identities,
    LibraryValues,
}

impl Shelf<'_> {
    fn name(self) -> String {
        match self {
            Self::OwnIdentity => "identity".to_owned(),
            Self::InboundKeys => "inbound_keys".to_owned(),
            Self::Account => format!("{OF_DEVICE}account"),
            Self::OlmSessions(sender_key) => format!("{OF_DEVICE}olm/{}", digest(sender_key)),
            Self::SeenMessages => format!("{OF_DEVICE}seen"),
            Self::OutboundKeys => format!("{OF_DEVICE}outbound_keys"),
            Self::WithheldKeys => format!("{OF_DEVICE}withheld"),
            Self::TrackedUsers => format!("{OF_DEVICE}tracked"),
            Self::Devices(user_id) => format!("{OF_DEVICE}devices/{}", digest(user_id)),
            Self::Identities => format!("{OF_DEVICE}identities"),
            Self::LibraryValues => format!("{OF_DEVICE}values"),
        }
    }

    /// It is counted from a value's last change.
    fn lifetime(self) -> Option<Duration> {
        match self {
            Self::SeenMessages | Self::WithheldKeys | Self::OutboundKeys => Some(MONTH),
            Self::InboundKeys | Self::OlmSessions(_) => Some(YEAR),
            _ => None,
        }
    }
}

/// Other people choose most ids, and one that was too long to store would stop the sync for ever.
pub(crate) fn digest(id: &str) -> String {
    hex::encode(&Sha256::digest(id)[..16])
}

pub(super) async fn forget_outbound_keys(records: &Records) -> std::result::Result<(), Failure> {
    let mut changes = RecordChanges::default();
    changes.clear(&Shelf::OutboundKeys.name());
    records.commit(changes).await.map_err(store_failed)
}

#[derive(Debug)]
pub(super) struct Shelves {
    records: Records,
    /// The library takes a key that it cannot look up for one that it cannot decrypt, and goes on.
    /// So after a failed read nothing is written, and the sync is repeated.
    has_failed: AtomicBool,
    gathered: Mutex<Option<RecordChanges>>,
}

#[derive(Default)]
pub(super) struct Writes(RecordChanges);

impl Writes {
    pub(super) fn put(&mut self, shelf: Shelf, key: &str, value: &impl Serialize) -> Result<()> {
        let set = self
            .0
            .set(&shelf.name(), &digest(key), value, shelf.lifetime());
        set.map_err(CryptoStoreError::backend)
    }

    pub(super) fn remove(&mut self, shelf: Shelf, key: &str) {
        self.0.remove(&shelf.name(), &digest(key));
    }
}

impl Shelves {
    pub(super) fn new(records: Records) -> Self {
        Self {
            records,
            has_failed: AtomicBool::default(),
            gathered: Mutex::default(),
        }
    }

    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        shelf: Shelf<'_>,
        key: &str,
    ) -> Result<Option<T>> {
        self.watched(self.records.get(&shelf.name(), &digest(key)).await)
    }

    pub(super) async fn list<T: DeserializeOwned>(&self, shelf: Shelf<'_>) -> Result<Vec<T>> {
        self.watched(self.records.list(&shelf.name(), MAX_LISTED).await)
    }

    /// Keeps writes back until [`commit_gathered`](Self::commit_gathered). Reads do not see them.
    pub(super) fn gather(&self) {
        *self.gathered.lock() = Some(RecordChanges::default());
    }

    pub(super) async fn commit_gathered(&self) -> Result<()> {
        let gathered = self.gathered.lock().take();
        self.commit(Writes(gathered.unwrap_or_default())).await
    }

    pub(super) async fn commit(&self, writes: Writes) -> Result<()> {
        if let Some(gathered) = &mut *self.gathered.lock() {
            gathered.append(writes.0);
            return Ok(());
        }
        if self.has_failed.load(Ordering::Relaxed) {
            return Err(CryptoStoreError::backend(InboxError::new(
                "the store has failed a moment ago",
            )));
        }
        self.watched(self.records.commit(writes.0).await)
    }

    fn watched<T>(&self, result: std::result::Result<T, InboxError>) -> Result<T> {
        self.has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
        result.map_err(CryptoStoreError::backend)
    }
}
