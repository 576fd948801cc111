//! Constructors for the types that only the gateway makes, kept here so that those types can gain fields.

use std::fmt::Display;
use std::sync::{Arc, Weak};

use super::{Caller, Host, InboxHost, Registered, TurnHost};
use crate::*;

pub fn message_event(
    inbox_id: InboxId,
    session_key: SessionKey,
    inbound: Inbound,
    addressed: bool,
    internal: bool,
) -> MessageEvent {
    MessageEvent { inbox_id, session_key, inbound: Arc::new(inbound), addressed, internal }
}

pub fn rewritten(mut message: MessageEvent, text: String) -> MessageEvent {
    Arc::make_mut(&mut message.inbound).text = text;
    message
}

pub fn addressee(message: &MessageEvent) -> Addressee {
    message.inbound.addressee()
}

/// The key that `source` would have in the chat `chat_id`.
pub fn key_in_chat(source: &SessionSource, chat_id: &str, rules: KeyRules) -> SessionKey {
    source.key_in_chat(chat_id, rules)
}

pub fn command_call(message: MessageEvent, name: &str, args: &str, is_admin: bool) -> CommandCall {
    CommandCall { message, name: name.to_owned(), args: args.to_owned(), is_admin }
}

pub fn command_info(name: &str, description: &str) -> CommandInfo {
    CommandInfo { name: name.to_owned(), description: description.to_owned() }
}

pub fn send_event(route: Route, kind: SendKind, reply: Reply) -> SendEvent {
    SendEvent { route, kind, reply }
}

pub fn turn_start(message: MessageEvent, session_id: SessionId) -> TurnStart {
    TurnStart { message, session_id }
}

pub fn turn_end(
    start: TurnStart,
    model: String,
    outcome: Outcome,
    answer: Option<String>,
    usage: Usage,
) -> TurnEnd {
    TurnEnd { start, model, outcome, answer, usage }
}

pub fn session_finalize(
    session: Session,
    reason: FinalizeReason,
    is_final: bool,
    new_session_id: Option<SessionId>,
) -> SessionFinalize {
    SessionFinalize { session, reason, is_final, new_session_id }
}

pub fn session_reset(message: MessageEvent, old: Option<SessionId>, new: SessionId) -> SessionReset {
    SessionReset { message, old_session_id: old, new_session_id: new }
}

pub fn startup(is_console: bool, after_crash: bool, platforms: Vec<Platform>) -> Startup {
    Startup { is_console, after_crash, platforms, is_plugin_restart: false }
}

pub fn plugin_restart(startup: &Startup) -> Startup {
    Startup { is_plugin_restart: true, ..startup.clone() }
}

pub fn turn(
    message: MessageEvent,
    session_id: SessionId,
    prompt: String,
    history: Vec<Entry>,
    host: Arc<dyn TurnHost>,
) -> Turn {
    Turn { message, session_id, prompt, history, host }
}

pub fn outbound(
    id: i64,
    route: Route,
    kind: SendKind,
    text: String,
    in_reply_to: Option<String>,
) -> Outbound {
    Outbound { id, route, kind, text, in_reply_to }
}

pub fn context(host: Option<Weak<dyn Host>>, caller: Caller) -> Context {
    Context { host, caller }
}

pub fn caller(context: &Context) -> &Caller {
    &context.caller
}

pub fn with_caller(context: &Context, caller: Caller) -> Context {
    Context { host: context.host.clone(), caller }
}

pub fn inbox(host: Arc<dyn InboxHost>) -> Inbox {
    Inbox(host)
}

pub fn inbox_error(cause: impl Display) -> InboxError {
    InboxError(cause.to_string())
}

pub fn register(plugin: &dyn Plugin, profile: &str, config: serde_json::Value) -> HookResult<Registered> {
    let mut hooks = Hooks { profile: profile.to_owned(), config, registered: Registered::default() };
    plugin.register(&mut hooks)?;
    Ok(hooks.registered)
}
