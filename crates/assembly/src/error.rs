//! The error of starting a gateway, and of the commands that work with one.

use std::path::PathBuf;

use lanegate_config::ConfigError;
use lanegate_hooks::LoadError;
use lanegate_runtime::RuntimeError;
use lanegate_store::StoreError;

/// Why a gateway could not start or had to stop, or why a command failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Plugin(#[from] LoadError),
    #[error(transparent)]
    HookFile(#[from] lanegate_dialects::FileError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
    #[error(transparent)]
    Inbox(#[from] lanegate_core::InboxError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(
        "a gateway is already running on {}. Stop it first, or give this one another --home",
        .0.display()
    )]
    AlreadyRunning(PathBuf),
    /// The request cannot be carried out. The text tells the user why.
    #[error("{0}")]
    Refused(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns [`Error::Refused`] with this reason.
pub fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::Refused(why.into()))
}
