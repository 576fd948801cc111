//! Threads own the connections, so that no query blocks the runtime and no read waits for a disk sync.

mod dialect;
mod job;
mod sql;
mod value;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{SetOnce, broadcast, mpsc};

pub(crate) use self::dialect::Dialect;
use self::job::Transaction;
pub(crate) use self::job::{Groups, Job, Outage};
pub(crate) use self::sql::{Cells, Connection, Row, Session, account_at, route_at};
pub(crate) use self::value::{Json, Params, Value, Word};
use crate::{Hint, Result, StoreError};

pub(crate) const QUEUE: usize = 4096;
/// It is held by whatever numbers messages or places chats, so that numbers become visible in order.
const INTAKE_LOCK: &str = "intake";
const RETRY_GAP: Duration = Duration::from_millis(250);

/// The queues to a back end's threads.
pub(crate) struct Backend {
    pub(crate) reads: mpsc::Sender<Job>,
    pub(crate) writes: mpsc::Sender<Job>,
    pub(crate) riders: mpsc::Sender<Job>,
    pub(crate) sharing: Option<Sharing>,
    pub(crate) damage: Arc<SetOnce<StoreError>>,
    // Last, so that the queues have closed by the time that it is dropped.
    pub(crate) _closing: Closing,
}

/// What a back end has only if nodes can share it.
pub(crate) struct Sharing {
    /// A writer of its own, so that the intake lock is never held through other work.
    pub(crate) intake: mpsc::Sender<Job>,
    /// A connection of its own, so that no load can make a node miss its lease.
    pub(crate) beats: mpsc::Sender<Job>,
    pub(crate) hints_out: mpsc::Sender<Hint>,
    pub(crate) hints_in: broadcast::Sender<Hint>,
    pub(crate) lease: Duration,
    /// This process's id, once it has joined.
    pub(crate) node: Mutex<Option<i64>>,
}

#[derive(Clone)]
pub(crate) struct Database {
    backend: Arc<Backend>,
    dropped: Arc<AtomicU64>,
    /// Whether it waits out an outage, instead of failing.
    pub(crate) is_patient: bool,
}

impl Database {
    pub(crate) fn new(backend: Backend) -> Self {
        Self {
            backend: Arc::new(backend),
            dropped: Arc::default(),
            is_patient: false,
        }
    }

    pub(crate) fn sharing(&self) -> Option<&Sharing> {
        self.backend.sharing.as_ref()
    }

    pub(crate) fn node(&self) -> Option<i64> {
        *self.sharing()?.node.lock()
    }

    /// SQLite's one writer needs none, and is spared making their names.
    pub(crate) fn locks<I: IntoIterator<Item = String>>(
        &self,
        names: impl FnOnce() -> I,
    ) -> Vec<String> {
        self.sharing()
            .map(|_| Vec::from_iter(names()))
            .unwrap_or_default()
    }

