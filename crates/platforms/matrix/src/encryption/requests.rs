//! Sends what the library asks to have sent, and shares rooms' keys.

use std::ops::Deref;
use std::time::Duration;

use lanegate_adapter::Failure;
use matrix_sdk_crypto::types::requests::{
    AnyIncomingResponse, AnyOutgoingRequest, KeysQueryRequest, OutgoingRequest, ToDeviceRequest,
};
use ruma::api::client::keys::get_keys;
use ruma::api::client::to_device::send_event_to_device;
use ruma::{RoomId, TransactionId};

use super::{Keys, STALE_KEYS, failed};
use crate::rooms::Room;

/// How long the homeserver may wait for another one. Nothing else is encrypted meanwhile.
const FEDERATION_TIMEOUT: Duration = Duration::from_secs(5);

impl Keys<'_> {
    pub(super) async fn send_requests(&self) -> Result<(), Failure> {
        for request in self.machine.outgoing_requests().await.map_err(failed)? {
            match Box::pin(self.send_request(&request)).await {
                // Such as an answer to someone's request for verification. It must not stop the rest.
                Err(failure) if failure.is_rejected() => {
                    tracing::warn!("a request for encryption was refused: {failure}")
                }
                result => result?,
            }
        }
        Ok(())
    }

    pub(super) async fn send_request(&self, outgoing: &OutgoingRequest) -> Result<(), Failure> {
        let id = outgoing.request_id();
        let api = self.api();
        match outgoing.request() {
            AnyOutgoingRequest::KeysUpload(request) => match api.call(request.clone()).await {
                // The homeserver has other keys under the same ids, as after a restore.
                Err(failure) if failure.is_rejected() => {
                    let message = format!("the device's keys are out of date: {failure}");
                    Err(Failure::unavailable(message).with_code(STALE_KEYS))
                }
                response => self.note(id, &response?).await,
            },
            AnyOutgoingRequest::KeysQuery(request) => {
                self.note(id, &self.query(request).await?).await
            }
            AnyOutgoingRequest::KeysClaim(request) => {
                self.note(id, &api.call(request.clone()).await?).await
            }
            AnyOutgoingRequest::SignatureUpload(request) => {
                self.note(id, &api.call(request.clone()).await?).await
            }
            AnyOutgoingRequest::ToDeviceRequest(request) => self.send_to_devices(id, request).await,
            // These belong to a verification in a room, and the library is never told of one.
            AnyOutgoingRequest::RoomMessage(_) => Ok(()),
        }
    }

    pub(super) async fn query(
        &self,
        query: &KeysQueryRequest,
    ) -> Result<get_keys::v3::Response, Failure> {
        let mut request = get_keys::v3::Request::new();
        request.device_keys = query.device_keys.clone();
        request.timeout = Some(FEDERATION_TIMEOUT);
        self.api().call(request).await
    }

    pub(super) async fn note<'r>(
        &self,
        id: &TransactionId,
        response: impl Into<AnyIncomingResponse<'r>>,
    ) -> Result<(), Failure> {
        let response: AnyIncomingResponse = response.into();
        Box::pin(self.machine.mark_request_as_sent(id, response))
            .await
            .map_err(failed)
    }

    /// The library begins a new key by itself when someone has left, or when the old one is due.
    pub(super) async fn share_room_key(
        &self,
        room_id: &RoomId,
        room: &Room,
    ) -> Result<(), Failure> {
        let readers = room.readers();
        let users = || readers.iter().map(Deref::deref);
        self.machine
            .update_tracked_users(users())
            .await
            .map_err(failed)?;
        self.send_requests().await?;

        let missing = self
            .machine
            .get_missing_sessions(users())
            .await
            .map_err(failed)?;
        if let Some((id, mut claim)) = missing {
            claim.timeout = Some(FEDERATION_TIMEOUT);
            self.note(&id, &self.api().call(claim).await?).await?;
        }
        let shared = self
            .machine
            .share_room_key(room_id, users(), room.encryption_settings());
        for request in shared.await.map_err(failed)? {
            self.send_to_devices(&request.txn_id, &request).await?;
        }
        Ok(())
    }

    async fn send_to_devices(
        &self,
        id: &TransactionId,
        events: &ToDeviceRequest,
    ) -> Result<(), Failure> {
        let request = send_event_to_device::v3::Request::new_raw(
            events.event_type.clone(),
            events.txn_id.clone(),
            events.messages.clone(),
        );
        self.note(id, &self.api().call(request).await?).await
    }
}
