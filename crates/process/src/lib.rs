//! Child processes that cannot outlive their use, or fill the gateway with their output. Not stable
//! API.

mod capture;
mod group;
mod launch;
mod sandbox;
mod server;

pub use capture::{Capture, Finished, finish, run};
pub use group::{Group, detach, mark_descendants};
pub use launch::{CRLF, Launch, NO_SHEBANG, bash};
pub use sandbox::{Sandbox, SandboxError};
pub use server::{Output, Server};
