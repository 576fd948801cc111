//! Publishes the device's keys, and cross-signs them. Some apps give their keys to no other device.

use lanegate_adapter::Failure;
use lanegate_adapter::connector::Secret;
use matrix_sdk_crypto::CrossSigningKeyExport;
use matrix_sdk_crypto::secret_storage::SecretStorageKey;
use ruma::UserId;
use ruma::api::client::keys::{get_keys, upload_signing_keys};
use ruma::events::EventContentFromType;
use ruma::events::secret::request::SecretName;
use ruma::events::secret_storage::key::SecretStorageKeyEventContent;
use serde_json::Value;

use super::store::KeyStore;
use super::{FOREIGN_KEYS, Keys, STALE_KEYS, failed};
use crate::api::{Api, raw};

/// The account data in which another client keeps the key that signs devices.
pub(crate) const SELF_SIGNING_SECRET: &str = "m.cross_signing.self_signing";

impl Keys<'_> {
    pub(crate) async fn publish(&self, recovery_key: Option<&Secret>) -> Result<(), Failure> {
        let user_id = self.machine.user_id();
        let (id, query) = self.machine.query_keys_for_users([user_id]);
        let published = self.query(&query).await?;
        self.check_device(&published).await?;
        self.note(&id, &published).await?;
        self.send_requests().await?;

        let signed = if published.master_keys.contains_key(user_id) {
            Box::pin(self.sign_device(recovery_key)).await
        } else {
            Box::pin(self.create_identity()).await
        };
        match signed {
            Err(failure) if failure.is_rejected() => {
                tracing::warn!(
                    "{user_id}: the bot's device is not cross-signed, so some apps will not talk to it: {failure}"
                );
                Ok(())
            }
            result => result,
        }
    }

    /// Makes sure that the homeserver's keys for this device are the stored ones.
    async fn check_device(&self, published: &get_keys::v3::Response) -> Result<(), Failure> {
        let device_id = self.machine.device_id();
        let devices = published.device_keys.get(self.machine.user_id());
        let Some(device) = devices.and_then(|devices| devices.get(device_id)) else {
            if KeyStore::new(self.shelves.clone())
                .is_published()
                .await
                .map_err(failed)?
            {
                return Err(
                    Failure::unavailable("the bot's device has been removed").with_code(STALE_KEYS)
                );
            }
            return Ok(());
        };
        let device: Value = device.deserialize_as_unchecked().unwrap_or_default();
        if device["keys"][format!("ed25519:{device_id}")]
            != self.machine.identity_keys().ed25519.to_base64()
        {
            let message = "the device has the encryption keys of another program";
            return Err(Failure::unavailable(message).with_code(FOREIGN_KEYS));
        }
        Ok(())
    }

    async fn create_identity(&self) -> Result<(), Failure> {
        let requests = self
            .machine
            .bootstrap_cross_signing(false)
            .await
            .map_err(failed)?;
        if let Some(request) = &requests.upload_keys_req {
            self.send_request(request).await?;
        }
        let keys = requests.upload_signing_keys_req;
        let mut upload = upload_signing_keys::v3::Request::new();
        upload.master_key = keys.master_key.map(|key| key.to_raw());
        upload.self_signing_key = keys.self_signing_key.map(|key| key.to_raw());
        upload.user_signing_key = keys.user_signing_key.map(|key| key.to_raw());
        self.api().call(upload).await?;
        self.api().call(requests.upload_signatures_req).await?;
        Ok(())
    }

    /// An identity that another client has made is never replaced.
    async fn sign_device(&self, recovery_key: Option<&Secret>) -> Result<(), Failure> {
        let machine = &self.machine;
        let own_device = machine.get_device(machine.user_id(), machine.device_id(), None);
        let Some(device) = own_device
            .await
            .map_err(failed)?
            .filter(|device| !device.is_cross_signed_by_owner())
        else {
            return Ok(());
        };
        let refused = |error: &dyn std::error::Error| Failure::rejected(error.to_string());
        if !machine.cross_signing_status().await.has_self_signing {
            let Some(recovery_key) = recovery_key else {
                return Err(Failure::rejected(
                    "another client has set up the account. Put its recovery key into recovery_key",
                ));
            };
            let keys = recover_keys(self.api(), machine.user_id(), recovery_key).await?;
            machine
                .import_cross_signing_keys(keys)
                .await
                .map_err(|error| refused(&error))?;
        }
        let signature = device.verify().await.map_err(|error| refused(&error))?;
        self.api().call(signature).await?;
        Ok(())
    }
}

/// Reads the key that signs devices from the account's secret storage.
pub(crate) async fn recover_keys(
    api: &Api,
    user_id: &UserId,
    recovery_key: &Secret,
) -> Result<CrossSigningKeyExport, Failure> {
    let default = api
        .account_data(user_id, "m.secret_storage.default_key")
        .await?;
    let Some(key_id) = default["key"].as_str() else {
        return Err(Failure::rejected("the account has no recovery key"));
    };
    let kind = format!("m.secret_storage.key.{key_id}");
    let description = raw::<Value>(&api.account_data(user_id, &kind).await?)?;
    let secret = api.account_data(user_id, SELF_SIGNING_SECRET).await?;

    let recovery_key = recovery_key.clone();
    let encrypted = secret["encrypted"][key_id].clone();
    // A passphrase takes long to stretch.
    let decrypted = tokio::task::spawn_blocking(move || {
        let description =
            SecretStorageKeyEventContent::from_parts(&kind, description.json()).ok()?;
        let key = SecretStorageKey::from_account_data(recovery_key.expose(), description).ok()?;
        let encrypted = serde_json::from_value(encrypted).ok()?;
        let plain = key
            .decrypt(&encrypted, &SecretName::CrossSigningSelfSigningKey)
            .ok()?;
        String::from_utf8(plain).ok()
    });
    let Some(key) = decrypted.await.map_err(failed)? else {
        return Err(Failure::rejected(
            "recovery_key does not open the account's keys",
        ));
    };
    let mut keys = CrossSigningKeyExport::default();
    keys.self_signing_key = Some(key);
    Ok(keys)
}
