use std::path::PathBuf;

use lanegate_hooks::LoadError;
use lanegate_runtime::RuntimeError;
use lanegate_store::StoreError;

use crate::config::ConfigError;

/// Why a gateway could not start, or had to stop. Its text names the cause and the mend.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(pub(crate) Cause);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Plugin(#[from] LoadError),
    #[error(transparent)]
    HookFile(#[from] lanegate_hooks::imported::FileError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
    #[error(transparent)]
    Inbox(#[from] lanegate_core::InboxError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("a gateway is already running on {}. Stop it first, or give this one another --home", .0.display())]
    AlreadyRunning(PathBuf),
    /// What was asked cannot be done as it stands.
    #[error("{0}")]
    Refused(String),
}

pub(crate) type Result<T, E = Cause> = std::result::Result<T, E>;

pub(crate) fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Cause::Refused(why.into()))
}
