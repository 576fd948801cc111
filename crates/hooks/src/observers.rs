//! The tasks in which observers run, and the queue that keeps each session's events in order.

use std::sync::Arc;

use dashmap::DashMap;
use lanegate_core::SessionKey;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

/// Keeps one session with a stuck observer from using up its plugin's whole backlog.
const MAX_WAITING_PER_SESSION: usize = 1000;

/// A plugin's name and a session's key.
type QueueKey = (Arc<str>, SessionKey);

#[derive(Default)]
pub(crate) struct Observers {
    queues: DashMap<QueueKey, Queue>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

/// The events of one session that one plugin has not seen yet. Each waits for the one before it.
#[derive(Default)]
struct Queue {
    waiting: usize,
    last_done: Option<CancellationToken>,
}

/// One event's place in its queue.
pub(crate) struct Place {
    /// Cancelled when the event before this one has been handled.
    pub(crate) previous: Option<CancellationToken>,
    /// To be cancelled when this event has been handled.
    pub(crate) done: CancellationToken,
}

impl Observers {
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let until_stopped = self.stop.clone().run_until_cancelled_owned(work);
        self.tasks.spawn(until_stopped.in_current_span());
    }

    /// Waits until no observer is running.
    pub(crate) async fn idle(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Lets observers run until `deadline`, and then cancels the rest.
    pub(crate) async fn stop(&self, deadline: Instant) {
        let _ = timeout_at(deadline, self.idle()).await;
        self.stop.cancel();
        self.idle().await;
    }

    /// Resolves when the plugin has seen every event of the session so far.
    pub(crate) async fn caught_up(&self, plugin: &Arc<str>, key: &SessionKey) {
        let last = self
            .queues
            .get(&(plugin.clone(), key.clone()))
            .and_then(|queue| queue.last_done.clone());
        if let Some(done) = last {
            done.cancelled().await;
        }
    }

    /// Adds an event to the end of a queue. Returns `None` if the queue is full.
    pub(crate) fn join(&self, key: QueueKey) -> Option<Place> {
        let mut queue = self.queues.entry(key).or_default();
        if queue.waiting >= MAX_WAITING_PER_SESSION {
            return None;
        }
        queue.waiting += 1;
        let done = CancellationToken::new();
        let previous = queue.last_done.replace(done.clone());
        Some(Place { previous, done })
    }

    /// Takes a finished event out of its queue, and removes the queue if that was the last one.
    pub(crate) fn leave(&self, key: &QueueKey) {
        self.queues.remove_if_mut(key, |_, queue| {
            queue.waiting -= 1;
            queue.waiting == 0
        });
    }

    #[cfg(test)]
    pub(crate) fn sessions(&self) -> usize {
        self.queues.len()
    }
}
