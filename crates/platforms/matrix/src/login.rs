//! The bot's device: signing in, keeping it across restarts, and replacing it when it is gone.

use std::time::Duration;

use lanegate_adapter::connector::Secret;
use lanegate_adapter::{Failure, FailureKind};
use lanegate_core::{AdapterError, RecordChanges, Records};
use ruma::api::client::account::whoami;
use ruma::api::client::session::login::v3::{self as login, LoginInfo, Password};
use ruma::api::client::session::logout;
use ruma::api::client::uiaa::{MatrixUserIdentifier, UserIdentifier};
use ruma::{DeviceId, OwnedDeviceId, OwnedUserId, UserId};
use serde::{Deserialize, Serialize};

use crate::api::{Api, UNKNOWN_TOKEN};
use crate::encryption::{FOREIGN_KEYS, OF_DEVICE, STALE_KEYS};
use crate::{Matrix, store_failed};

const LOGIN: &str = "device/login";
/// The owner may lift the limit sooner.
const MAX_SIGN_IN_WAIT: Duration = Duration::from_secs(30);
const DEVICE_NAME: &str = "Lanegate";
/// Whose the account's records are.
const OWNER: &str = "owner";

#[derive(Serialize, Deserialize)]
pub(crate) struct Login {
    pub(crate) user_id: OwnedUserId,
    pub(crate) device_id: OwnedDeviceId,
    /// The token that the password has earned. A configured one is not stored.
    token: Option<String>,
}

impl Login {
    pub(crate) async fn load(records: &Records) -> Result<Option<Self>, Failure> {
        records.get(LOGIN, "").await.map_err(store_failed)
    }

    async fn save(&self, records: &Records) -> Result<(), Failure> {
        let mut changes = RecordChanges::default();
        changes.set(LOGIN, "", self, None).map_err(store_failed)?;
        records.commit(changes).await.map_err(store_failed)
    }
}

/// Signs in, and returns the token.
pub(crate) async fn log_in(
    api: &Api,
    user_id: &UserId,
    password: &Secret,
    device_id: &DeviceId,
) -> Result<String, Failure> {
    let user = UserIdentifier::Matrix(MatrixUserIdentifier::new(user_id.to_string()));
    let password = Password::new(user, password.expose().to_owned());
    let mut request = login::Request::new(LoginInfo::Password(password));
    request.device_id = Some(device_id.to_owned());
    request.initial_device_display_name = Some(DEVICE_NAME.to_owned());
    let response = api.call(request).await.map_err(|failure| {
        if failure.is_rejected() {
            Failure::unauthorized(format!(
                "the sign-in has failed. Check user_id and password: {failure}"
            ))
        } else if let Some(wait) = failure.retry_after() {
            let message = format!(
                "the homeserver limits sign-ins, and allows the next in {} s",
                wait.as_secs() + 1
            );
            Failure::unavailable(message).with_retry_after(wait.min(MAX_SIGN_IN_WAIT))
        } else {
            failure
        }
    })?;
    api.set_token(&response.access_token);
    if response.user_id != user_id {
        let _ = api.call(logout::v3::Request::new()).await;
        return Err(is_another_user(&response.user_id));
    }
    Ok(response.access_token)
}

/// Uses a configured token, and returns the id of its device.
pub(crate) async fn use_token(
    api: &Api,
    user_id: &UserId,
    token: &Secret,
) -> Result<OwnedDeviceId, Failure> {
    api.set_token(token.expose());
    let owner = api.call(whoami::v3::Request::new()).await?;
    if owner.user_id != user_id {
        return Err(is_another_user(&owner.user_id));
    }
    let no_device =
        || Failure::unauthorized("the token belongs to no device. Use a password instead");
    owner.device_id.ok_or_else(no_device)
}

fn is_another_user(real_id: &UserId) -> Failure {
    Failure::unauthorized(format!(
        "the homeserver knows this user as {real_id}. Put that into user_id"
    ))
}

