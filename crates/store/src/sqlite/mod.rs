//! Two threads own the connections, so that no query blocks the runtime and no read waits for a disk sync.

mod columns;
mod files;
mod open;
mod upkeep;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use rusqlite::{Connection, ErrorCode};
use tokio::sync::{SetOnce, mpsc, oneshot};

pub(crate) use self::columns::{Json, Sql, Word, account_at, route_at};
pub use self::files::ScopeLock;
pub use self::open::FORMAT_VERSION;
pub(crate) use self::open::verify;
use self::writer::Write;
use crate::{Result, StoreError};

const QUEUE: usize = 4096;

type Read = Box<dyn FnOnce(&Connection, &Faults) + Send>;

pub(crate) struct Database {
    reads: mpsc::Sender<Read>,
    writes: mpsc::Sender<Write>,
    riders: mpsc::Sender<Write>,
    faults: Arc<Faults>,
    // Last, so that the queues have closed by the time that it is dropped.
    _closing: Closing,
}

impl Database {
    pub(crate) fn open(home: &Path) -> Result<Self> {
        let faults = Arc::new(Faults::new(home));
        let (writer, reader) = open::connections(home, &faults)?;
        let (writes, write_queue) = mpsc::channel(QUEUE);
        let (riders, rider_queue) = mpsc::channel(QUEUE);
        let (reads, mut read_queue) = mpsc::channel::<Read>(QUEUE);
        let (for_writer, for_reader) = (faults.clone(), faults.clone());
        let reading = spawn("store-reader", move || {
            while let Some(read) = read_queue.blocking_recv() {
                read(&reader, &for_reader);
            }
        })?;
        let writing = spawn("store-writer", move || {
            writer::run(&writer, write_queue, rider_queue, &for_writer);
            // If both closed at once, each could leave the log for the other to fold in.
            let _ = reading.join();
        })?;
        Ok(Self { reads, writes, riders, faults, _closing: Closing(Some(writing)) })
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let read: Read = Box::new(move |db, faults| {
            let _ = reply.send(query(db).map_err(|error| faults.classify(&error)));
        });
        self.reads.send(read).await.map_err(closed)?;
        result.await.map_err(closed)?
    }

    /// Returns once the change would survive a power cut.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(Write::new(true, change)).await
    }

    /// Returns once the change would survive the death of the process. The next synced write hardens it.
    pub(crate) async fn write_unsynced<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(Write::new(false, change)).await
    }

    /// Queues a change that nobody waits for, and that may be lost when the queue is full.
    pub(crate) fn write_later(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<usize> + Send + 'static,
    ) {
        let _ = self.writes.try_send(Write::new(false, change).0);
    }

    /// The same, but it waits for the next write instead of costing a commit of its own.
    pub(crate) fn write_with_next(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<usize> + Send + 'static,
    ) {
        let _ = self.riders.try_send(Write::new(false, change).0);
    }

    async fn submit<T>(&self, (write, result): (Write, oneshot::Receiver<Result<T>>)) -> Result<T> {
        self.writes.send(write).await.map_err(closed)?;
        result.await.map_err(closed)?
    }

    pub(crate) async fn damaged(&self) -> StoreError {
        self.faults.damage.wait().await.clone()
    }
}

fn closed<E>(_: E) -> StoreError {
    StoreError::Failed("it is closed".to_owned())
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<thread::JoinHandle<()>> {
    thread::Builder::new()
        .name(name.to_owned())
        .spawn(work)
        .map_err(|error| StoreError::Failed(error.to_string()))
}

/// Outside the runtime, the last handle waits for the connections to close, which folds the log into the main file.
struct Closing(Option<thread::JoinHandle<()>>);

impl Drop for Closing {
    fn drop(&mut self) {
        if tokio::runtime::Handle::try_current().is_err() {
            self.0.take().map(thread::JoinHandle::join);
        }
    }
}

/// Turns SQLite's errors into ours, and remembers damage.
struct Faults {
    path: PathBuf,
    damage: SetOnce<StoreError>,
}

impl Faults {
    fn new(home: &Path) -> Self {
        Self { path: home.join(files::DATABASE), damage: SetOnce::new() }
    }

    fn damaged(&self, cause: impl ToString) -> StoreError {
        let error = StoreError::Damaged { path: self.path.clone(), cause: cause.to_string() };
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
            ) => StoreError::Unavailable(error.to_string()),
            _ => StoreError::Failed(error.to_string()),
        }
    }
}
