//! The one registry of hooks: who runs, in what order, under what deadline, and what a failure means. Not stable API.
//!
//! A compiled plugin's callbacks are closures. An [`External`] plugin's are closures too, which translate to and from
//! [Hermes's payloads](hermes) and call a supervised child process. Other tools' hook files are
//! [imported], and translated by their [dialect].

mod decide;
pub mod dialect;
mod external;
#[cfg(test)]
mod fuzzing;
pub mod hermes;
pub mod imported;
mod inherit;
mod observe;
mod plugin;
mod registry;
mod rehearse;
mod reload;
mod report;
mod run;
mod send;
mod shell;
mod slots;
#[cfg(test)]
mod tests;
pub mod text_file;
mod trace;
mod turn;
mod webhook;

pub use decide::{AdmissionVerdict, Dispatched};
pub use external::{External, Format, Program};
pub use inherit::LeftOut;
pub use plugin::{Code, LoadError, PluginSpec};
pub use registry::{Occasion, Registry};
pub use rehearse::Sample;
pub use report::{HookState, Listed, PluginReport, Standing};
pub use run::HookFailed;
pub use send::Filtered;
pub use shell::ShellHook;
pub use trace::{OpenStep, Progress, Trace};
pub use turn::Ruling;
pub use webhook::{Webhook, WebhookSender};
