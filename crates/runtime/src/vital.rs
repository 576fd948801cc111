//! Stops the gateway when a task panics that it cannot do without.
//!
//! Tokio would only end that task. The process would then go on accepting messages that nothing
//! runs or delivers, and look healthy.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use lanegate_util::panic_text;
use tokio::sync::SetOnce;
use tokio_util::task::TaskTracker;

use crate::RuntimeError;

/// The first panic of a vital task.
#[derive(Clone, Default)]
pub(crate) struct Panics(Arc<SetOnce<RuntimeError>>);

impl Panics {
    /// Runs `work`, and records its panic before passing that on.
    pub(crate) fn watch<F: Future>(
        &self,
        task: &'static str,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let first = self.0.clone();
        AssertUnwindSafe(work).catch_unwind().map(move |result| {
            result.unwrap_or_else(|panic| {
                let cause = panic_text(&*panic).to_owned();
                let _ = first.set(RuntimeError::Panicked { task, cause });
                resume_unwind(panic)
            })
        })
    }

    pub(crate) fn get(&self) -> Option<RuntimeError> {
        self.0.get().cloned()
    }

    pub(crate) async fn wait(&self) -> RuntimeError {
        self.0.wait().await.clone()
    }
}

/// Tracks delivery's workers, which are vital: the chat of one that has panicked would never get
/// another.
#[derive(Clone)]
pub(crate) struct Workers {
    pub(crate) tracker: TaskTracker,
    pub(crate) panics: Panics,
}

impl Workers {
    pub(crate) fn track_future<F: Future>(
        &self,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        self.tracker
            .track_future(self.panics.watch("delivery", work))
    }
}
