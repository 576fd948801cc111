//! Keeps bots from answering each other without end.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use lanegate_store::Chat;
use parking_lot::Mutex;
use tokio::time::Instant;

const MAX_MESSAGES: usize = 20;
const WINDOW: Duration = Duration::from_secs(300);
const COOLDOWN: Duration = Duration::from_secs(600);
const MAX_CHATS: usize = 10_000;

#[derive(Default)]
pub(super) struct LoopGuard(Mutex<HashMap<Chat, Recent>>);

#[derive(Default)]
struct Recent {
    messages: VecDeque<Instant>,
    tripped_at: Option<Instant>,
}

impl Recent {
    fn forget_old(&mut self) {
        self.messages.retain(|at| at.elapsed() < WINDOW);
        self.tripped_at.take_if(|at| at.elapsed() >= COOLDOWN);
    }
}

impl LoopGuard {
    /// Counts a bot's message. After too many in a short time, the chat admits none until a
    /// cooldown has passed.
    pub(super) fn admits(&self, chat: Chat) -> bool {
        let mut chats = self.0.lock();
        if chats.len() >= MAX_CHATS && !chats.contains_key(&chat) {
            chats.retain(|_, recent| {
                recent.forget_old();
                !recent.messages.is_empty() || recent.tripped_at.is_some()
            });
            if chats.len() >= MAX_CHATS {
                return false;
            }
        }
        let recent = chats.entry(chat).or_default();
        recent.forget_old();
        if recent.tripped_at.is_some() || recent.messages.len() >= MAX_MESSAGES {
            recent.tripped_at.get_or_insert_with(Instant::now);
            return false;
        }
        recent.messages.push_back(Instant::now());
        true
    }
}

#[cfg(test)]
mod tests {
    use lanegate_core::Platform;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn twenty_messages_trip_one_chat_for_ten_minutes() {
        let guard = LoopGuard::default();
        let chat = |id: &str| Chat {
            account: Platform::TELEGRAM.into(),
            id: id.into(),
        };
        assert_eq!((0..30).filter(|_| guard.admits(chat("a"))).count(), 20);
        assert!(guard.admits(chat("b")));
        tokio::time::advance(Duration::from_secs(599)).await;
        assert!(!guard.admits(chat("a")));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(guard.admits(chat("a")));
    }
}
