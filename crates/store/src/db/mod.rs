//! The queues between the store's methods and a back end, which is SQLite or PostgreSQL.
//!
//! Threads own the connections, so that no query blocks the runtime and no read waits for a disk
//! sync.

mod dialect;
mod groups;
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
pub(crate) use self::groups::{Groups, OutageLog};
use self::job::Retry;
pub(crate) use self::job::{Job, Transaction};
pub(crate) use self::sql::{Cells, Connection, Row, Session, account_at, chat_at, route_at};
pub(crate) use self::value::{Json, Params, Value, Word};
use crate::{Hint, Result, StoreError};

/// How many jobs each queue holds.
pub(crate) const QUEUE: usize = 4096;
/// Held by every transaction that numbers messages or places chats, so that numbers become visible
/// in order.
const INTAKE_LOCK: &str = "intake";
const RETRY_GAP: Duration = Duration::from_millis(250);

/// The queues to a back end's threads.
pub(crate) struct Backend {
    pub(crate) reads: mpsc::Sender<Job>,
    pub(crate) writes: mpsc::Sender<Job>,
    /// Writes that wait for another write, instead of costing a commit of their own.
    pub(crate) riders: mpsc::Sender<Job>,
    pub(crate) sharing: Option<Sharing>,
    /// Set when the database is found to be damaged.
    pub(crate) damage: Arc<SetOnce<StoreError>>,
    // This field is last, so that the queues have closed by the time that it is dropped.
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

/// A handle on a back end. Each method queues one transaction.
#[derive(Clone)]
pub(crate) struct Database {
    backend: Arc<Backend>,
    /// How many writes have been dropped because their queue was full.
    dropped: Arc<AtomicU64>,
    /// Whether a node's calls wait for the end of an outage, instead of failing.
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

    /// Collects lock names only if the back end needs them. SQLite has one writer, and needs none.
    pub(crate) fn locks<I: IntoIterator<Item = String>>(
        &self,
        names: impl FnOnce() -> I,
    ) -> Vec<String> {
        if self.sharing().is_some() {
            names().into_iter().collect()
        } else {
            Vec::new()
        }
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

    /// Returns once the change would survive a crash of the process. The next synced write makes it
    /// survive a power cut too.
    pub(crate) async fn write_unsynced<T: Send + 'static>(
        &self,
        change: impl Transaction<T>,
    ) -> Result<T> {
        self.submit(&self.backend.writes, false, Vec::new(), change)
            .await
    }

    /// For a change that depends on what it has read. No other change with one of these `locks`
    /// runs at the same time.
    pub(crate) async fn write_locked<T: Send + 'static>(
        &self,
        locks: Vec<String>,
        is_synced: bool,
        change: impl Transaction<T>,
    ) -> Result<T> {
        self.submit(&self.backend.writes, is_synced, locks, change)
            .await
    }

    /// A synced write under the intake lock.
    pub(crate) async fn take_in<T: Send + 'static>(
        &self,
        change: impl Transaction<T>,
    ) -> Result<T> {
        let queue = match self.sharing() {
            Some(sharing) => &sharing.intake,
            None => &self.backend.writes,
        };
        let locks = self.locks(|| [INTAKE_LOCK.to_owned()]);
        self.submit(queue, true, locks, change).await
    }

    /// Like [`take_in`](Self::take_in), but it needs no lease. A node that has lost its lease must
    /// still be able to join again.
    pub(crate) async fn take_in_unfenced<T: Send + 'static>(
        &self,
        change: impl Transaction<T>,
    ) -> Result<T> {
        let sharing = self.sharing().ok_or(StoreError::NotShared)?;
        let (mut job, result) = Job::new(change);
        job.locks = vec![INTAKE_LOCK.to_owned()];
        sharing.intake.send(job).await.map_err(closed)?;
        result.await.map_err(closed)?
    }

    /// Runs statements on the connection that renews the lease. Each of them commits by itself.
    pub(crate) async fn beat<T: Send + 'static>(
        &self,
        statements: impl Transaction<T>,
    ) -> Result<T> {
        let sharing = self.sharing().ok_or(StoreError::NotShared)?;
        self.submit(&sharing.beats, true, Vec::new(), statements)
            .await
    }

    /// Queues a change that nobody waits for. It is lost if the queue is full, or if the store is
    /// unavailable.
    pub(crate) fn write_later(&self, change: impl Transaction<()>) {
        self.offer(&[&self.backend.writes], Retry::Never, Vec::new(), change);
    }

    /// Like [`write_later`](Self::write_later), but the change waits for the end of an outage.
    pub(crate) fn write_eventually(&self, change: impl Transaction<()>) {
        let queues = [&self.backend.writes, &self.backend.riders];
        self.offer(&queues, Retry::AfterOutage, Vec::new(), change);
    }

    /// Like [`write_eventually`](Self::write_eventually), for a cost that stands even if this node
    /// has lost its lease. If the caller has a commit ahead, the change waits for that or an
    /// earlier one, instead of costing a commit of its own.
    pub(crate) fn write_cost(
        &self,
        has_commit_ahead: bool,
        locks: Vec<String>,
        change: impl Transaction<()>,
    ) {
        let mut queues = [&self.backend.writes, &self.backend.riders];
        if has_commit_ahead {
            queues.reverse();
        }
        self.offer(&queues, Retry::AfterOutageOrFence, locks, change);
    }

    /// Puts a change into the first of `queues` that has room.
    fn offer(
        &self,
        queues: &[&mpsc::Sender<Job>],
        retry: Retry,
        locks: Vec<String>,
        change: impl Transaction<()>,
    ) {
        let (mut job, _) = Job::new(change);
        job.node = self.node();
        job.retry = retry;
        job.locks = locks;
        for queue in queues {
            if let Ok(place) = queue.try_reserve() {
                place.send(job);
                return;
            }
        }
        let dropped = self.dropped.fetch_add(1, Ordering::Relaxed) + 1;
        // The cause is overload, so the warning must not add to it.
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
        // The id is read once, so that work begun under a lost lease cannot commit under the next.
        let node = self.node();
        let may_retry = self.is_patient && node.is_some();
        loop {
            let retry = may_retry.then(|| transaction.clone());
            let (mut job, result) = Job::new(transaction);
            job.is_synced = is_synced;
            job.locks = locks.clone();
            job.node = node;
            queue.send(job).await.map_err(closed)?;
            match (result.await.map_err(closed)?, retry) {
                (Err(StoreError::Unavailable(_)), Some(retry)) => transaction = retry,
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

/// Waits for the writer thread when the last handle is dropped, so that SQLite moves its log into
/// the main file. Inside the runtime, which must not block, it does not wait.
pub(crate) struct Closing(pub(crate) Option<thread::JoinHandle<()>>);

impl Drop for Closing {
    fn drop(&mut self) {
        if tokio::runtime::Handle::try_current().is_err()
            && let Some(writer) = self.0.take()
        {
            let _ = writer.join();
        }
    }
}
