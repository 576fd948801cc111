//! Feeds the stack from the inbox, in order, with a bound on what is in memory.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{HTTP_PLATFORM, InboxId};
use lanegate_pipeline::{Entering, Services, Stack, parked};
use lanegate_store::{Feed, Hint, Page, Pending, StoreError};
use lanegate_util::Millis;
use tokio::time::{Instant, timeout};
use tower::Service;

use crate::room::Room;
use crate::runtime::POLL;
use crate::shared::Shared;
use crate::work::Term;

/// The room in memory, in [places](Pending::places).
const GENERAL_PLACES: usize = 10_000;
/// Extra room for commands, used when the rest is full. It is above the limit on strangers'
/// messages, so strangers cannot fill it.
const COMMAND_PLACES: usize = 2_000;
/// Extra room for parked turns that are due, and, when the rest is full, for the messages of chats
/// that have no queue.
const QUIET_PLACES: usize = 2_000;
const BATCH: usize = 256;
/// The least time between two looks for what may use the room for quiet chats.
const QUIET_INTERVAL: Duration = Duration::from_millis(500);

struct Scheduler {
    shared: Arc<Shared>,
    term: Term,
    stack: Stack,
    feed: Feed,
    general: Room,
    commands: Room,
    quiet: Room,
    next_quiet_look: Instant,
}

pub(crate) async fn run(shared: Arc<Shared>, term: Term, stack: Stack) {
    let mut scheduler = Scheduler {
        feed: shared.patient_store.feed(shared.scope.clone()),
        shared: shared.clone(),
        term,
        stack,
        general: Room::new(GENERAL_PLACES),
        commands: Room::new(COMMAND_PLACES),
        quiet: Room::new(QUIET_PLACES),
        next_quiet_look: Instant::now(),
    };
    loop {
        match scheduler.start_more().await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::error!("cannot read the inbox: {error}"),
        }
        let _ = timeout(POLL, shared.schedule.notified()).await;
    }
}

impl Scheduler {
    /// Returns whether more may be ready to start.
    async fn start_more(&mut self) -> Result<bool, StoreError> {
        let services = self.shared.services();
        let _loading = services.loading.lock().await;
        let mut has_more = self.start_next(&services).await?;
        if Instant::now() >= self.next_quiet_look {
            has_more |= self.start_quiet(&services).await?;
        }
        Ok(has_more)
    }

    /// Starts the next messages, after the parked turns that they concern.
    async fn start_next(&mut self, services: &Services) -> Result<bool, StoreError> {
        let is_full = self.general.free() == 0;
        let room = if is_full {
            self.commands.clone()
        } else {
            self.general.clone()
        };
        let limit = room.free().min(BATCH);
        let page = if is_full {
            self.feed.next_commands(limit).await?
        } else {
            self.feed.next(limit).await?
        };
        let has_more = page.is_full;
        // This comes after the read, so that an answer in it finds its prompt marked as sent.
        if let Err(error) = services.prompts.learn_deliveries(&services.store).await {
            tracing::error!("cannot read whether prompts were delivered: {error}");
        }
        if let Err(error) = services.prompts.learn_decisions(&services.store).await {
            tracing::error!("cannot read whether prompts were decided: {error}");
        }
        self.start_page(services, page, &room).await;
        Ok(has_more)
    }

    /// Starts a page's messages in `room`. What they bring back from disk counts as general, because
    /// one long queue would otherwise use up the room that every `/stop` needs.
    async fn start_page(&mut self, services: &Services, page: Page, room: &Room) {
        let own: BTreeSet<_> = page
            .messages
            .iter()
            .map(|pending| pending.message.inbox_id())
            .collect();
        let general = self.general.clone();
        let messages = parked::with_turns_of(services, &self.feed, page).await;
        self.start(
            messages,
            |id| if own.contains(&id) { room } else { &general },
        );
    }

    /// Starts the parked turns that are due, and the messages of quiet chats if those find no room.
    async fn start_quiet(&mut self, services: &Services) -> Result<bool, StoreError> {
        let room = self.quiet.clone();
        let limit = || room.free().min(BATCH);
        let due = self.feed.due_turns(Millis::now(), limit()).await?;
        let woken = parked::fire_timers(services, &self.feed, due).await?;
        let has_more = woken.iter().map(|pending| pending.places).sum::<usize>() >= BATCH;
        self.start(woken, |_| &room);

        // A full memory frees one place at a time, and those go to the oldest messages.
        if self.general.free() < BATCH && limit() > 0 {
            let page = self.feed.next_quiet(limit()).await?;
            self.start_page(services, page, &room).await;
        }
        if !has_more {
            self.next_quiet_look = Instant::now() + QUIET_INTERVAL;
        }
        Ok(has_more)
    }

    fn start<'a>(&mut self, messages: Vec<Pending>, room_of: impl Fn(InboxId) -> &'a Room) {
        // All take their places before any runs. Otherwise a turn could be gone again before the
        // answer for which it was loaded has found its prompt.
        let mut tasks = Vec::new();
        for pending in messages {
            let is_awaited = pending.message.source().platform().as_str() == HTTP_PLATFORM;
            let id = pending.message.inbox_id();
            let places = room_of(id).take(pending.places);
            let answer = self.stack.call(Entering {
                services: self.shared.services(),
                pending,
            });
            let shared = self.shared.clone();
            let general = self.general.clone();
            tasks.push(self.term.until_cancelled(async move {
                if let Err(error) = answer.await {
                    tracing::error!(
                        inbox_id = id.get(),
                        "the message is left unfinished: {error}"
                    );
                }
                let was_short = general.free() <= BATCH;
                drop(places);
                if was_short {
                    shared.schedule.notify_one();
                }
                shared.note_progress(Some(id));
                if is_awaited {
                    shared.store.hint(Hint::Progress(id));
                }
            }));
        }
        for task in tasks {
            self.shared.turns.spawn(task);
        }
    }
}
