//! Constructors for the types that only the gateway makes, kept here so that those types can gain fields.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use super::{
    BatchParts, Caller, Cause, DraftHost, Extras, FileContent, Host, InboxHost, Registered,
    TurnHost,
};
use crate::*;

pub fn message_event(
    inbox_id: InboxId,
    session_key: SessionKey,
    inbound: Inbound,
    addressed: bool,
    internal: bool,
) -> MessageEvent {
    MessageEvent {
        inbox_id,
        session_key,
        inbound: Arc::new(inbound),
        addressed,
        internal,
    }
}

pub fn rewritten(mut message: MessageEvent, text: String) -> MessageEvent {
    Arc::make_mut(&mut message.inbound).text = text;
    message
}

pub fn addressee(message: &MessageEvent) -> Addressee {
    message.inbound.addressee()
}

pub fn routed_to(message: Inbound, profile: &str) -> Inbound {
    let source = message.source().clone().with_profile(profile);
    message.with_source(source)
}

pub fn without_text(mut message: Inbound) -> Inbound {
    (message.text, message.quote, message.attachments) = Default::default();
    message
}

pub fn parts(batch: &Batch) -> &BatchParts {
    &batch.0
}

pub fn command_call(message: MessageEvent, name: &str, args: &str, is_admin: bool) -> CommandCall {
    CommandCall {
        message,
        name: name.to_owned(),
        args: args.to_owned(),
        is_admin,
    }
}

pub fn command_info(name: &str, description: &str) -> CommandInfo {
    CommandInfo {
        name: name.to_owned(),
        description: description.to_owned(),
    }
}

pub fn send_event(route: Route, kind: SendKind, part: &'static str, reply: Reply) -> SendEvent {
    SendEvent {
        route,
        kind,
        part,
        reply,
    }
}

pub fn turn_start(message: MessageEvent, session_id: SessionId) -> TurnStart {
    TurnStart {
        message,
        session_id,
    }
}

pub fn turn_end(
    start: TurnStart,
    agent: String,
    outcome: Outcome,
    answer: Option<String>,
    usage: Usage,
) -> TurnEnd {
    TurnEnd {
        start,
        agent,
        outcome,
        answer,
        usage,
    }
}

pub fn session_finalize(
    session: Session,
    reason: FinalizeReason,
    is_final: bool,
    new_session_id: Option<SessionId>,
) -> SessionFinalize {
    SessionFinalize {
        session,
        reason,
        is_final,
        new_session_id,
    }
}

pub fn session_reset(
    message: MessageEvent,
    old: Option<SessionId>,
    new: SessionId,
) -> SessionReset {
    SessionReset {
        message,
        old_session_id: old,
        new_session_id: new,
    }
}

pub fn startup(is_console: bool, after_crash: bool, platforms: Vec<Platform>) -> Startup {
    Startup {
        is_console,
        after_crash,
        platforms,
        is_plugin_restart: false,
    }
}

pub fn plugin_restart(startup: &Startup) -> Startup {
    Startup {
        is_plugin_restart: true,
        ..startup.clone()
    }
}

pub fn turn(
    message: MessageEvent,
    session_id: SessionId,
    prompt: Entry,
    history: Vec<Entry>,
    host: Arc<dyn TurnHost>,
    draft: Option<Arc<dyn DraftHost>>,
) -> Turn {
    Turn {
        message,
        session_id,
        prompt,
        history,
        host,
        draft: draft.map(Draft),
    }
}

pub fn outbound(
    id: i64,
    idempotency_key: String,
    route: Route,
    kind: SendKind,
    text: String,
    extras: Extras,
    cause: Option<Cause>,
) -> Outbound {
    let Extras {
        is_plain, buttons, ..
    } = extras;
    Outbound {
        id,
        idempotency_key,
        route,
        kind,
        text,
        is_plain,
        buttons,
        cause,
    }
}

pub fn cause(send: &Outbound) -> Option<&Cause> {
    send.cause.as_ref()
}

/// The message as a change to an earlier one, if it is that.
pub fn message_change(message: &MessageEvent) -> Option<MessageChange> {
    let (change, author_id) = (
        message.inbound.change()?.clone(),
        message.inbound.author_id.clone(),
    );
    Some(MessageChange {
        message: message.clone(),
        change,
        author_id,
    })
}

pub fn is_change(message: &MessageEvent) -> bool {
    message.inbound.change().is_some()
}

pub fn changed(message: MessageEvent, change: Change) -> MessageChange {
    MessageChange {
        message,
        change,
        author_id: None,
    }
}

pub fn button_press(
    message: MessageEvent,
    button: Button,
    session: Option<Session>,
    is_admin: bool,
) -> ButtonPress {
    ButtonPress {
        message,
        button,
        session,
        is_admin,
    }
}

/// Has the presses of the reply's buttons go back to `plugin`.
pub fn owned_by(mut reply: Reply, plugin: &str) -> Reply {
    reply.plugin = (!reply.buttons().is_empty()).then(|| plugin.to_owned());
    reply
}

pub fn owner(reply: &Reply) -> Option<&str> {
    reply.plugin.as_deref()
}

pub fn file_content(file: &File) -> &FileContent {
    &file.content
}

pub fn with_attachments(mut message: MessageEvent, attachments: Vec<Attachment>) -> MessageEvent {
    Arc::make_mut(&mut message.inbound).attachments = attachments;
    message
}

pub fn fetched(mut attachment: Attachment, path: PathBuf, size: usize) -> Attachment {
    attachment.path = Some(path);
    attachment.with_size(size as u64)
}

pub fn download(limit: usize) -> Download {
    Download {
        bytes: Vec::new(),
        limit,
    }
}

pub fn downloaded(download: Download) -> Vec<u8> {
    download.bytes
}

pub fn context(host: Option<Weak<dyn Host>>, caller: Caller) -> Context {
    Context { host, caller }
}

pub fn inbox_host(inbox: &crate::Inbox) -> &dyn super::InboxHost {
    &*inbox.0
}

pub fn caller(context: &Context) -> &Caller {
    &context.caller
}

pub fn with_caller(context: &Context, caller: Caller) -> Context {
    Context {
        host: context.host.clone(),
        caller,
    }
}

pub fn inbox(host: Arc<dyn InboxHost>) -> Inbox {
    Inbox(host)
}

pub fn inbox_error(cause: impl Display) -> InboxError {
    InboxError(cause.to_string())
}

pub fn register(
    plugin: &dyn Plugin,
    profile: &str,
    config: serde_json::Value,
) -> HookResult<Registered> {
    let mut hooks = Hooks {
        profile: profile.to_owned(),
        config,
        registered: Registered::default(),
    };
    plugin.register(&mut hooks)?;
    Ok(hooks.registered)
}

/// For plain data that can gain fields, and so has no literal outside this crate.
pub fn made<T: Default>(fill: impl FnOnce(&mut T)) -> T {
    let mut value = T::default();
    fill(&mut value);
    value
}

pub fn reworded(mut answer: Answer, text: String) -> Answer {
    answer.reply = answer.reply.with_text(text);
    answer
}
