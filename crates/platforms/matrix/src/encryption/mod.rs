//! End-to-end encryption. `matrix-sdk-crypto` does all of the cryptography, and none of the I/O.

mod identity;
mod requests;
mod shelves;
mod store;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lanegate_adapter::Failure;
use lanegate_core::Records;
use matrix_sdk_common::deserialized_responses::{
    UnableToDecryptReason, VerificationLevel, VerificationState,
};
use matrix_sdk_crypto::{
    DecryptionSettings, EncryptionSyncChanges, OlmMachine, RoomEventDecryptionResult,
    TrustRequirement,
};
use ruma::RoomId;
use ruma::api::client::sync::sync_events::v3::Response as Synced;
use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard};

pub(crate) use self::identity::{SELF_SIGNING_SECRET, recover_keys};
use self::shelves::Shelves;
pub(crate) use self::shelves::{OF_DEVICE, digest};
use self::store::KeyStore;
use crate::api::{Api, raw};
use crate::event::{Event, REDACTION};
use crate::login::Login;
use crate::rooms::Room;

/// The code of a failure that says that the stored keys are behind the homeserver's, or gone from it.
pub(crate) const STALE_KEYS: &str = "stale keys";
/// The code of a failure that says that the device is another program's.
pub(crate) const FOREIGN_KEYS: &str = "foreign keys";

/// Nobody verifies people for a bot, and many have a device that is not cross-signed.
const DECRYPTION: DecryptionSettings = DecryptionSettings {
    sender_device_trust_requirement: TrustRequirement::Untrusted,
};

pub(crate) struct Encryption {
    api: Arc<Api>,
    records: Records,
    /// The library needs one key exchange to end before the next begins.
    machine: Mutex<Option<Loaded>>,
    is_stale: AtomicBool,
}

type Loaded = (OlmMachine, Arc<Shelves>);

/// Why an event was not decrypted.
pub(crate) struct Unreadable {
    pub(crate) reason: String,
    pub(crate) key_may_come: bool,
}

/// When this is dropped, the keys in memory count as stale.
pub(crate) struct Hold<'a>(&'a Encryption);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.is_stale.store(true, Ordering::Relaxed);
    }
}

/// The sole right to use the keys, which are not loaded.
pub(crate) struct Closed<'a> {
    encryption: &'a Encryption,
    place: MutexGuard<'a, Option<Loaded>>,
}

/// The sole use of the keys. Unless it is [released](Self::release), they are loaded anew, since after a
/// failure or a cancellation the memory may be ahead of the store.
pub(crate) struct Keys<'a> {
    machine: OlmMachine,
    shelves: Arc<Shelves>,
    closed: Closed<'a>,
}

impl<'a> Closed<'a> {
    pub(crate) async fn open(self) -> Result<Keys<'a>, Failure> {
        let records = &self.encryption.records;
        let Some(login) = Login::load(records).await? else {
            return Err(Failure::unavailable("the bot has not signed in yet"));
        };
        let shelves = Arc::new(Shelves::new(records.clone()));
        let store = KeyStore::new(shelves.clone());
        let machine = OlmMachine::with_store(&login.user_id, &login.device_id, store, None);
        Ok(Keys {
            machine: Box::pin(machine).await.map_err(failed)?,
            shelves,
            closed: self,
        })
    }
}

impl Keys<'_> {
    pub(crate) fn release(mut self) {
        *self.closed.place = Some((self.machine, self.shelves));
    }

    fn api(&self) -> &Api {
        &self.closed.encryption.api
    }
}

fn failed(error: impl std::error::Error) -> Failure {
    Failure::unavailable(format!("encryption has failed: {error}"))
}

impl Encryption {
    pub(crate) fn new(api: Arc<Api>, records: Records) -> Self {
        Self {
            api,
            records,
            machine: Mutex::default(),
            is_stale: AtomicBool::default(),
        }
    }

