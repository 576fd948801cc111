//! The one registry of hooks: who runs, in what order, under what deadline, and what a failure
//! means. Not stable API.
//!
//! This crate knows no tool's file or payload format. A compiled plugin's callbacks are closures,
//! and everything else joins the [`Registry`] through a trait:
//!
//! - [`PluginProcess`] is a plugin that lives in a child process.
//! - [`CommandHook`] is a program that is started for each event.
//! - [`ImportedHooks`] are other tools' hook files. They see a [`Moment`], and give an [`Effect`].
//! - [`EventWebhooks`] post each [`GatewayEvent`] that they are subscribed to.

mod chat_commands;
pub mod command;
mod consult;
mod decide;
mod erasure;
mod event;
mod finalize;
mod hook;
mod hook_context;
mod imported;
mod inherit;
pub mod json;
pub mod matcher;
mod moment;
pub mod names;
mod observe;
mod observers;
mod plugin;
mod process;
mod quarantine;
mod registry;
mod reload;
mod report;
mod run;
mod send;
mod skills;
mod slots;
mod survey;
#[cfg(test)]
mod tests;
pub mod text_file;
mod timers;
mod tools;
mod trace;
mod turn;
mod webhook;

pub use command::CommandHook;
pub use decide::{AdmissionVerdict, Dispatched};
pub use event::{EventWebhooks, GatewayEvent};
pub use finalize::{Finalized, HookId};
pub use hook_context::HookContext;
pub use imported::{Consultation, ImportedHandler, ImportedHooks};
pub use moment::{Cause, Conversation, Effect, Moment, Point};
pub use plugin::{Code, LastReported, LoadError, PluginSpec};
pub use process::{PluginHandle, PluginProcess};
pub use quarantine::Death;
pub use registry::{LeftOut, Registry};
pub use report::{HookState, Listed, PluginReport, Standing};
pub use run::{CallError, HookFailed, Untrusted};
pub use send::Filtered;
pub use timers::PluginId;
pub use trace::{OpenStep, Progress, Trace};
pub use turn::Ruling;
pub use webhook::WebhookSender;
