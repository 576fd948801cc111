//! The library's store, on top of the gateway's. So the keys are in every backup, and on every node.
//!
//! The bot has no key backup on the server, shares no history, asks no other device for secrets, and
//! does not rank keys by trust. The methods for those find nothing.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use matrix_sdk_crypto::olm::{
    InboundGroupSession, OlmMessageHash, OutboundGroupSession, PickledAccount,
    PrivateCrossSigningIdentity, SenderDataType, StaticAccountData,
};
use matrix_sdk_crypto::store::CryptoStore;
use matrix_sdk_crypto::store::types::{
    BackupKeys, Changes, DehydratedDeviceKey, PendingChanges, RoomKeyCounts, RoomKeyWithheldEntry,
    RoomPendingKeyBundleDetails, RoomSettings, StoredRoomKeyBundleData,
};
use matrix_sdk_crypto::vodozemac::Curve25519PublicKey;
use matrix_sdk_crypto::{
    Account, CryptoStoreError, DeviceData, GossipRequest, SecretInfo, Session, TrackedUser,
    UserIdentityData,
};
use parking_lot::Mutex;
use ruma::events::secret::request::SecretName;
use ruma::{DeviceId, OwnedDeviceId, RoomId, TransactionId, UserId};
use zeroize::Zeroizing;

use super::shelves::{Shelf, Shelves, Writes};

type Result<T> = std::result::Result<T, CryptoStoreError>;

#[derive(Debug)]
pub(super) struct KeyStore {
    shelves: Arc<Shelves>,
    account: Mutex<Option<StaticAccountData>>,
}

impl KeyStore {
    pub(super) fn new(shelves: Arc<Shelves>) -> Self {
        Self {
            shelves,
            account: Mutex::default(),
        }
    }

    /// Whether the homeserver has once confirmed the device's keys.
    pub(super) async fn is_published(&self) -> Result<bool> {
        let account: Option<PickledAccount> = self.shelves.get(Shelf::Account, "").await?;
        Ok(account.is_some_and(|account| account.shared))
    }

    fn account(&self) -> Result<StaticAccountData> {
        self.account
            .lock()
            .clone()
            .ok_or(CryptoStoreError::AccountUnset)
    }
}

fn in_room(room_id: &RoomId, session_id: &str) -> String {
    format!("{room_id} {session_id}")
}

async fn put_sessions(writes: &mut Writes, changes: &Changes) -> Result<()> {
    for session in &changes.sessions {
        let sender_key = session.sender_key.to_base64();
        let pickle = session.pickle().await;
        writes.put(
            Shelf::OlmSessions(&sender_key),
            session.session_id(),
            &pickle,
        )?;
    }
    for seen in &changes.message_hashes {
        writes.put(Shelf::SeenMessages, &seen.hash, &true)?;
    }
    for session in &changes.inbound_group_sessions {
        let key = in_room(session.room_id(), session.session_id());
        writes.put(Shelf::InboundKeys, &key, &session.pickle().await)?;
    }
    for session in &changes.outbound_group_sessions {
        writes.put(
            Shelf::OutboundKeys,
            session.room_id().as_str(),
            &session.pickle().await,
        )?;
    }
    for (room_id, sessions) in &changes.withheld_session_info {
        for (session_id, entry) in sessions {
            writes.put(Shelf::WithheldKeys, &in_room(room_id, session_id), entry)?;
        }
    }
    Ok(())
}

async fn put_people(writes: &mut Writes, changes: &Changes) -> Result<()> {
    if let Some(identity) = &changes.private_identity {
        writes.put(Shelf::OwnIdentity, "", &identity.pickle().await)?;
    }
    let Changes {
        devices,
        identities,
        ..
    } = changes;
    for device in devices.new.iter().chain(&devices.changed) {
        writes.put(
            Shelf::Devices(device.user_id().as_str()),
            device.device_id().as_str(),
            device,
        )?;
    }
    for device in &devices.deleted {
        writes.remove(
            Shelf::Devices(device.user_id().as_str()),
            device.device_id().as_str(),
        );
    }
    for identity in identities.new.iter().chain(&identities.changed) {
        writes.put(Shelf::Identities, identity.user_id().as_str(), identity)?;
    }
    Ok(())
}

#[async_trait]
impl CryptoStore for KeyStore {
    type Error = CryptoStoreError;

    async fn save_changes(&self, changes: Changes) -> Result<()> {
        let mut writes = Writes::default();
        put_sessions(&mut writes, &changes).await?;
        put_people(&mut writes, &changes).await?;
        self.shelves.commit(writes).await
    }

