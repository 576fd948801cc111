//! The events that hooks get when a session ends or the gateway starts.

use serde::{Deserialize, Serialize};

use crate::{MessageEvent, Platform, Session, SessionId};

/// Why a session is finalized.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum FinalizeReason {
    /// `/new` or `/reset`.
    NewSession,
    /// `sessions.idle_expiry` or the time of `sessions.daily_reset` has passed.
    SessionExpired,
    /// The gateway is stopping, or the console is being left.
    Shutdown,
}

/// A session that is being finalized, because it has ended or the gateway is stopping.
#[derive(Clone, Debug)]
pub struct SessionFinalize {
    pub(crate) session: Session,
    pub(crate) reason: FinalizeReason,
    pub(crate) is_final: bool,
    pub(crate) new_session_id: Option<SessionId>,
}

impl SessionFinalize {
    /// The session, with its id, key, source, turns and tokens.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Why the session is being finalized.
    pub fn reason(&self) -> FinalizeReason {
        self.reason
    }

    /// Whether the conversation is over. It is false when the gateway stops, because the
    /// conversation continues after the restart, and is finalized again later.
    pub fn is_final(&self) -> bool {
        self.is_final
    }

    /// The conversation that follows, on `/new`.
    pub fn new_session_id(&self) -> Option<&SessionId> {
        self.new_session_id.as_ref()
    }
}

/// A `/new` that has been committed.
#[derive(Clone, Debug)]
pub struct SessionReset {
    pub(crate) message: MessageEvent,
    pub(crate) old_session_id: Option<SessionId>,
    pub(crate) new_session_id: SessionId,
}

impl SessionReset {
    /// The message that held the command.
    pub fn message(&self) -> &MessageEvent {
        &self.message
    }

    /// The conversation that ended, if there was one.
    pub fn old_session_id(&self) -> Option<&SessionId> {
        self.old_session_id.as_ref()
    }

    /// The conversation that follows.
    pub fn new_session_id(&self) -> &SessionId {
        &self.new_session_id
    }
}

/// The start of a gateway or a console.
#[derive(Clone, Debug)]
pub struct Startup {
    pub(crate) is_console: bool,
    pub(crate) after_crash: bool,
    pub(crate) platforms: Vec<Platform>,
    pub(crate) is_plugin_restart: bool,
}

impl Startup {
    /// Whether this process is `lanegate chat`, which may run beside the gateway.
    pub fn is_console(&self) -> bool {
        self.is_console
    }

    /// The platforms that this process receives from.
    pub fn platforms(&self) -> &[Platform] {
        &self.platforms
    }

    /// Whether it is only the plugin's own process that has started again.
    pub fn is_plugin_restart(&self) -> bool {
        self.is_plugin_restart
    }

    /// Whether the last run ended without shutting down.
    pub fn after_crash(&self) -> bool {
        self.after_crash
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl SessionFinalize {
    pub fn new(
        session: Session,
        reason: FinalizeReason,
        is_final: bool,
        new_session_id: Option<SessionId>,
    ) -> Self {
        Self {
            session,
            reason,
            is_final,
            new_session_id,
        }
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl SessionReset {
    pub fn new(message: MessageEvent, old: Option<SessionId>, new: SessionId) -> Self {
        Self {
            message,
            old_session_id: old,
            new_session_id: new,
        }
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Startup {
    pub fn new(is_console: bool, after_crash: bool, platforms: Vec<Platform>) -> Self {
        Self {
            is_console,
            after_crash,
            platforms,
            is_plugin_restart: false,
        }
    }

    pub fn for_plugin_restart(&self) -> Self {
        Self {
            is_plugin_restart: true,
            ..self.clone()
        }
    }
}
