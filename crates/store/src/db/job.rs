//! A transaction on its way to the thread that runs it.

use tokio::sync::{mpsc, oneshot};

use super::Connection;
use crate::{Result, StoreError};

const MAX_GROUP: usize = 512;

/// It is `Clone` so that it can run again after a lost connection, a deadlock, or a neighbour's fault.
pub(crate) trait Transaction<T>:
    FnOnce(&Connection) -> Result<T> + Clone + Send + 'static
{
}

impl<T, F: FnOnce(&Connection) -> Result<T> + Clone + Send + 'static> Transaction<T> for F {}

#[cfg_attr(
    not(feature = "postgres"),
    expect(dead_code, reason = "one writer needs no locks and no fence")
)]
pub(crate) struct Job {
    pub(crate) is_synced: bool,
    /// Transactions with a name in common run one after the other, on whichever nodes.
    pub(crate) locks: Vec<String>,
    /// The node that must still be alive for it to commit.
    pub(crate) node: Option<i64>,
    pub(crate) work: Box<dyn Work>,
}

pub(crate) trait Work: Send {
    fn apply(&mut self, db: &Connection) -> Result<()>;
    /// Tells the caller, who must not hear of success before the group has committed.
    fn settle(self: Box<Self>, commit: Result<()>);
}

struct Queued<F, T> {
    transaction: F,
    result: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

impl Job {
    pub(super) fn new<T: Send + 'static>(
        transaction: impl Transaction<T>,
    ) -> (Self, oneshot::Receiver<Result<T>>) {
        let (reply, result) = oneshot::channel();
        let work = Box::new(Queued {
            transaction,
            result: None,
            reply,
        });
        (
            Self {
                is_synced: false,
                locks: Vec::new(),
                node: None,
                work,
            },
            result,
        )
    }
}

impl<T: Send, F: Transaction<T>> Work for Queued<F, T> {
    fn apply(&mut self, db: &Connection) -> Result<()> {
        self.result
            .insert(self.transaction.clone()(db))
            .as_ref()
            .map(drop)
            .map_err(Clone::clone)
    }

    fn settle(self: Box<Self>, commit: Result<()>) {
        let Some(result) = commit.err().map(Err).or(self.result) else {
            return;
        };
        // Nobody waits to hear of it, and `Outage` tells only of faults that all changes share.
        if let Err(Err(error @ StoreError::Failed(_))) = self.reply.send(result) {
            tracing::error!("{error}");
        }
    }
}

/// Everything that is waiting shares one transaction, and a writer's one disk sync.
pub(crate) struct Groups {
    pub(crate) queue: mpsc::Receiver<Job>,
    /// These wait for another write, instead of costing a commit of their own.
    pub(crate) riders: Option<mpsc::Receiver<Job>>,
}

impl Iterator for Groups {
    type Item = Vec<Job>;

    fn next(&mut self) -> Option<Vec<Job>> {
        let mut group = Vec::new();
        self.queue.blocking_recv_many(&mut group, MAX_GROUP);
        let riders = std::iter::from_fn(|| self.riders.as_mut()?.try_recv().ok());
        (!group.is_empty()).then(|| riders.take(MAX_GROUP).chain(group).collect())
    }
}

/// Logs a failure when it begins and when it ends, and not each time.
#[derive(Default)]
pub(crate) struct Outage(bool);

impl Outage {
    pub(crate) fn note(&mut self, commit: &Result<()>) {
        match (std::mem::replace(&mut self.0, commit.is_err()), commit) {
            (false, Err(error)) => tracing::error!("{error}"),
            (true, Ok(())) => tracing::info!("the store writes again"),
            _ => {}
        }
    }
}
