//! What a plugin can do about people: bans, roles, hand-offs to staff, and erasure.

use std::time::SystemTime;

use crate::{Context, ContextError, Platform, SessionId, SessionKey, SessionSource};

impl Context {
    /// Bans the sender of `source` from every bot on that platform, until the given time or for
    /// good. Their waiting messages, parked turns and reminders end too. An admin cannot be banned
    /// in this way.
    ///
    /// ```
    /// # use std::time::{Duration, SystemTime};
    /// # use lanegate_core::{Admission, Hooks};
    /// # fn register(hooks: &mut Hooks) {
    /// hooks.post_gateway_admission(|message, ctx| async move {
    ///     if !message.text().contains("free crypto") {
    ///         return Ok(Admission::Pass);
    ///     }
    ///     let until = SystemTime::now() + Duration::from_hours(24);
    ///     ctx.ban(message.source(), Some(until), "spam").await?;
    ///     Ok(Admission::handled())
    /// });
    /// # }
    /// ```
    pub async fn ban(
        &self,
        source: &SessionSource,
        until: Option<SystemTime>,
        reason: &str,
    ) -> Result<(), ContextError> {
        self.host()?.ban(&self.caller, source, until, reason).await
    }

    /// Lifts the ban of the sender of `source`. Returns false if there was none.
    pub async fn unban(&self, source: &SessionSource) -> Result<bool, ContextError> {
        self.host()?.unban(&self.caller, source).await
    }

    /// The names of the config's roles that the sender of `source` has. Admins have `admin` too.
    pub fn roles(&self, source: &SessionSource) -> Result<Vec<String>, ContextError> {
        Ok(self.host()?.roles(source))
    }

    /// Hands the conversation with the sender of `source` to the staff that `[handoff]` names.
    /// Returns false if they have it already.
    ///
    /// ```
    /// # use lanegate_core::{Admission, Hooks};
    /// # fn register(hooks: &mut Hooks) {
    /// hooks.post_gateway_admission(|message, ctx| async move {
    ///     if message.text().contains("refund") {
    ///         ctx.hand_off(message.source(), "It is about a refund.").await?;
    ///     }
    ///     Ok(Admission::Pass)
    /// });
    /// # }
    /// ```
    pub async fn hand_off(
        &self,
        source: &SessionSource,
        reason: &str,
    ) -> Result<bool, ContextError> {
        self.host()?.hand_off(&self.caller, source, reason).await
    }

    /// Returns that conversation to the agent. Returns false if staff did not have it.
    pub async fn hand_back(&self, source: &SessionSource) -> Result<bool, ContextError> {
        self.host()?.hand_back(&self.caller, source).await
    }

    /// Adds an entry to the audit log in this plugin's name. It concerns the sender of `about`.
    pub async fn audit(
        &self,
        action: &str,
        about: Option<&SessionSource>,
        detail: &str,
    ) -> Result<(), ContextError> {
        self.host()?
            .audit(&self.caller, action, about, detail)
            .await
    }
}

/// A person whose data is being erased, as [`Hooks::on_user_erase`](crate::Hooks::on_user_erase)
/// sees them.
#[derive(Clone, Debug)]
pub struct UserErase {
    platform: Platform,
    user_id: String,
    session_ids: Vec<SessionId>,
    session_keys: Vec<SessionKey>,
}

impl UserErase {
    #[doc(hidden)]
    pub fn new(
        platform: Platform,
        user_id: String,
        session_ids: Vec<SessionId>,
        session_keys: Vec<SessionKey>,
    ) -> Self {
        Self {
            platform,
            user_id,
            session_ids,
            session_keys,
        }
    }

    /// Their platform.
    pub fn platform(&self) -> &Platform {
        &self.platform
    }

    /// Their id on that platform.
    pub fn user_id(&self) -> &str {
        &self.user_id
    }

    /// The conversations that were theirs alone, open or ended.
    pub fn session_ids(&self) -> &[SessionId] {
        &self.session_ids
    }

    /// The keys of those conversations.
    pub fn session_keys(&self) -> &[SessionKey] {
        &self.session_keys
    }
}
