//! A plugin's stored values.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context, ContextError};

/// A plugin's own keys and values, kept in the store as JSON. Get it from [`Context::state`]. Each
/// write is on disk when it returns.
///
/// A key has at most 512 bytes, and a value 1 MiB.
#[derive(Clone, Debug)]
pub struct State(pub(crate) Context);

impl State {
    /// The value under `key`, unless it has expired.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, ContextError> {
        let json = self.0.host()?.state_get(&self.0.caller, key).await?;
        json.map(|json| decode(key, &json)).transpose()
    }

    /// The first 10,000 keys that begin with `prefix`, in order.
    pub async fn keys(&self, prefix: &str) -> Result<Vec<String>, ContextError> {
        self.0.host()?.state_keys(&self.0.caller, prefix).await
    }

    /// Stores `value` under `key`. It expires after `expires_in`, or never if that is `None`.
    pub async fn set(
        &self,
        key: &str,
        value: impl Serialize,
        expires_in: Option<Duration>,
    ) -> Result<(), ContextError> {
        let json = serde_json::to_string(&value).map_err(|error| {
            ContextError::Invalid(format!("state `{key}` cannot be written as JSON: {error}"))
        })?;
        self.0
            .host()?
            .state_set(&self.0.caller, key, json, expires_in)
            .await
    }

    /// Removes `key`, if it exists.
    pub async fn remove(&self, key: &str) -> Result<(), ContextError> {
        self.0.host()?.state_remove(&self.0.caller, key).await
    }

    /// Adds `by` to a counter, and returns the sum. A new counter starts at 0 and expires after
    /// `expires_in`. It is an ordinary integer value, so `get`, `set` and `remove` work on it.
    ///
    /// One call of a hook counts only once for each key. So a hook that runs again after a crash
    /// gets the same sum as before.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use lanegate_core::{Admission, Hooks};
    /// # fn register(hooks: &mut Hooks) {
    /// hooks.post_gateway_admission(|message, ctx| async move {
    ///     let key = format!("asked/{}", message.session_key());
    ///     let asked = ctx.state().increment(&key, 1, Some(Duration::from_hours(24))).await?;
    ///     if asked > 50 {
    ///         return Ok(Admission::reply("That is all for today."));
    ///     }
    ///     Ok(Admission::Pass)
    /// });
    /// # }
    /// ```
    pub async fn increment(
        &self,
        key: &str,
        by: i64,
        expires_in: Option<Duration>,
    ) -> Result<i64, ContextError> {
        self.0
            .host()?
            .state_increment(&self.0.caller, key, by, expires_in)
            .await
    }
}

fn decode<T: DeserializeOwned>(key: &str, json: &str) -> Result<T, ContextError> {
    serde_json::from_str(json).map_err(|error| {
        ContextError::Invalid(format!("state `{key}` holds another type: {error}"))
    })
}
