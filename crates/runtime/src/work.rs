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

pub(crate) struct Work {
    pub(crate) shared: Arc<Shared>,
    pub(crate) stack: Stack,
    /// Set to the reasons when every adapter has failed.
    pub(crate) all_failed: Arc<SetOnce<String>>,
}

/// All that is begun under one lease. Without a cluster, a process has one.
#[derive(Clone)]
pub(crate) struct Term {
    cut: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

impl Work {
    pub(crate) fn begin(&self, tasks: &mut JoinSet<()>) -> Term {
        let shared = &self.shared;
        let term = Term {
            cut: shared.cancel_turns.child_token(),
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
    pub(crate) fn until_cancelled<F: Future<Output = ()>>(
        &self,
        work: F,
    ) -> impl Future<Output = ()> + use<F> {
        self.tasks.track_future(until(self.cut.clone(), work))
    }

    pub(crate) async fn end(self) {
        self.cut.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
