//! A plugin's timers, which outlast restarts.

use std::time::{Duration, SystemTime};

use lanegate_util::Millis;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context, ContextError};

/// When a timer fires. Make it from a [`Duration`], which counts from now, or a [`SystemTime`].
#[derive(Clone, Copy, Debug)]
pub struct Due(Millis);

impl From<Duration> for Due {
    fn from(delay: Duration) -> Self {
        Self(Millis::now() + delay)
    }
}

impl From<SystemTime> for Due {
    fn from(time: SystemTime) -> Self {
        Self(time.into())
    }
}

/// A timer that a plugin has set with [`Context::set_timer`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timer {
    // The gateway's own crates read these fields. They are not stable API.
    #[doc(hidden)]
    pub key: String,
    #[doc(hidden)]
    pub id: String,
    #[doc(hidden)]
    pub due_at: Millis,
    #[doc(hidden)]
    pub json: String,
    #[doc(hidden)]
    pub attempt: u32,
}

impl Timer {
    #[doc(hidden)]
    pub fn new(key: String, id: String, due_at: Millis, json: String) -> Self {
        Self {
            key,
            id,
            due_at,
            json,
            attempt: 0,
        }
    }

    /// The key that it was set under.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// An id that stays the same if the timer fires again after a crash or a failure. Use it as an
    /// idempotency key. Setting the key anew gives another id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The time that it was set for. After a downtime, that may be long ago.
    pub fn due_at(&self) -> SystemTime {
        self.due_at.into()
    }

    /// The value that it was set with.
    pub fn value<T: DeserializeOwned>(&self) -> Result<T, ContextError> {
        serde_json::from_str(&self.json).map_err(|error| {
            ContextError::Invalid(format!("timer `{}` holds another type: {error}", self.key))
        })
    }

    /// How often it has fired. In [`on_timer`](crate::Hooks::on_timer), that includes this time.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }
}

impl Context {
    /// Has [`on_timer`](crate::Hooks::on_timer) called with `key` and `value` when the time has
    /// come, even after a restart. It replaces any timer that waits under that key, and is on disk
    /// when this returns.
    ///
    /// A key has at most 512 bytes, and a value 1 MiB.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use lanegate_core::{Admission, Hooks, Route};
    /// # fn register(hooks: &mut Hooks) {
    /// hooks.post_gateway_admission(|message, ctx| async move {
    ///     let key = message.session_key().as_str();
    ///     ctx.set_timer(key, Duration::from_hours(1), message.route()).await?;
    ///     Ok(Admission::Pass)
    /// });
    /// hooks.on_timer(|timer, ctx| async move {
    ///     let route: Route = timer.value()?;
    ///     Ok(ctx.send(&route, "Is there anything else?", Some(timer.id())).await?)
    /// });
    /// # }
    /// ```
    pub async fn set_timer(
        &self,
        key: &str,
        due: impl Into<Due>,
        value: impl Serialize,
    ) -> Result<(), ContextError> {
        let json = serde_json::to_string(&value).map_err(|error| {
            ContextError::Invalid(format!("timer `{key}` cannot be written as JSON: {error}"))
        })?;
        let Due(due_at) = due.into();
        self.host()?
            .set_timer(&self.current_caller(), key, due_at, json)
            .await
    }

    /// Cancels the timer under `key`. Returns false if there is none.
    pub async fn cancel_timer(&self, key: &str) -> Result<bool, ContextError> {
        self.host()?.cancel_timer(&self.caller, key).await
    }

    /// The first 10,000 waiting timers whose keys begin with `prefix`, in the order of their keys.
    pub async fn timers(&self, prefix: &str) -> Result<Vec<Timer>, ContextError> {
        self.host()?.timers(&self.caller, prefix).await
    }
}