    pub(crate) fn hold(&self) -> Hold<'_> {
        Hold(self)
    }

    pub(crate) async fn close(&self) -> Closed<'_> {
        let mut place = self.machine.lock().await;
        *place = None;
        Closed {
            encryption: self,
            place,
        }
    }

    async fn keys(&self) -> Result<Keys<'_>, Failure> {
        let mut place = self.machine.lock().await;
        let is_stale = self.is_stale.swap(false, Ordering::Relaxed);
        let machine = place.take().filter(|_| !is_stale);
        let closed = Closed {
            encryption: self,
            place,
        };
        match machine {
            Some((machine, shelves)) => Ok(Keys {
                machine,
                shelves,
                closed,
            }),
            None => closed.open().await,
        }
    }

    /// Stores the keys that a sync has brought. The homeserver deletes them at the next sync.
    pub(crate) async fn receive(&self, synced: &Synced) -> Result<(), Failure> {
        let changes = EncryptionSyncChanges {
            to_device_events: synced.to_device.events.clone(),
            changed_devices: &synced.device_lists,
            one_time_keys_counts: &synced.device_one_time_keys_count,
            unused_fallback_keys: synced.device_unused_fallback_key_types.as_deref(),
            next_batch_token: None,
        };
        let keys = self.keys().await?;
        // The library stores a new session before the room key that came in it. After a crash between the
        // two, that key could not be decrypted again.
        keys.shelves.gather();
        let received = keys.machine.receive_sync_changes(changes, &DECRYPTION);
        Box::pin(received).await.map_err(failed)?;
        keys.shelves.commit_gathered().await.map_err(failed)?;
        keys.send_requests().await?;
        keys.release();
        Ok(())
    }

    /// After a restore, the stored keys for sending have been used further, and people's devices may
    /// have changed unseen.
    pub(crate) async fn start_afresh(&self) -> Result<(), Failure> {
        let closed = self.close().await;
        shelves::forget_outbound_keys(&self.records).await?;
        let keys = closed.open().await?;
        keys.machine
            .mark_all_tracked_users_as_dirty()
            .await
            .map_err(failed)?;
        keys.release();
        Ok(())
    }

    /// Shares the room's key with any device that lacks it, and returns the encrypted content.
    pub(crate) async fn encrypt(
        &self,
        room_id: &RoomId,
        room: &Room,
        kind: &str,
        content: &Value,
    ) -> Result<Value, Failure> {
        let content = raw(content)?;
        let keys = self.keys().await?;
        Box::pin(keys.share_room_key(room_id, room)).await?;
        let encrypted = keys.machine.encrypt_room_event_raw(room_id, kind, &content);
        let encrypted = Box::pin(encrypted).await.map_err(failed)?;
        keys.release();
        encrypted.content.deserialize_as_unchecked().map_err(failed)
    }

    /// An event that is not encrypted is returned as it is.
    pub(crate) async fn decrypt(
        &self,
        room_id: &RoomId,
        event: &Event,
    ) -> Result<Result<Event, Unreadable>, Failure> {
        if !event.is_encrypted() {
            return Ok(Ok(event.clone()));
        }
        let encrypted = raw(event)?;
        let keys = self.keys().await?;
        // Its sender's devices show whether the key is theirs.
        keys.machine
            .update_tracked_users([&*event.sender])
            .await
            .map_err(failed)?;
        keys.send_requests().await?;
        let result = keys
            .machine
            .try_decrypt_room_event(&encrypted, room_id, &DECRYPTION);
        let result = Box::pin(result).await.map_err(failed)?;
        keys.release();

        let decrypted = match result {
            RoomEventDecryptionResult::Decrypted(decrypted) => decrypted,
            RoomEventDecryptionResult::UnableToDecrypt(info) => {
                return Ok(Err(explain(info.reason)));
            }
        };
        let state = &decrypted.encryption_info.verification_state;
        if *state == VerificationState::Unverified(VerificationLevel::MismatchedSender) {
            return Ok(Err(explain(UnableToDecryptReason::MismatchedIdentityKeys)));
        }
        // The homeserver checks who may delete or change state, but it cannot see into an encrypted event.
        let is_message = |event: &Event| event.kind != REDACTION && event.state_key.is_none();
        Ok(Event::read(&decrypted.event)
            .filter(is_message)
            .ok_or_else(|| explain(UnableToDecryptReason::Unknown)))
    }
}

fn explain(reason: UnableToDecryptReason) -> Unreadable {
    let (reason, key_may_come) = match reason {
        UnableToDecryptReason::MissingMegolmSession {
            withheld_code: Some(code),
        } => {
            let code = lanegate_adapter::excerpt(code.as_str(), 40);
            (
                format!("its sender's app has withheld the key ({code})"),
                false,
            )
        }
        UnableToDecryptReason::MissingMegolmSession { .. }
        | UnableToDecryptReason::UnknownMegolmMessageIndex => {
            ("its key has not arrived".to_owned(), true)
        }
        UnableToDecryptReason::MismatchedIdentityKeys => {
            ("its key is not its sender's".to_owned(), false)
        }
        _ => ("it is damaged".to_owned(), false),
    };
    Unreadable {
        reason,
        key_may_come,
    }
}
