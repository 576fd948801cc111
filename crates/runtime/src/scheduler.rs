//! Feeds the stack from the inbox, in order, with a bound on what is in memory.

use std::sync::Arc;

use lanegate_pipeline::{Entering, Stack};
use lanegate_store::{Feed, StoreError};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tower::Service;

use crate::runtime::{POLL, until};
use crate::shared::Shared;

const IN_FLIGHT: usize = 10_000;
/// For commands once the rest is used up. It is above the bound on strangers, who therefore cannot fill it.
const COMMANDS_IN_FLIGHT: usize = 2_000;
const BATCH: usize = 256;

pub(crate) async fn run(shared: Arc<Shared>, mut stack: Stack) {
    let mut feed = shared.store.feed(shared.scope.clone());
    let rooms = [IN_FLIGHT, COMMANDS_IN_FLIGHT].map(|size| Arc::new(Semaphore::new(size)));
    loop {
        let more = start_batch(&shared, &mut feed, &mut stack, &rooms).await.unwrap_or_else(|error| {
            tracing::error!("cannot read the inbox: {error}");
            false
        });
        if !more {
            let _ = timeout(POLL, shared.schedule.notified()).await;
        }
    }
}

/// Says whether there may be more to start at once.
async fn start_batch(
    shared: &Arc<Shared>,
    feed: &mut Feed,
    stack: &mut Stack,
    [general, commands]: &[Arc<Semaphore>; 2],
) -> Result<bool, StoreError> {
    let is_full = general.available_permits() == 0;
    let room = if is_full { commands } else { general };
    let limit = room.available_permits().min(BATCH);
    let batch = if is_full { feed.next_commands(limit).await? } else { feed.next(limit).await? };
    let more = limit > 0 && batch.len() == limit;

    for pending in batch {
        // Only this task takes permits, and it has counted them.
        let permit = room.clone().try_acquire_owned();
        let (id, answer) =
            (pending.message.inbox_id(), stack.call(Entering { services: shared.services(), pending }));
        let (turns, cut, shared) = (&shared.turns, shared.cut_turns.clone(), shared.clone());
        let general = general.clone();
        turns.spawn(until(cut, async move {
            if let Err(fault) = answer.await {
                tracing::error!(inbox_id = id.get(), "left for the next start: {fault}");
            }
            drop(permit);
            if general.available_permits() <= BATCH {
                shared.schedule.notify_one();
            }
            shared.note_progress(Some(id));
        }));
    }
    Ok(more)
}
