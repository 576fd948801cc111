//! Plain data that passes between the crates.

use std::pin::Pin;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Millis;
use crate::{
    Admission, CommandCall, Context, Dispatch, HookResult, Inbound, MessageEvent, Reply, SendEvent,
    SendVerdict, Session, SessionFinalize, SessionId, SessionKey, SessionReset, SessionSource, Startup,
    TurnEnd, Usage,
};

/// What one stage or hook did with a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub stage: String,
    /// The plugin, where a hook took the step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
    pub verdict: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Microseconds from the message's acceptance to the step's start.
    pub at_us: u64,
    pub took_us: u64,
}

#[derive(Clone, Debug)]
pub struct SessionRecord {
    pub id: SessionId,
    pub key: SessionKey,
    pub source: SessionSource,
    /// False for the session that `/new` leaves, until a message is admitted to it.
    pub started: bool,
    pub turns: u64,
    pub usage: Usage,
    pub created_at: Millis,
    pub last_active: Millis,
}

impl From<SessionRecord> for Session {
    fn from(record: SessionRecord) -> Self {
        Self(record)
    }
}

#[derive(Clone, Debug, Default)]
pub struct BatchParts {
    pub messages: Vec<Inbound>,
    pub passed_over: Vec<PassedOver>,
    pub moves: Vec<(String, String)>,
    pub cursors: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct PassedOver {
    pub update_id: String,
    pub chat_id: String,
    pub reason: String,
}

pub type Callback<E, V> =
    Arc<dyn Fn(E, Context) -> Pin<Box<dyn Future<Output = HookResult<V>> + Send>> + Send + Sync>;

/// Everything that one plugin registered for one profile.
#[derive(Default)]
pub struct Registered {
    pub pre_gateway_dispatch: Vec<Callback<MessageEvent, Dispatch>>,
    pub post_gateway_admission: Vec<Callback<MessageEvent, Admission>>,
    pub pre_gateway_send: Vec<Callback<SendEvent, SendVerdict>>,
    pub on_session_finalize: Vec<Callback<SessionFinalize, Option<Reply>>>,
    pub on_session_start: Vec<Callback<Session, ()>>,
    pub on_session_end: Vec<Callback<TurnEnd, ()>>,
    pub on_session_reset: Vec<Callback<SessionReset, ()>>,
    pub on_unauthorized: Vec<Callback<MessageEvent, ()>>,
    pub on_startup: Vec<Callback<Startup, ()>>,
    pub commands: Vec<PluginCommand>,
}

pub struct PluginCommand {
    pub name: String,
    pub description: String,
    pub admin_only: bool,
    pub handler: Callback<CommandCall, Option<Reply>>,
}
