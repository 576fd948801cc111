//! The tasks that receive, run and deliver.

use std::sync::Arc;

use lanegate_pipeline::Stack;
use tokio::sync::SetOnce;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::runtime::until;
use crate::shared::Shared;
use crate::{delivery, housekeeping, receivers, scheduler};

/// What is needed to start those tasks, which a node does again for each new lease.
pub(crate) struct Work {
    pub(crate) shared: Arc<Shared>,
    pub(crate) stack: Stack,
    /// Set to the reasons when every adapter has failed.
    pub(crate) all_failed: Arc<SetOnce<String>>,
}

/// The tasks that were started under one lease. Outside a cluster, a process has a single term.
#[derive(Clone)]
pub(crate) struct Term {
    cancel: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

impl Work {
    /// Starts a new term, and spawns its tasks into `tasks`.
    pub(crate) fn begin(&self, tasks: &mut JoinSet<()>) -> Term {
        let shared = &self.shared;
        let term = Term {
            cancel: shared.cancel_turns.child_token(),
            tasks: TaskTracker::new(),
        };
        tasks.spawn(term.until_cancelled(scheduler::run(
            shared.clone(),
            term.clone(),
            self.stack.clone(),
        )));
        tasks.spawn(
            term.until_cancelled(housekeeping::expire_sessions(shared.clone(), term.clone())),
        );
        tasks.spawn(term.until_cancelled(delivery::release_held(shared.clone())));
        tasks.spawn(delivery::run(shared.clone(), term.clone()));
        tasks.spawn(receivers::supervise(
            shared.clone(),
            term.tasks.clone(),
            self.all_failed.clone(),
        ));
        term
    }
}

impl Term {
    /// Makes `work` part of this term: it is dropped when the term ends or turns are cancelled.
    pub(crate) fn until_cancelled<F: Future<Output = ()>>(
        &self,
        work: F,
    ) -> impl Future<Output = ()> + use<F> {
        self.tasks.track_future(until(self.cancel.clone(), work))
    }

    /// Cancels the term's work, and waits until all of it is gone.
    pub(crate) async fn end(self) {
        self.cancel.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
