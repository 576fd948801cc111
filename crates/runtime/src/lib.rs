//! Everything around the pipeline: ingest, scheduling, delivery, recovery and shutdown. Not stable API.

mod backoff;
mod cluster;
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
mod shutdown;
mod work;

pub use handle::{Handle, Watch};
pub use runtime::{Parts, Runtime, RuntimeError};
