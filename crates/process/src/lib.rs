//! Child processes that cannot outlive their use, or fill the gateway with their output. Not stable API.

mod capture;
mod group;
mod launch;

pub use capture::{Capture, Finished, run};
pub use group::{Group, mark_descendants};
pub use launch::{CRLF, Launch, NO_SHEBANG, Server, bash};
