//! Empties the outbox: one worker for each chat that has something due, so that no chat waits for
//! another.

mod attempt;
mod held;
mod retry;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use lanegate_store::Chat;
use lanegate_util::Millis;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

pub(crate) use self::held::release_held;
use crate::runtime::POLL;
use crate::shared::Shared;
use crate::work::Term;

const MAX_WORKERS: usize = 10_000;

pub(crate) async fn run(shared: Arc<Shared>, term: Term) {
    let mut wakes = shared.accounts.woken.lock().await;
    let mut workers = Workers {
        shared: shared.clone(),
        term,
        tasks: JoinSet::new(),
        active: HashMap::new(),
    };
    let mut poll = interval(POLL);
    poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(chat) = wakes.recv() => workers.wake(chat),
            Some(Ok(chat)) = workers.tasks.join_next() => {
                if workers.active.remove(&chat) == Some(true) {
                    workers.wake(chat);
                }
            }
            _ = poll.tick() => workers.wake_due().await,
        }
    }
}

struct Workers {
    shared: Arc<Shared>,
    term: Term,
    tasks: JoinSet<Chat>,
    /// The chats that have a worker, and whether each was woken again meanwhile. If so, another
    /// worker follows, because the first may have missed the new row.
    active: HashMap<Chat, bool>,
}

impl Workers {
    /// Wakes each chat that has a send due before the next poll.
    async fn wake_due(&mut self) {
        let shared = &self.shared;
        let now = Millis::now();
        shared.accounts.cooldowns.retain(|_, until| *until > now);
        let due = shared
            .patient_store
            .due_chats(shared.scope.clone(), now + POLL)
            .await;
        match due {
            Ok(chats) => {
                for chat in chats {
                    self.wake(chat);
                }
            }
            Err(error) => tracing::error!("cannot read the outbox: {error}"),
        }
    }

    fn wake(&mut self, chat: Chat) {
        if let Some(is_woken_again) = self.active.get_mut(&chat) {
            *is_woken_again = true;
            return;
        }
        let may_start = self.tasks.len() < MAX_WORKERS
            && chat.scope() == self.shared.scope
            && self.shared.accounts.holds(&chat.account);
        if !may_start {
            return;
        }
        self.active.insert(chat.clone(), false);
        let shared = self.shared.clone();
        let worker = self.shared.deliveries.track_future(async move {
            if let Err(error) = worker::deliver(&shared, &chat).await {
                tracing::error!("cannot use the outbox: {error}");
            }
            chat
        });
        self.tasks.spawn(self.term.tasks.track_future(worker));
    }
}
