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
/// Extra room for commands, used when the rest is full. It is above the limit on strangers'
/// messages, so strangers cannot fill it.
const COMMANDS_IN_FLIGHT: usize = 2_000;
const BATCH: usize = 256;

/// One permit for each message that may be in memory.
struct Capacity {
    general: Arc<Semaphore>,
    commands: Arc<Semaphore>,
}

pub(crate) async fn run(shared: Arc<Shared>, term: Term, mut stack: Stack) {
    let mut feed = shared.patient_store.feed(shared.scope.clone());
    let capacity = Capacity {
        general: Arc::new(Semaphore::new(IN_FLIGHT)),
        commands: Arc::new(Semaphore::new(COMMANDS_IN_FLIGHT)),
    };
    loop {
        match start_batch(&shared, &term, &mut feed, &mut stack, &capacity).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::error!("cannot read the inbox: {error}"),
        }
        let _ = timeout(POLL, shared.schedule.notified()).await;
    }
}

/// Starts the next messages. Returns whether more may be ready to start.
async fn start_batch(
    shared: &Arc<Shared>,
    term: &Term,
    feed: &mut Feed,
    stack: &mut Stack,
    capacity: &Capacity,
) -> Result<bool, StoreError> {
    let Capacity { general, commands } = capacity;
    let is_full = general.available_permits() == 0;
    let permits = if is_full { commands } else { general };
    let limit = permits.available_permits().min(BATCH);
    let batch = if is_full {
        feed.next_commands(limit).await?
    } else {
        feed.next(limit).await?
    };
    let more = limit > 0 && batch.len() == limit;
    // This comes after reading the batch, so that an answer in it finds its prompt marked as sent.
    let services = shared.services();
    if let Err(error) = services.prompts.learn_deliveries(&services.store).await {
        tracing::error!("cannot read whether prompts were delivered: {error}");
    }

    for pending in batch {
        // Only this task takes permits, and it has counted them.
        let permit = permits.clone().try_acquire_owned();
        let is_awaited = pending.message.source().platform().as_str() == HTTP_PLATFORM;
        let id = pending.message.inbox_id();
        let answer = stack.call(Entering {
            services: shared.services(),
            pending,
        });
        let turns = &shared.turns;
        let shared = shared.clone();
        let general = general.clone();
        turns.spawn(term.until_cancelled(async move {
            if let Err(error) = answer.await {
                tracing::error!(
                    inbox_id = id.get(),
                    "the message is left unfinished: {error}"
                );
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
