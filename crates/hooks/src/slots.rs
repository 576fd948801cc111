//! How many calls of one plugin run at once.
//!
//! A call waits here, before its deadline begins, and not in the plugin's own queue. Otherwise many
//! messages at once could make a guard time out. Each kind of call has its own pool of slots, so
//! that no kind can starve another.

use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) struct Slots {
    guards: Semaphore,
    /// For a stop, an answer to a prompt, and the hooks of a shutdown.
    urgent: Semaphore,
    /// Send hooks need their own pool, because other hooks hold a slot while they wait for a send.
    sends: Semaphore,
    others: Semaphore,
    strangers: Semaphore,
}

#[derive(Clone, Copy)]
pub(crate) enum Pool {
    Guards,
    Urgent,
    Sends,
    Others,
    Strangers,
}

impl Slots {
    /// For a plugin that runs each call on a thread. The Python host must have a thread for every
    /// slot: see `MAX_THREADS` in `runner.py`.
    pub(crate) fn of_threads() -> Self {
        Self::new(256, 64)
    }

    /// For a hook that starts a process for each call.
    pub(crate) fn of_processes() -> Self {
        Self::new(32, 8)
    }

    fn new(each: usize, for_strangers: usize) -> Self {
        Self {
            guards: Semaphore::new(each),
            urgent: Semaphore::new(each),
            sends: Semaphore::new(each),
            others: Semaphore::new(each),
            strangers: Semaphore::new(for_strangers),
        }
    }

    pub(crate) async fn take(&self, pool: Pool) -> Option<SemaphorePermit<'_>> {
        let slots = match pool {
            Pool::Guards => &self.guards,
            Pool::Urgent => &self.urgent,
            Pool::Sends => &self.sends,
            Pool::Others => &self.others,
            Pool::Strangers => &self.strangers,
        };
        slots.acquire().await.ok()
    }
}
