//! Everything around the pipeline: ingest, scheduling, delivery, recovery and shutdown. Not stable API.

mod backoff;
mod connection;
mod delivery;
mod handle;
mod host;
mod housekeeping;
mod ingest;
mod outlets;
mod runtime;
mod scheduler;
mod shared;

pub use handle::{Handle, Watch};
pub use runtime::{Parts, Runtime, RuntimeError};
