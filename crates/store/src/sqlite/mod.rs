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
    let faults = Faults::new(home);
    let (writer, reader) = open::connections(home, &faults)?;
    let [writer, reader] = [writer, reader].map(|connection| Sqlite {
        connection,
        faults: faults.clone(),
    });
    let [(writes, queue), (riders, rider_queue), (reads, read_queue)] =
        [(); 3].map(|()| mpsc::channel(QUEUE));
    let reading = spawn("store-reader", move || {
        reader::run(
            &reader,
            Groups {
                queue: read_queue,
                riders: None,
            },
        )
    })?;
    let writing = spawn("store-writer", move || {
        writer::run(
            &writer,
            Groups {
                queue,
                riders: Some(rider_queue),
            },
        );
        // If both closed at once, each could leave the log for the other to fold in.
        let _ = reading.join();
    })?;
    Ok(Backend {
        reads,
        writes,
        riders,
        sharing: None,
        damage: faults.damage,
        _closing: Closing(Some(writing)),
    })
}

/// Turns SQLite's errors into ours, and remembers damage.
#[derive(Clone)]
struct Faults {
    path: PathBuf,
    damage: Arc<SetOnce<StoreError>>,
}

impl Faults {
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
                "{error}; check the home folder for free space, permissions, and other programs that hold the database"
            )),
            _ => StoreError::Failed(error.to_string()),
        }
    }
}
