//! The callbacks, commands and tools that a plugin has registered, as the gateway reads them.

use std::pin::Pin;
use std::sync::Arc;

use crate::{
    Admission, ButtonPress, CommandCall, CommandVerdict, Context, Detail, Dispatch, HookResult,
    MessageChange, MessageEvent, Reply, SendEvent, SendVerdict, Session, SessionFinalize,
    SessionReset, Startup, Timer, ToolSpec, ToolVerdict, TurnEnd, TurnEvent, TurnStart, UserErase,
};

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
    pub on_timer: Vec<Callback<Timer, ()>>,
    pub on_user_erase: Vec<Callback<UserErase, ()>>,
    pub tool_guards: Vec<Callback<TurnEvent<Detail>, ToolVerdict>>,
    /// This list and the next each hold several kinds of hook, which differ in their names.
    pub turn_texts: Vec<Callback<TurnEvent<Detail>, Option<String>>>,
    pub turn_observers: Vec<Callback<TurnEvent<Detail>, ()>>,
    pub commands: Vec<PluginCommand>,
    pub tools: Vec<PluginTool>,
    pub skills: Vec<Skill>,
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
            names(&self.on_timer),
            names(&self.on_user_erase),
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

#[derive(Clone)]
pub struct PluginTool {
    pub spec: ToolSpec,
    pub handler: Callback<TurnEvent<Detail>, String>,
}

/// A Markdown file of instructions, which the model reads when it needs them.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct Skill {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub path: std::path::PathBuf,
}
