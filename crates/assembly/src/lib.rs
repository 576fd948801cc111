//! Builds a gateway from its config, starts it and reloads it.
//!
//! The other crates supply the parts: agents, hooks, adapters, the pipeline and the store. This
//! crate knows which keys of the config make which part, and what their defaults are.
//!
//! 1. [`assemble::assemble`] combines the config with a program's [`Extensions`], and returns an
//!    [`Assembly`](assemble::Assembly). It connects to nothing and writes nothing, so commands such
//!    as `lanegate check` can use it too.
//! 2. [`running::Prepared`] locks the home folder, binds the listeners and opens the store.
//!    Starting it gives a [`Running`] gateway.
//! 3. [`reload::Reloader`] assembles the config again, and applies the result to that gateway.
//!
//! This crate is internal to Lanegate, and its API is not stable.

pub mod assemble;
pub mod connectors;
pub mod console;
pub mod error;
pub mod reload;
pub mod running;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use lanegate_core::{Adapter, Agent, Plugin};
use lanegate_pipeline::Slots;

use self::connectors::Connectors;
pub use self::running::Running;

/// What a program adds to the gateway. All else comes from the config file.
#[derive(Clone, Default)]
pub struct Extensions {
    /// Plugins that are compiled into the program.
    pub plugins: Vec<Arc<dyn Plugin>>,
    /// Platforms whose accounts are built from the config.
    pub connectors: Connectors,
    /// Accounts that the program has built itself.
    pub adapters: Vec<Arc<dyn Adapter>>,
    /// An agent that replaces the configured one in every profile.
    pub agent: Option<Arc<dyn Agent>>,
    /// Layers to insert into the pipeline.
    pub slots: Slots,
}
