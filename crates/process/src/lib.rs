//! Child processes that cannot outlive their use, or fill the gateway with their output. Not stable
//! API.

mod capture;
mod group;
mod launch;
mod sandbox;

pub use capture::{Capture, Finished, finish, run};
pub use group::{Group, detach, mark_descendants};
pub use launch::{CRLF, Launch, NO_SHEBANG, Server, bash};
pub use sandbox::{Sandbox, SandboxError};
