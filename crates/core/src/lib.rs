//! The types and traits that Lanegate's plugins, adapters and agents are written with.
//!
//! A [`Plugin`] adds [`Hooks`], which see what happens and can change it. Each hook gets a
//! [`Context`], through which it sends replies and stores data.
//!
//! An [`Adapter`] connects one bot to a chat platform. It puts each [`Inbound`] message into an
//! [`Inbox`], and sends each [`Outbound`] one. The modules [`webhook`] and [`markup`] help with
//! that.
//!
//! An [`Agent`] is given a [`Turn`], and returns an [`Answer`].
//!
//! A [`SessionSource`] says who wrote a message and where, and a [`Route`] says where a [`Reply`]
//! goes. The messages that share a [`SessionKey`] wait in one queue, their *lane*, and are answered
//! one at a time.
//!
//! Nothing here does I/O. Programs use these types through the `lanegate` crate. A published plugin
//! or adapter needs only this one.

#![warn(missing_docs)]

mod adapter;
mod agent;
mod alert;
mod button;
mod change;
mod context;
mod event;
mod finding;
#[doc(hidden)]
pub mod host;
mod ids;
mod inbox;
mod lifecycle;
pub mod markup;
mod media;
#[doc(hidden)]
pub mod memory;
mod message;
mod message_context;
mod outcome;
mod part;
mod people;
mod plugin;
mod question;
#[doc(hidden)]
pub mod registered;
mod reply;
mod route;
mod run;
mod secret;
mod sent;
mod session;
mod source;
mod state;
mod step;
mod timer;
mod turn;
mod verdict;
pub mod webhook;

pub use adapter::{
    Adapter, AdapterData, AdapterError, Chunk, CommandInfo, Delivery, Download, Edits, FetchError,
    Files, Mentions, NewThreads, Outbound, Pace, Reactions, Receipt, RecordChanges, Records,
    SendError, Status, Statuses, Streams, Thread, Threads,
};
pub use agent::{Agent, AgentError, AgentErrorKind, Answer, Draft, Turn, Usage};
pub use async_trait::async_trait;
pub use button::{Button, ButtonPress};
pub use change::{Change, MessageChange};
pub use context::{Access, Context, ContextError, TranscriptPage};
pub use event::{CommandCall, MessageEvent, SendEvent, TurnEnd, TurnStart};
pub use finding::Finding;
pub use ids::{InboxId, Platform, SessionId, SessionKey};
pub use inbox::{Batch, Health, Inbox, InboxError};
pub use lifecycle::{FinalizeReason, SessionFinalize, SessionReset, Startup};
pub use media::{Attachment, File};
pub use message::{Addressee, Inbound};
pub use outcome::Outcome;
pub use part::{Part, PartKind, Quote};
pub use people::UserErase;
pub use plugin::{CommandOptions, HookResult, Hooks, Plugin, plugin_fn};
pub use question::{ModelAnswer, ModelRequest};
pub use reply::{Reply, SendKind};
pub use route::{Account, Route};
pub use secret::Secret;
pub use sent::SendStatus;
pub use session::{Entry, Role, Session};
pub use source::{ChatType, SessionSource};
pub use state::State;
pub use timer::{Due, Timer};
pub use turn::{
    AgentStep, ApiCall, ApiFailure, ApiReply, Compression, HumanInput, InputKind, LlmCall,
    Subagent, TerminalOutput, ToolCall, ToolOptions, ToolResult, ToolStatus, ToolVerdict,
    TurnEvent,
};
pub use verdict::{Admission, CommandVerdict, Dispatch, SendVerdict};
// The gateway's own crates need these too. They are not stable API.
#[doc(hidden)]
pub use {
    adapter::{Cause, LocalTerminal, OutboundFields},
    agent::Ending,
    alert::Alert,
    button::PRESS_COMMAND,
    ids::{HTTP_PLATFORM, WEBHOOK_PLATFORM},
    inbox::{BatchParts, PassedOver},
    media::FileContent,
    message::StoredInbound,
    message_context::{MessageContext, Place},
    run::{Run, RunKind},
    session::SessionRecord,
    source::{DEFAULT_PROFILE, KeyRules, wire::StoredSource},
    step::Step,
    turn::{BUILTIN_TOOLS, Detail, Scene, Streamed, ToolSpec, TurnHook},
};

/// Any error that user code returns to the gateway.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