    pub(crate) async fn read<T: Send + 'static>(&self, query: impl Transaction<T>) -> Result<T> {
        self.submit(&self.backend.reads, false, Vec::new(), query)
            .await
    }

    /// Returns once the change would survive a power cut.
    pub(crate) async fn write<T: Send + 'static>(&self, change: impl Transaction<T>) -> Result<T> {
        self.submit(&self.backend.writes, true, Vec::new(), change)
            .await
    }

    /// Returns once the change would survive the death of the process. The next synced write hardens it.
    pub(crate) async fn write_unsynced<T: Send + 'static>(
        &self,
        change: impl Transaction<T>,
    ) -> Result<T> {
        self.submit(&self.backend.writes, false, Vec::new(), change)
            .await
    }

    /// For a change that rests on what it has read. No other with one of these `locks` runs meanwhile.
    pub(crate) async fn write_locked<T: Send + 'static>(
        &self,
        locks: Vec<String>,
        is_synced: bool,
        change: impl Transaction<T>,
    ) -> Result<T> {
        self.submit(&self.backend.writes, is_synced, locks, change)
            .await
    }

    pub(crate) async fn take_in<T: Send + 'static>(
        &self,
        change: impl Transaction<T>,
    ) -> Result<T> {
        let queue = self
            .sharing()
            .map_or(&self.backend.writes, |sharing| &sharing.intake);
        self.submit(queue, true, self.locks(|| [INTAKE_LOCK.to_owned()]), change)
            .await
    }

    /// For joining, which a node that has lost its lease must still be able to do.
    pub(crate) async fn take_in_unfenced<T: Send + 'static>(
        &self,
        change: impl Transaction<T>,
    ) -> Result<T> {
        let ((job, result), sharing) = (
            Job::new(change),
            self.sharing().ok_or(StoreError::NotShared)?,
        );
        sharing
            .intake
            .send(Job {
                locks: vec![INTAKE_LOCK.to_owned()],
                ..job
            })
            .await
            .map_err(closed)?;
        result.await.map_err(closed)?
    }

    /// Each of its statements commits by itself.
    pub(crate) async fn beat<T: Send + 'static>(
        &self,
        statements: impl Transaction<T>,
    ) -> Result<T> {
        self.submit(
            &self.sharing().ok_or(StoreError::NotShared)?.beats,
            true,
            Vec::new(),
            statements,
        )
        .await
    }

    /// Queues a change that nobody waits for, and that may be lost when the queue is full.
    pub(crate) fn write_later(&self, change: impl Transaction<()>) {
        self.offer(&self.backend.writes, change);
    }

    /// The same, but it waits for the next write instead of costing a commit of its own.
    pub(crate) fn write_with_next(&self, change: impl Transaction<()>) {
        self.offer(&self.backend.riders, change);
    }

    fn offer(&self, queue: &mpsc::Sender<Job>, change: impl Transaction<()>) {
        if queue
            .try_send(Job {
                node: self.node(),
                ..Job::new(change).0
            })
            .is_ok()
        {
            return;
        }
        let dropped = self.dropped.fetch_add(1, Ordering::Relaxed) + 1;
        // Ever more rarely, because the cause is overload.
        if dropped.is_power_of_two() {
            tracing::warn!(
                dropped,
                "the store is behind, and drops traces, token counts and events inside turns"
            );
        }
    }

    async fn submit<T: Send + 'static>(
        &self,
        queue: &mpsc::Sender<Job>,
        is_synced: bool,
        locks: Vec<String>,
        mut transaction: impl Transaction<T>,
    ) -> Result<T> {
        // Taken once, so that what began under a lease that is lost cannot commit under the next.
        let node = self.node();
        loop {
            let again = self.is_patient.then(|| transaction.clone());
            let (job, result) = Job::new(transaction);
            queue
                .send(Job {
                    is_synced,
                    locks: locks.clone(),
                    node,
                    ..job
                })
                .await
                .map_err(closed)?;
            match (result.await.map_err(closed)?, again) {
                (Err(StoreError::Unavailable(_)), Some(again)) => transaction = again,
                (result, _) => return result,
            }
            tokio::time::sleep(RETRY_GAP).await;
        }
    }

    pub(crate) async fn damaged(&self) -> StoreError {
        self.backend.damage.wait().await.clone()
    }
}

fn closed<E>(_: E) -> StoreError {
    StoreError::Failed("it is closed".to_owned())
}

pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> Result<thread::JoinHandle<()>> {
    thread::Builder::new()
        .name(name.to_owned())
        .spawn(work)
        .map_err(|error| StoreError::Failed(error.to_string()))
}

/// Outside the runtime, the last handle waits for the writer to end, and SQLite then folds its log into the main file.
pub(crate) struct Closing(pub(crate) Option<thread::JoinHandle<()>>);

impl Drop for Closing {
    fn drop(&mut self) {
        if tokio::runtime::Handle::try_current().is_err() {
            self.0.take().map(thread::JoinHandle::join);
        }
    }
}
