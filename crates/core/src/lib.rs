//! The vocabulary of Lanegate: where a message comes from, where a reply goes, what hooks are told, and the
//! [`Adapter`], [`Agent`] and [`Plugin`] traits. Nothing here does I/O.
//!
//! The `lanegate` crate re-exports all of it. Depend on this crate alone to publish a plugin or an adapter.

#![warn(missing_docs)]

mod adapter;
mod agent;
mod button;
mod change;
mod context;
mod event;
mod ids;
mod inbox;
#[doc(hidden)]
pub mod internal;
mod lifecycle;
mod media;
mod message;
mod outcome;
mod plugin;
mod reply;
mod route;
mod session;
mod source;
mod state;
mod turn;
mod verdict;

pub use adapter::{
    Adapter, AdapterError, Chunk, CommandInfo, Download, Edits, FetchError, Files, Outbound, Pace,
    Reactions, Receipt, SendError,
};
pub use agent::{Agent, AgentError, AgentErrorKind, Answer, Draft, Turn, Usage};
pub use async_trait::async_trait;
pub use button::{Button, ButtonPress};
pub use change::{Change, MessageChange};
pub use context::{Access, Context, ContextError};
pub use event::{CommandCall, MessageEvent, SendEvent, TurnEnd, TurnStart};
pub use ids::{InboxId, Platform, SessionId, SessionKey};
pub use inbox::{Batch, Health, Inbox, InboxError};
pub use lifecycle::{FinalizeReason, SessionFinalize, SessionReset, Startup};
pub use media::{Attachment, File};
pub use message::{Addressee, Inbound, Quote};
pub use outcome::Outcome;
pub use plugin::{CommandOptions, HookResult, Hooks, Plugin, plugin_fn};
pub use reply::{Reply, SendKind};
pub use route::{Account, Route};
pub use session::{Entry, Role, Session};
pub use source::{ChatType, SessionSource};
pub use state::State;
pub use turn::{
    AgentStep, ApiCall, ApiFailure, ApiReply, Compression, HumanInput, InputKind, LlmCall,
    Subagent, TerminalOutput, ToolCall, ToolOptions, ToolResult, ToolStatus, ToolVerdict,
    TurnEvent,
};
pub use verdict::{Admission, CommandVerdict, Dispatch, SendVerdict};

/// Any error that user code returns to the gateway.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
