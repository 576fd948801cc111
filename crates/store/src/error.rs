//! The store's errors, and how to wait for the end of an outage.

use std::path::PathBuf;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use crate::Result;

/// Why a call to the store failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {cause}", path.display())]
    Home { path: PathBuf, cause: String },
    #[error(
        "{} has format {found}, and this release reads up to {}. It was left untouched; \
         upgrade lanegate",
        path.display(),
        crate::FORMAT_VERSION
    )]
    Newer { path: PathBuf, found: u32 },
    #[error(
        "{} is damaged or is not a Lanegate database ({cause}). It was left untouched; \
         restore it from a backup, or move it away to start with an empty one",
        path.display()
    )]
    Damaged { path: PathBuf, cause: String },
    /// A transient problem: a full disk, a lock, an I/O error or a lost connection.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// A problem that only the owner can fix, such as a wrong URL, password or format.
    #[error("{0}")]
    Refused(String),
    #[error("this node has lost its lease, and others have taken over its work")]
    Fenced,
    #[error("this needs PostgreSQL; set store.url")]
    NotShared,
    #[error("the store failed: {0}")]
    Failed(String),
}

/// Repeats a transaction for as long as the store is unavailable. There is no limit, because a
/// turn's result is worth waiting for and shutdown ends the wait.
pub async fn persistently<T, F>(transaction: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(3))
        .without_max_times();
    transaction
        .retry(backoff)
        .when(|error| matches!(error, StoreError::Unavailable(_)))
        .await
}
