//! Everything around the pipeline: ingest, scheduling, delivery, recovery and shutdown. Not stable API.

mod backoff;
mod connection;
mod delivery;
mod host;
mod housekeeping;
mod ingest;
mod outlets;
mod runtime;
mod scheduler;

pub use runtime::{Parts, Runtime, RuntimeError};
