//! The SQLite back end: one thread writes, and one reads.

mod files;
mod open;
mod reader;
mod session;
mod upkeep;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::ErrorCode;
use tokio::sync::{SetOnce, mpsc};

pub use self::files::ScopeLock;
pub use self::open::FORMAT_VERSION;
pub(crate) use self::open::{read_only, verify};
use self::session::Sqlite;
use crate::db::{Backend, Closing, Groups, QUEUE, spawn};
use crate::{Result, StoreError};

pub(crate) fn open(home: &Path) -> Result<Backend> {
    let errors = Errors::new(home);
    let (writer, reader) = open::connections(home, &errors)?;
    let writer = Sqlite {
        connection: writer,
        errors: errors.clone(),
    };
    let reader = Sqlite {
        connection: reader,
        errors: errors.clone(),
    };
    let (writes, write_queue) = mpsc::channel(QUEUE);
    let (riders, rider_queue) = mpsc::channel(QUEUE);
    let (reads, read_queue) = mpsc::channel(QUEUE);

    let reading = spawn("store-reader", move || {
        reader::run(&reader, Groups::new(read_queue))
    })?;
    let writing = spawn("store-writer", move || {
        writer::run(&writer, Groups::with_riders(write_queue, rider_queue));
        // The last connection to close moves the log into the main file. If both closed at once,
        // each could leave that to the other.
        let _ = reading.join();
    })?;
    Ok(Backend {
        reads,
        writes,
        riders,
        sharing: None,
        damage: errors.damage,
        _closing: Closing(Some(writing)),
    })
}

/// Turns SQLite's errors into ours, and remembers damage.
#[derive(Clone)]
struct Errors {
    path: PathBuf,
    damage: Arc<SetOnce<StoreError>>,
}

impl Errors {
    fn new(home: &Path) -> Self {
        Self {
            path: home.join(files::DATABASE),
            damage: Arc::default(),
        }
    }

    fn damaged(&self, cause: impl ToString) -> StoreError {
        let error = StoreError::Damaged {
            path: self.path.clone(),
            cause: cause.to_string(),
        };
        let _ = self.damage.set(error.clone());
        error
    }

    fn classify(&self, error: &rusqlite::Error) -> StoreError {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) => self.damaged(error),
            Some(
                DiskFull
                | SystemIoFailure
                | DatabaseBusy
                | DatabaseLocked
                | ReadOnly
                | CannotOpen
                | OutOfMemory
                | FileLockingProtocolFailed,
            ) => StoreError::Unavailable(format!(
                "{error}; check the home folder for free space, permissions, and other \
                 programs that hold the database"
            )),
            _ => StoreError::Failed(error.to_string()),
        }
    }
}
