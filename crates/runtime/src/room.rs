//! Counts the places that messages take in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Unlike a semaphore, it lets more be taken than is free, because a message's size is known only
/// once it has been read.
#[derive(Clone)]
pub(crate) struct Room {
    size: usize,
    taken: Arc<AtomicUsize>,
}

/// Gives its places back when it is dropped.
pub(crate) struct Taken {
    room: Room,
    places: usize,
}

impl Room {
    pub(crate) fn new(size: usize) -> Self {
        Self {
            size,
            taken: Arc::default(),
        }
    }

    pub(crate) fn free(&self) -> usize {
        self.size.saturating_sub(self.taken.load(Ordering::SeqCst))
    }

    pub(crate) fn take(&self, places: usize) -> Taken {
        self.taken.fetch_add(places, Ordering::SeqCst);
        Taken {
            room: self.clone(),
            places,
        }
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.room.taken.fetch_sub(self.places, Ordering::SeqCst);
    }
}
