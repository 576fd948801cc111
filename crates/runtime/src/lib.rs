//! Runs everything around the pipeline: receiving, scheduling, delivery, recovery and shutdown.
//!
//! [`Runtime`] starts and stops a gateway. The listener and the console use it through a
//! [`Handle`]. This crate is not stable API.

mod accounts;
mod backoff;
mod cluster;
mod connection;
mod data;
mod delivery;
mod figures;
mod follow_ups;
mod handle;
mod host;
mod housekeeping;
mod ingest;
mod pacer;
mod problems;
mod receivers;
mod room;
mod runtime;
mod scheduler;
mod shared;
mod shutdown;
mod timers;
mod vital;
mod webhook;
mod work;

pub use data::DataStore;
pub use handle::{Handle, Watch};
pub use runtime::{Parts, Runtime, RuntimeError};
