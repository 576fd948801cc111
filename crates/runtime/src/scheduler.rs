//! Feeds the stack from the inbox, in order, with a bound on what is in memory.

use std::sync::Arc;

use lanegate_core::HTTP_PLATFORM;
use lanegate_pipeline::{Entering, Stack};
use lanegate_store::{Feed, Hint, StoreError};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tower::Service;

use crate::runtime::POLL;
use crate::shared::Shared;
use crate::work::Term;

const IN_FLIGHT: usize = 10_000;
/// For commands once the rest is used up. It is above the bound on strangers, who therefore cannot fill it.
const COMMANDS_IN_FLIGHT: usize = 2_000;
const BATCH: usize = 256;

pub(crate) async fn run(shared: Arc<Shared>, term: Term, mut stack: Stack) {
    let mut feed = shared.patient_store.feed(shared.scope.clone());
    let rooms = [IN_FLIGHT, COMMANDS_IN_FLIGHT].map(|size| Arc::new(Semaphore::new(size)));
    loop {
        let more = start_batch(&shared, &term, &mut feed, &mut stack, &rooms)
            .await
            .unwrap_or_else(|error| {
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
    term: &Term,
    feed: &mut Feed,
    stack: &mut Stack,
    [general, commands]: &[Arc<Semaphore>; 2],
) -> Result<bool, StoreError> {
    let is_full = general.available_permits() == 0;
    let room = if is_full { commands } else { general };
    let limit = room.available_permits().min(BATCH);
    let batch = if is_full {
        feed.next_commands(limit).await?
    } else {
        feed.next(limit).await?
    };
    let more = limit > 0 && batch.len() == limit;
    // After the batch was read, so that an answer in it finds its prompt sent.
    let services = shared.services();
    if let Err(error) = services.prompts.learn_deliveries(&services.store).await {
        tracing::error!("cannot read what became of prompts: {error}");
    }

    for pending in batch {
        // Only this task takes permits, and it has counted them.
        let permit = room.clone().try_acquire_owned();
        let is_awaited = pending.message.source().platform().as_str() == HTTP_PLATFORM;
        let (id, answer) = (
            pending.message.inbox_id(),
            stack.call(Entering {
                services: shared.services(),
                pending,
            }),
        );
        let (turns, shared, general) = (&shared.turns, shared.clone(), general.clone());
        turns.spawn(term.until_cancelled(async move {
            if let Err(fault) = answer.await {
                tracing::error!(inbox_id = id.get(), "left unfinished: {fault}");
            }
            drop(permit);
            if general.available_permits() <= BATCH {
                shared.schedule.notify_one();
            }
            shared.note_progress(Some(id));
            if is_awaited {
                shared.store.hint(Hint::Progress(id));
            }
        }));
    }
    Ok(more)
}
