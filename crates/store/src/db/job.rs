//! A transaction on its way to the thread that runs it.

use tokio::sync::oneshot;

use super::Connection;
use crate::{Result, StoreError};

/// The statements of one call to the store.
///
/// It is `Clone` so that it can run again after a lost connection, a deadlock, or the failure of
/// another transaction in its group.
pub(crate) trait Transaction<T>:
    FnOnce(&Connection) -> Result<T> + Clone + Send + 'static
{
}

impl<T, F: FnOnce(&Connection) -> Result<T> + Clone + Send + 'static> Transaction<T> for F {}

/// A queued transaction, with the conditions under which it commits.
pub(crate) struct Job {
    /// Whether its commit must be synced to disk.
    pub(crate) is_synced: bool,
    /// Transactions that have a lock name in common run one after the other, even on other nodes.
    pub(crate) locks: Vec<String>,
    /// The node that must still hold its lease for the transaction to commit.
    pub(crate) node: Option<i64>,
    pub(crate) retry: Retry,
    pub(crate) work: Box<dyn Work>,
}

/// When the writer itself runs a job again, because no caller waits who could.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retry {
    Never,
    AfterOutage,
    /// Also when its node has lost its lease. It then commits without one.
    AfterOutageOrFence,
}

/// A transaction and its caller, with the type of the result erased.
pub(crate) trait Work: Send {
    /// Runs the statements, and keeps their result for the caller.
    fn apply(&mut self, db: &Connection) -> Result<()>;
    /// Replies to the caller, who must not see a success before the whole group has committed.
    fn settle(self: Box<Self>, commit: Result<()>);
}

struct Queued<F, T> {
    transaction: F,
    result: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

impl Job {
    /// A job that is not synced, locked or fenced, and the channel on which its result arrives.
    pub(super) fn new<T: Send + 'static>(
        transaction: impl Transaction<T>,
    ) -> (Self, oneshot::Receiver<Result<T>>) {
        let (reply, result) = oneshot::channel();
        let work = Box::new(Queued {
            transaction,
            result: None,
            reply,
        });
        let job = Self {
            is_synced: false,
            locks: Vec::new(),
            node: None,
            retry: Retry::Never,
            work,
        };
        (job, result)
    }
}

impl<T: Send, F: Transaction<T>> Work for Queued<F, T> {
    fn apply(&mut self, db: &Connection) -> Result<()> {
        let transaction = self.transaction.clone();
        match self.result.insert(transaction(db)) {
            Ok(_) => Ok(()),
            Err(error) => Err(error.clone()),
        }
    }

    fn settle(self: Box<Self>, commit: Result<()>) {
        let result = match (commit, self.result) {
            (Err(error), _) => Err(error),
            (Ok(()), Some(result)) => result,
            (Ok(()), None) => return,
        };
        // If no caller is waiting, nothing else would report this error. `OutageLog` covers only
        // the errors that all changes share.
        if let Err(Err(error @ StoreError::Failed(_))) = self.reply.send(result) {
            tracing::error!("{error}");
        }
    }
}
