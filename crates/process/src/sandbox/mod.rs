//! Confines a program, and all that it starts, so that it cannot reach the gateway's secrets.

#[cfg(target_os = "linux")]
mod linux;

use std::io;
use std::path::PathBuf;

use tokio::process::Command;

use crate::Group;

/// What a program may touch. It can read every file that its user can, except the hidden ones.
#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    /// Files and folders that it cannot read. A writable folder inside one stays open.
    pub hidden: Vec<PathBuf>,
    /// The only folders that it can change.
    pub writable: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error(
        "this system has no sandbox, which needs Linux 6.12 or later with Landlock switched on"
    )]
    Unavailable,
    #[error("the sandbox cannot be set up: {0}")]
    Setup(String),
    #[error(transparent)]
    Spawn(#[from] io::Error),
}

impl Sandbox {
    /// Whether this system can keep every promise of a sandbox.
    pub fn is_available() -> bool {
        #[cfg(target_os = "linux")]
        return linux::is_available();
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// Starts the program inside the sandbox. This blocks, and must be called within a runtime.
    ///
    /// Until this returns, the program shares its sandbox with one thread of this process, and
    /// could read this process's memory through that thread. So it must wait for its input before
    /// it runs anything untrusted.
    pub fn spawn(&self, command: Command) -> Result<Group, SandboxError> {
        #[cfg(target_os = "linux")]
        return Group::spawn_with(command, |command| linux::spawn(self, command));
        #[cfg(not(target_os = "linux"))]
        {
            drop(command);
            Err(SandboxError::Unavailable)
        }
    }
}
