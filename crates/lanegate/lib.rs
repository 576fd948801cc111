//! A gateway between chat platforms and an AI agent. It loses no message that it has accepted, and
//! can explain what happened to each one.
//!
//! A program that adds plugins, layers, a platform or an agent to a [`Gateway`] gets the whole
//! `lanegate` command line with them:
//!
//! ```no_run
//! use lanegate::{Admission, Gateway, plugin_fn};
//!
//! fn main() -> std::process::ExitCode {
//!     let tickets = plugin_fn("tickets", |hooks| {
//!         hooks.post_gateway_admission(|message, ctx| async move {
//!             let Some(problem) = message.text().strip_prefix("ticket:") else {
//!                 return Ok(Admission::Pass);
//!             };
//!             let key = format!("ticket/{}", message.inbox_id());
//!             ctx.state().set(&key, problem, None).await?;
//!             Ok(Admission::reply("Filed."))
//!         });
//!         Ok(())
//!     });
//!     Gateway::new().plugin(tickets).main()
//! }
//! ```
//!
//! [`Hooks`] lists what a plugin can see and decide, and [`Context`] what it can do. To add a
//! platform, start at [`connector`]. To answer with your own code, implement [`Agent`]. To add
//! tower middleware, see [`layer`].

#![warn(missing_docs)]

mod gateway;
mod platforms;
mod running;

pub use gateway::Gateway;
#[doc(inline)]
pub use lanegate_adapter as kit;
#[doc(inline)]
pub use lanegate_adapter::connector;
pub use lanegate_core::{
    Access, Account, Adapter, AdapterData, AdapterError, Addressee, Admission, Agent, AgentError,
    AgentErrorKind, AgentStep, Answer, ApiCall, ApiFailure, ApiReply, Attachment, Batch, BoxError,
    Button, ButtonPress, Change, ChatType, Chunk, CommandCall, CommandInfo, CommandOptions,
    CommandVerdict, Compression, Context, ContextError, Delivery, Dispatch, Download, Draft, Due,
    Edits, Entry, FetchError, File, Files, FinalizeReason, Finding, Health, HookResult, Hooks,
    HumanInput, Inbound, Inbox, InboxError, InboxId, InputKind, LlmCall, Mentions, MessageChange,
    MessageEvent, ModelAnswer, ModelRequest, NewThreads, Outbound, Outcome, Pace, Part, PartKind,
    Platform, Plugin, Quote, Reactions, Receipt, RecordChanges, Records, Reply, Role, Route,
    SendError, SendEvent, SendKind, SendStatus, SendVerdict, Session, SessionFinalize, SessionId,
    SessionKey, SessionReset, SessionSource, Startup, State, Status, Statuses, Streams, Subagent,
    TerminalOutput, Thread, Threads, Timer, ToolCall, ToolOptions, ToolResult, ToolStatus,
    ToolVerdict, TranscriptPage, Turn, TurnEnd, TurnEvent, TurnStart, Usage, UserErase,
    async_trait, plugin_fn,
};
pub use running::{Error, Running};

/// The types that your own tower layers work with. Add a layer with
/// [`Gateway::layer_after_pre_dispatch`] or [`Gateway::layer_after_lane`].
///
/// A layer wraps the rest of the pipeline, which is a [`SlotService`](layer::SlotService) whose
/// error is a [`BoxError`].
///
/// ```
/// use lanegate::Gateway;
/// use lanegate::layer::{Admitted, Response, SlotService};
/// use tower::{ServiceExt, layer::layer_fn, service_fn};
///
/// let brevity = layer_fn(|rest: SlotService<Admitted>| {
///     service_fn(move |admitted: Admitted| {
///         let rest = rest.clone();
///         async move {
///             let is_brief = admitted.message().text().len() < 10_000;
///             if is_brief { rest.oneshot(admitted).await } else { Ok(Response::refused()) }
///         }
///     })
/// });
/// let gateway = Gateway::new().layer_after_lane(brevity);
/// ```
pub mod layer {
    pub use lanegate_pipeline::{Admitted, Request, Response, SlotService};
}

/// Runs the code in the guide as a test, so that it stays right.
#[cfg(doctest)]
#[doc = include_str!("../../docs/adapters.md")]
struct AdaptersGuide;
