//! The home folder's files and locks.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use crate::{Result, Scope, StoreError};

pub(super) const DATABASE: &str = "lanegate.db";
pub(super) const LOCKS: &str = "locks";

/// The right to serve a scope. The system takes it back when the process dies.
#[derive(Debug)]
pub struct ScopeLock {
    file: File,
}

impl ScopeLock {
    /// `None` if another process serves the scope.
    pub fn try_acquire(home: &Path, scope: &Scope) -> Result<Option<Self>> {
        Self::take(home, scope, File::try_lock)
    }

    /// Takes the lock for a node. Nodes share it, and keep out only a process that would serve the
    /// scope alone.
    pub fn try_share(home: &Path, scope: &Scope) -> Result<Option<Self>> {
        Self::take(home, scope, File::try_lock_shared)
    }

    fn take(
        home: &Path,
        scope: &Scope,
        lock: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Option<Self>> {
        let file = lock_file(home, scope.as_str())?;
        match lock(&file) {
            Ok(()) => Ok(Some(Self { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(unusable(home, &error)),
        }
    }
}

impl Drop for ScopeLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that is being started shares the file until it calls exec.
        let _ = self.file.unlock();
    }
}

pub(super) fn lock_file(home: &Path, name: &str) -> Result<File> {
    private_file(&home.join(LOCKS), name)
}

/// Opens a file. If it or its folders are missing, creates them for their owner only.
pub(super) fn private_file(folder: &Path, name: &str) -> Result<File> {
    let mut folders = DirBuilder::new();
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        folders.mode(0o700);
        options.mode(0o600);
    }
    folders
        .recursive(true)
        .create(folder)
        .map_err(|error| unusable(folder, &error))?;
    let path = folder.join(name);
    options
        .create(true)
        .read(true)
        .append(true)
        .open(&path)
        .map_err(|error| unusable(&path, &error))
}

pub(super) fn unusable(path: &Path, error: &io::Error) -> StoreError {
    StoreError::Home {
        path: path.to_owned(),
        cause: error.to_string(),
    }
}
