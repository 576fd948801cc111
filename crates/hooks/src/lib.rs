//! The one registry of hooks: who runs, in what order, under what deadline, and what a failure means. Not stable API.
//!
//! Every kind of hook joins it as a [`Plugin`](lanegate_core::Plugin), whose callbacks may do their work anywhere.

mod decide;
mod observe;
mod plugin;
mod registry;
#[cfg(test)]
mod tests;
mod trace;

pub use decide::{Admitted, Dispatched, HookFailed};
pub use plugin::{LoadError, PluginSpec};
pub use registry::{Occasion, Registry};
pub use trace::{OpenStep, Progress, Trace};