    async fn save_pending_changes(&self, changes: PendingChanges) -> Result<()> {
        let mut writes = Writes::default();
        if let Some(account) = changes.account {
            *self.account.lock() = Some(account.static_data().clone());
            writes.put(Shelf::Account, "", &account.pickle())?;
        }
        self.shelves.commit(writes).await
    }

    async fn save_inbound_group_sessions(
        &self,
        sessions: Vec<InboundGroupSession>,
        _: Option<&str>,
    ) -> Result<()> {
        let changes = Changes {
            inbound_group_sessions: sessions,
            ..Changes::default()
        };
        self.save_changes(changes).await
    }

    async fn save_tracked_users(&self, users: &[(&UserId, bool)]) -> Result<()> {
        let mut writes = Writes::default();
        for &(user_id, dirty) in users {
            let user = TrackedUser {
                user_id: user_id.to_owned(),
                dirty,
            };
            writes.put(Shelf::TrackedUsers, user_id.as_str(), &user)?;
        }
        self.shelves.commit(writes).await
    }

    async fn load_account(&self) -> Result<Option<Account>> {
        let Some(pickle) = self.shelves.get(Shelf::Account, "").await? else {
            return Ok(None);
        };
        let account = Account::from_pickle(pickle)?;
        *self.account.lock() = Some(account.static_data().clone());
        Ok(Some(account))
    }

    async fn load_identity(&self) -> Result<Option<PrivateCrossSigningIdentity>> {
        let pickle = self.shelves.get(Shelf::OwnIdentity, "").await?;
        let identity = pickle.map(PrivateCrossSigningIdentity::from_pickle);
        identity.transpose().map_err(CryptoStoreError::backend)
    }

    async fn get_sessions(&self, sender_key: &str) -> Result<Option<Vec<Session>>> {
        let own_device = self.get_own_device().await?;
        let mut sessions = Vec::new();
        for pickle in self.shelves.list(Shelf::OlmSessions(sender_key)).await? {
            let session = Session::from_pickle(own_device.as_device_keys().clone(), pickle);
            sessions.push(session.map_err(CryptoStoreError::backend)?);
        }
        Ok((!sessions.is_empty()).then_some(sessions))
    }

    async fn is_message_known(&self, seen: &OlmMessageHash) -> Result<bool> {
        let found = self.shelves.get(Shelf::SeenMessages, &seen.hash).await?;
        Ok(found.unwrap_or(false))
    }

    async fn get_inbound_group_session(
        &self,
        room_id: &RoomId,
        session_id: &str,
    ) -> Result<Option<InboundGroupSession>> {
        let pickle = self
            .shelves
            .get(Shelf::InboundKeys, &in_room(room_id, session_id))
            .await?;
        Ok(pickle.map(InboundGroupSession::from_pickle).transpose()?)
    }

    async fn get_outbound_group_session(
        &self,
        room_id: &RoomId,
    ) -> Result<Option<OutboundGroupSession>> {
        let Some(pickle) = self
            .shelves
            .get(Shelf::OutboundKeys, room_id.as_str())
            .await?
        else {
            return Ok(None);
        };
        let account = self.account()?;
        let session =
            OutboundGroupSession::from_pickle(account.device_id, account.identity_keys, pickle)?;
        Ok(Some(session))
    }

    async fn get_withheld_info(
        &self,
        room_id: &RoomId,
        session_id: &str,
    ) -> Result<Option<RoomKeyWithheldEntry>> {
        self.shelves
            .get(Shelf::WithheldKeys, &in_room(room_id, session_id))
            .await
    }

    async fn load_tracked_users(&self) -> Result<Vec<TrackedUser>> {
        self.shelves.list(Shelf::TrackedUsers).await
    }

    async fn get_device(
        &self,
        user_id: &UserId,
        device_id: &DeviceId,
    ) -> Result<Option<DeviceData>> {
        self.shelves
            .get(Shelf::Devices(user_id.as_str()), device_id.as_str())
            .await
    }

    async fn get_user_devices(
        &self,
        user_id: &UserId,
    ) -> Result<HashMap<OwnedDeviceId, DeviceData>> {
        let devices: Vec<DeviceData> = self.shelves.list(Shelf::Devices(user_id.as_str())).await?;
        let by_id = |device: DeviceData| (device.device_id().to_owned(), device);
        Ok(devices.into_iter().map(by_id).collect())
    }

    async fn get_own_device(&self) -> Result<DeviceData> {
        let account = self.account()?;
        let device = self
            .get_device(&account.user_id, &account.device_id)
            .await?;
        device.ok_or(CryptoStoreError::AccountUnset)
    }