impl Matrix {
    pub(crate) async fn connect(&self) -> Result<(), Failure> {
        let closed = self.encryption.close().await;
        self.sign_in().await?;
        let keys = closed.open().await?;
        keys.publish(self.config.recovery_key.as_ref()).await?;
        keys.release();
        self.rooms.load_directs().await
    }

    async fn sign_in(&self) -> Result<(), Failure> {
        self.claim_records().await?;
        let stored = Login::load(&self.records).await?;
        let new = |device_id| Login {
            user_id: self.user_id.clone(),
            device_id,
            token: None,
        };
        if let Some(password) = &self.config.password {
            let mut login = stored.unwrap_or_else(|| new(DeviceId::new()));
            if let Some(token) = &login.token {
                self.api.set_token(token);
                return Ok(());
            }
            // The id is stored first, so that a crash leaves no device behind.
            login.save(&self.records).await?;
            login.token = Some(log_in(&self.api, &self.user_id, password, &login.device_id).await?);
            login.save(&self.records).await?;
        } else if let Some(token) = &self.config.token {
            let device_id = use_token(&self.api, &self.user_id, token).await?;
            if stored.is_none_or(|login| login.device_id != device_id) {
                self.forget_device().await?;
                new(device_id).save(&self.records).await?;
            }
        }
        Ok(())
    }

    /// Removes what is stored for another user, whom this account has had before.
    async fn claim_records(&self) -> Result<(), Failure> {
        let owner: Option<OwnedUserId> = self.records.get(OWNER, "").await.map_err(store_failed)?;
        let mut changes = RecordChanges::default();
        if owner.as_ref() != Some(&self.user_id) {
            changes.clear("");
            changes
                .set(OWNER, "", &self.user_id, None)
                .map_err(store_failed)?;
        }
        self.records.commit(changes).await.map_err(store_failed)
    }

    /// The keys of rooms and of cross-signing stay, for the next device.
    async fn forget_device(&self) -> Result<(), Failure> {
        let mut changes = RecordChanges::default();
        changes.clear(OF_DEVICE);
        self.records.commit(changes).await.map_err(store_failed)
    }

    /// Prepares the next connection after this failure, and says whether there should be one.
    pub(crate) async fn recover_from(&self, failure: Failure) -> AdapterError {
        let has_password = self.config.password.is_some();
        let has_wrong_keys = failure.has_code(STALE_KEYS) || failure.has_code(FOREIGN_KEYS);
        let (repaired, next) = if failure.has_code(UNKNOWN_TOKEN) && has_password {
            (self.forget_token().await, "The bot signs in again")
        } else if has_wrong_keys && has_password {
            (self.replace_device().await, "The bot gets a new device")
        } else if has_wrong_keys || failure.has_code(UNKNOWN_TOKEN) {
            let cure = "Give the bot its password, or the token of a new sign-in";
            return AdapterError::fatal(format!("{failure}. {cure}"));
        } else if *failure.kind() == FailureKind::Unauthorized {
            return AdapterError::fatal(failure.to_string());
        } else {
            let wait = failure.retry_after().unwrap_or_default();
            return AdapterError::passing(failure.to_string()).with_retry_after(wait);
        };
        match repaired {
            Ok(()) => AdapterError::passing(format!("{failure}. {next}")),
            Err(failure) => AdapterError::passing(failure.to_string()),
        }
    }

    async fn forget_token(&self) -> Result<(), Failure> {
        match Login::load(&self.records).await? {
            Some(login) => {
                Login {
                    token: None,
                    ..login
                }
                .save(&self.records)
                .await
            }
            None => Ok(()),
        }
    }

    async fn replace_device(&self) -> Result<(), Failure> {
        let _closed = self.encryption.close().await;
        // Otherwise people would go on sending their keys to it.
        let _ = self.api.call(logout::v3::Request::new()).await;
        self.forget_device().await
    }
}
