//! Everything that speaks the format of Hermes: plugins in Python or in other processes, shell
//! hooks, and outgoing webhooks. Not stable API.
//!
//! The [`hermes`] module translates events and verdicts. Order, deadlines and failure policies
//! belong to the registry in `lanegate-hooks`, whose traits this crate implements.

mod external;
#[cfg(test)]
mod fuzzing;
pub mod hermes;
mod shell;
mod webhook;

pub use external::{External, Format, Program, installed_plugins};
pub use shell::ShellHook;
pub use webhook::{OwnWebhook, Webhook, Webhooks};
