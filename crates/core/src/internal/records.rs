//! Plain data that passes between the crates.

use std::pin::Pin;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Detail, Millis, PluginTool};
use crate::{
    Admission, Button, ButtonPress, CommandCall, CommandVerdict, Context, Dispatch, HookResult,
    Inbound, MessageChange, MessageEvent, Reply, SendEvent, SendVerdict, Session, SessionFinalize,
    SessionId, SessionKey, SessionReset, SessionSource, Startup, ToolVerdict, TurnEnd, TurnEvent,
    TurnStart, Usage,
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

/// What an outbox row holds beside its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extras {
    pub is_plain: bool,
    /// With tokens for values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub buttons: Vec<Button>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instead: Option<Instead>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<PromptPart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Box<Held>>,
}

/// A reply that waits for a failing send hook, with all that it takes to judge it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// As it was before any hook.
    pub reply: crate::Reply,
    /// The plugin whose hook has failed.
    pub plugin: String,
    pub profile: String,
    pub more_profiles: Vec<String>,
    pub inside_send_hooks: Vec<String>,
    pub session_id: Option<crate::SessionId>,
}

/// Marks a row of an approval or a question, which is worth sending only while that is open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PromptPart {
    pub request_id: String,
    pub is_last: bool,
}

/// What a row does instead of sending its text, which is then only the fallback.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instead {
    /// Sends the row's bytes under this name.
    File(String),
    React(String),
    /// Removes the message that the row sent as a draft.
    Delete,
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

pub type Call<E, V> =
    Arc<dyn Fn(E, Context) -> Pin<Box<dyn Future<Output = HookResult<V>> + Send>> + Send + Sync>;

#[derive(Clone)]
pub struct Callback<E, V> {
    /// The name that it was registered under, such as `on_session_end`, `agent:end` or `command:*`.
    pub name: Arc<str>,
    pub call: Call<E, V>,
}

/// Everything that one plugin registered for one profile.
#[derive(Default)]
pub struct Registered {
    pub pre_gateway_dispatch: Vec<Callback<MessageEvent, Dispatch>>,
    pub post_gateway_admission: Vec<Callback<MessageEvent, Admission>>,
    pub pre_gateway_send: Vec<Callback<SendEvent, SendVerdict>>,
    pub on_session_finalize: Vec<Callback<SessionFinalize, Option<Reply>>>,
    pub on_command: Vec<Callback<CommandCall, CommandVerdict>>,
    pub on_button: Vec<Callback<ButtonPress, Option<Reply>>>,
    pub on_message_change: Vec<Callback<MessageChange, ()>>,
    pub on_session_start: Vec<Callback<Session, ()>>,
    pub on_turn_start: Vec<Callback<TurnStart, ()>>,
    pub on_session_end: Vec<Callback<TurnEnd, ()>>,
    pub on_session_close: Vec<Callback<SessionFinalize, ()>>,
    pub on_session_reset: Vec<Callback<SessionReset, ()>>,
    pub on_unauthorized: Vec<Callback<MessageEvent, ()>>,
    pub on_startup: Vec<Callback<Startup, ()>>,
    pub tool_guards: Vec<Callback<TurnEvent<Detail>, ToolVerdict>>,
    /// This and the next hold several hooks each, which their names tell apart.
    pub turn_texts: Vec<Callback<TurnEvent<Detail>, Option<String>>>,
    pub turn_observers: Vec<Callback<TurnEvent<Detail>, ()>>,
    pub commands: Vec<PluginCommand>,
    pub tools: Vec<PluginTool>,
}

impl Registered {
    /// The name of each callback, without the commands.
    pub fn names(&self) -> Vec<&str> {
        fn names<E, V>(callbacks: &[Callback<E, V>]) -> Vec<&str> {
            callbacks.iter().map(|callback| &*callback.name).collect()
        }
        [
            names(&self.pre_gateway_dispatch),
            names(&self.post_gateway_admission),
            names(&self.pre_gateway_send),
            names(&self.on_session_finalize),
            names(&self.on_command),
            names(&self.on_button),
            names(&self.on_message_change),
            names(&self.on_session_start),
            names(&self.on_turn_start),
            names(&self.on_session_end),
            names(&self.on_session_close),
            names(&self.on_session_reset),
            names(&self.on_unauthorized),
            names(&self.on_startup),
            names(&self.tool_guards),
            names(&self.turn_texts),
            names(&self.turn_observers),
        ]
        .concat()
    }
}

#[derive(Clone)]
pub struct PluginCommand {
    pub name: String,
    pub description: String,
    pub admin_only: bool,
    pub handler: Callback<CommandCall, Option<Reply>>,
}

/// The message that has led to a send.
#[derive(Clone, Debug)]
pub struct Cause {
    /// The platform's.
    pub message_id: String,
    pub is_in_same_chat: bool,
}
