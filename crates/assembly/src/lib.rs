//! Builds a gateway from its config and from what a program adds, starts it, and reloads it. Not stable API.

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
    pub plugins: Vec<Arc<dyn Plugin>>,
    pub connectors: Connectors,
    pub adapters: Vec<Arc<dyn Adapter>>,
    pub agent: Option<Arc<dyn Agent>>,
    pub slots: Slots,
}
