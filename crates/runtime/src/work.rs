//! The tasks that receive, run and deliver.

use std::sync::Arc;

use lanegate_pipeline::Stack;
use tokio::sync::SetOnce;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::runtime::until;
use crate::shared::Shared;
use crate::vital::Workers;
use crate::{delivery, follow_ups, housekeeping, problems, receivers, scheduler, timers};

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
    tracker: TaskTracker,
    /// For the tasks that the term waits for, but does not cancel.
    pub(crate) tasks: Workers,
}

impl Work {
    /// Starts a new term, and spawns its tasks into `tasks`.
    pub(crate) fn begin(&self, tasks: &mut JoinSet<()>) -> Term {
        let shared = &self.shared;
        let panics = &shared.panics;
        let tracker = TaskTracker::new();
        let term = Term {
            cancel: shared.cancel_turns.child_token(),
            tracker: tracker.clone(),
            tasks: Workers {
                tracker: tracker.clone(),
                panics: panics.clone(),
            },
        };

        let schedule = scheduler::run(shared.clone(), term.clone(), self.stack.clone());
        tasks.spawn(term.until_cancelled(panics.watch("the scheduler", schedule)));
        let expire = housekeeping::expire_sessions(shared.clone(), term.clone());
        tasks.spawn(term.until_cancelled(panics.watch("the expiry of sessions", expire)));
        let fire = timers::run(shared.clone(), term.clone());
        tasks.spawn(term.until_cancelled(panics.watch("the timers", fire)));
        let release = delivery::release_held(shared.clone());
        tasks.spawn(term.until_cancelled(panics.watch("delivery", release)));
        let watch = problems::watch(shared.clone());
        tasks.spawn(term.until_cancelled(panics.watch("the watch for problems", watch)));
        let follow_up = follow_ups::run(shared.clone());
        tasks.spawn(term.until_cancelled(panics.watch("the notices that are due", follow_up)));

        let deliver = delivery::run(shared.clone(), term.clone());
        tasks.spawn(panics.watch("delivery", deliver));
        let receive = receivers::supervise(shared.clone(), tracker, self.all_failed.clone());
        tasks.spawn(panics.watch("the supervisor of adapters", receive));
        term
    }
}

impl Term {
    /// Makes `work` part of this term: it is dropped when the term ends or turns are cancelled.
    pub(crate) fn until_cancelled<F: Future<Output = ()>>(
        &self,
        work: F,
    ) -> impl Future<Output = ()> + use<F> {
        self.tracker.track_future(until(self.cancel.clone(), work))
    }

    /// Cancels the term's work, and waits until all of it is gone.
    pub(crate) async fn end(self) {
        self.cancel.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}
