//! How many calls of one plugin run at once.
//!
//! A call waits here, before its deadline begins, and not in the plugin's own queue. Otherwise a crowd could make a
//! guard time out. Each kind of call has a share of its own, so that none can starve another.

use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) struct Slots {
    guards: Semaphore,
    /// A stop, an answer to a prompt, and the hooks of a shutdown.
    urgent: Semaphore,
    /// Other hooks send, and wait for these while they hold a slot.
    sends: Semaphore,
    others: Semaphore,
    strangers: Semaphore,
}

#[derive(Clone, Copy)]
pub(crate) enum Share {
    Guards,
    Urgent,
    Sends,
    Others,
    Strangers,
}

impl Slots {
    /// The Python host has a thread for each of these: see `MAX_THREADS` in `runner.py`.
    pub(crate) fn of_threads() -> Self {
        Self::new(256, 64)
    }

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

    pub(crate) async fn take(&self, share: Share) -> Option<SemaphorePermit<'_>> {
        let slots = match share {
            Share::Guards => &self.guards,
            Share::Urgent => &self.urgent,
            Share::Sends => &self.sends,
            Share::Others => &self.others,
            Share::Strangers => &self.strangers,
        };
        slots.acquire().await.ok()
    }
}
