//! Empties the outbox. Each chat that has something due gets a worker, which keeps the chat's
//! order. The workers of one account take turns in its [`SendQueue`].

mod attempt;
mod backlog;
mod held;
mod queue;
mod reach;
mod reports;
mod retry;
mod send;
mod worker;

use std::collections::HashMap;
use std::convert::Infallible;
use std::panic::resume_unwind;
use std::sync::Arc;

use lanegate_store::{Chat, DueChat, Priority};
use lanegate_util::Millis;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

pub(crate) use self::held::release_held;
pub(crate) use self::queue::SendQueue;
pub(crate) use self::reach::Reach;
pub(crate) use self::reports::report_delivery;
use crate::runtime::POLL;
use crate::shared::Shared;
use crate::work::Term;

const MAX_WORKERS: usize = 10_000;
/// How many chats one poll looks at. If more have pending sends, the next poll goes on from there.
const CHATS_PER_POLL: u32 = 1000;

pub(crate) async fn run(shared: Arc<Shared>, term: Term) {
    let workers = Workers {
        shared: shared.clone(),
        term,
        tasks: JoinSet::new(),
        active: HashMap::new(),
        sweep_after: None,
    };
    tokio::select! {
        never = workers.run() => match never {},
        never = backlog::keep_bounded(&shared) => match never {},
    }
}

struct Workers {
    shared: Arc<Shared>,
    term: Term,
    tasks: JoinSet<Chat>,
    active: HashMap<Chat, Active>,
    sweep_after: Option<Chat>,
}

/// A chat that has a worker.
struct Active {
    /// If so, another worker follows, because this one may have missed the new row.
    is_woken_again: bool,
    /// Tells a worker that waits in the queue that its chat's priority may have risen.
    new_rows: Arc<Notify>,
}

impl Workers {
    async fn run(mut self) -> Infallible {
        let shared = self.shared.clone();
        let mut wakes = shared.accounts.woken.lock().await;
        let mut poll = interval(POLL);
        poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(chat) = wakes.recv() => {
                    if let Some(entry) = shared.accounts.get(&chat.account) {
                        entry.state.reach.lock().note_new_row(&chat.id);
                    }
                    self.announce_new_rows(&chat);
                    self.wake(chat);
                }
                Some(ended) = self.tasks.join_next() => match ended {
                    Ok(chat) => self.follow_up(chat),
                    Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
                    Err(_) => {}
                },
                _ = poll.tick() => {
                    self.sweep().await;
                    self.end_cooldowns();
                }
            }
        }
    }

    /// Finds the due sends that brought no wake-up, or found no room when they did.
    async fn sweep(&mut self) {
        let shared = &self.shared;
        let sweep = shared.patient_store.sweep_chats(
            shared.scope.clone(),
            self.sweep_after.take(),
            Millis::now() + POLL,
            CHATS_PER_POLL,
        );
        let mut sweep = match sweep.await {
            Ok(sweep) => sweep,
            Err(error) => {
                tracing::error!("cannot read the outbox: {error}");
                return;
            }
        };
        self.sweep_after = sweep.resume_after;
        // An outage's next probe should be the send that has risked the fewest copies.
        sweep.due.sort_by_key(|due| due.unconfirmed);
        for due in sweep.due {
            if due.priority == Priority::Answer {
                self.announce_new_rows(&due.chat);
            }
            if self.could_send(&due) {
                self.wake(due.chat);
            }
        }
    }

    /// Saves starting a worker that would end at once.
    fn could_send(&self, due: &DueChat) -> bool {
        let Some(entry) = self.shared.accounts.get(&due.chat.account) else {
            return true;
        };
        entry.state.sends.has_room(due.priority)
            && (due.unconfirmed == 0 || entry.state.reach.lock().may_repeat())
    }

    /// Wakes the chats whose cooldown is over, which a long sweep would reach too late.
    fn end_cooldowns(&mut self) {
        let now = Millis::now();
        let mut ended = Vec::new();
        self.shared.accounts.cooldowns.retain(|chat, until| {
            if *until <= now {
                ended.push(chat.clone());
            }
            *until > now
        });
        for chat in ended {
            self.wake(chat);
        }
    }

    fn announce_new_rows(&self, chat: &Chat) {
        if let Some(active) = self.active.get(chat) {
            active.new_rows.notify_one();
        }
    }

    fn follow_up(&mut self, chat: Chat) {
        let ended = self.active.remove(&chat);
        if ended.is_some_and(|ended| ended.is_woken_again) {
            self.wake(chat);
        }
    }

    fn wake(&mut self, chat: Chat) {
        if let Some(active) = self.active.get_mut(&chat) {
            active.is_woken_again = true;
            return;
        }
        let may_start = self.tasks.len() < MAX_WORKERS
            && chat.scope() == self.shared.scope
            && self.shared.accounts.holds(&chat.account);
        if !may_start {
            return;
        }
        let new_rows = Arc::new(Notify::new());
        let active = Active {
            is_woken_again: false,
            new_rows: new_rows.clone(),
        };
        self.active.insert(chat.clone(), active);
        let shared = self.shared.clone();
        let worker = self.shared.deliveries.track_future(async move {
            if let Err(error) = worker::deliver(&shared, &chat, &new_rows).await {
                tracing::error!("cannot use the outbox: {error}");
            }
            chat
        });
        self.tasks.spawn(self.term.tasks.track_future(worker));
    }
}
