//! What the tests of several crates share. All of it blocks, and panics when something fails.

#![expect(clippy::unwrap_used, reason = "it runs only in tests")]

#[cfg(unix)]
mod cable;
mod fuzz;
#[cfg(unix)]
mod postgres;

#[cfg(unix)]
pub use cable::Cable;
pub use fuzz::{MARKDOWN, fuzz};
#[cfg(unix)]
pub use postgres::{PASSWORD, Postgres};

/// Reads a number from the environment, for a run that can be made longer or given another seed.
pub fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}