    async fn get_user_identity(&self, user_id: &UserId) -> Result<Option<UserIdentityData>> {
        self.shelves.get(Shelf::Identities, user_id.as_str()).await
    }

    async fn get_custom_value(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.shelves.get(Shelf::LibraryValues, key).await
    }

    async fn set_custom_value(&self, key: &str, value: Vec<u8>) -> Result<()> {
        let mut writes = Writes::default();
        writes.put(Shelf::LibraryValues, key, &value)?;
        self.shelves.commit(writes).await
    }

    async fn remove_custom_value(&self, key: &str) -> Result<()> {
        let mut writes = Writes::default();
        writes.remove(Shelf::LibraryValues, key);
        self.shelves.commit(writes).await
    }

    // The gateway makes sure that one node holds an account, and stores the place in the sync.

    async fn try_take_leased_lock(&self, _: u32, _: &str, _: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    async fn next_batch_token(&self) -> Result<Option<String>> {
        Ok(None)
    }

    async fn close(&self) -> Result<()> {
        Ok(())
    }

    async fn reopen(&self) -> Result<()> {
        Ok(())
    }

    async fn get_size(&self) -> Result<Option<usize>> {
        Ok(None)
    }

    // The rest serves what the bot does not do.

    async fn get_inbound_group_sessions(&self) -> Result<Vec<InboundGroupSession>> {
        Ok(Vec::new())
    }

    async fn get_inbound_group_sessions_by_room_id(
        &self,
        _: &RoomId,
    ) -> Result<Vec<InboundGroupSession>> {
        Ok(Vec::new())
    }

    async fn get_inbound_group_sessions_for_device_batch(
        &self,
        _: Curve25519PublicKey,
        _: SenderDataType,
        _: Option<String>,
        _: usize,
    ) -> Result<Vec<InboundGroupSession>> {
        Ok(Vec::new())
    }

    async fn get_withheld_sessions_by_room_id(
        &self,
        _: &RoomId,
    ) -> Result<Vec<RoomKeyWithheldEntry>> {
        Ok(Vec::new())
    }

    async fn inbound_group_session_counts(&self, _: Option<&str>) -> Result<RoomKeyCounts> {
        Ok(RoomKeyCounts::default())
    }

    async fn inbound_group_sessions_for_backup(
        &self,
        _: &str,
        _: usize,
    ) -> Result<Vec<InboundGroupSession>> {
        Ok(Vec::new())
    }

    async fn mark_inbound_group_sessions_as_backed_up(
        &self,
        _: &str,
        _: &[(&RoomId, &str)],
    ) -> Result<()> {
        Ok(())
    }

    async fn reset_backup_state(&self) -> Result<()> {
        Ok(())
    }

    async fn load_backup_keys(&self) -> Result<BackupKeys> {
        Ok(BackupKeys::default())
    }

    async fn load_dehydrated_device_pickle_key(&self) -> Result<Option<DehydratedDeviceKey>> {
        Ok(None)
    }

    async fn delete_dehydrated_device_pickle_key(&self) -> Result<()> {
        Ok(())
    }

    async fn get_outgoing_secret_requests(
        &self,
        _: &TransactionId,
    ) -> Result<Option<GossipRequest>> {
        Ok(None)
    }

    async fn get_secret_request_by_info(&self, _: &SecretInfo) -> Result<Option<GossipRequest>> {
        Ok(None)
    }

    async fn get_unsent_secret_requests(&self) -> Result<Vec<GossipRequest>> {
        Ok(Vec::new())
    }

    async fn delete_outgoing_secret_requests(&self, _: &TransactionId) -> Result<()> {
        Ok(())
    }

    async fn get_secrets_from_inbox(&self, _: &SecretName) -> Result<Vec<Zeroizing<String>>> {
        Ok(Vec::new())
    }

    async fn delete_secrets_from_inbox(&self, _: &SecretName) -> Result<()> {
        Ok(())
    }

    async fn get_room_settings(&self, _: &RoomId) -> Result<Option<RoomSettings>> {
        Ok(None)
    }

    async fn get_received_room_key_bundle_data(
        &self,
        _: &RoomId,
        _: &UserId,
    ) -> Result<Option<StoredRoomKeyBundleData>> {
        Ok(None)
    }

    async fn get_pending_key_bundle_details_for_room(
        &self,
        _: &RoomId,
    ) -> Result<Option<RoomPendingKeyBundleDetails>> {
        Ok(None)
    }

    async fn get_all_rooms_pending_key_bundles(&self) -> Result<Vec<RoomPendingKeyBundleDetails>> {
        Ok(Vec::new())
    }

    async fn has_downloaded_all_room_keys(&self, _: &RoomId) -> Result<bool> {
        Ok(false)
    }
}
