//! Decides which updates have to wait for the rest of their message.
//!
//! An album or a long paste comes as several updates, and nothing says which is the last. So it
//! waits until it has stopped growing. What its sender does next in that chat waits too, which
//! keeps the order. Nobody else waits.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;
use tokio::time::Instant;

use crate::update::group::{groups, part_name};
use crate::update::id_of;

/// Only the last poll can come again, and a poll holds at most 100 updates.
const REMEMBERED_PARTS: usize = 200;
/// A message in two pieces is better than a cursor that grows without limit.
const MAX_HELD: usize = 1000;

#[derive(Default)]
pub(crate) struct Gatherer {
    /// The size of each message that may still grow, by the id of its first update.
    sizes: HashMap<Option<i64>, Size>,
    /// The gateway recognizes a duplicate message by its first part alone. It would miss a
    /// duplicate that lacks that part, and drop a late part that comes together with it.
    committed_parts: VecDeque<String>,
}

/// How many parts a message has, and when it reached that number.
struct Size {
    parts: usize,
    since: Instant,
}

/// What to do with some updates.
#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) ready: Vec<Value>,
    pub(crate) held: Vec<Value>,
    /// When the first held message is complete, unless it grows.
    pub(crate) due: Option<Instant>,
    /// The new list of committed parts, if it has changed. It must be stored along with `ready`.
    pub(crate) committed_parts: Option<String>,
}

impl Gatherer {
    /// Goes back to the list of parts that the store has.
    pub(crate) fn reload(&mut self, committed_parts: &str) {
        let names = committed_parts.split_whitespace();
        self.committed_parts = names.map(str::to_owned).collect();
    }

    /// Sorts updates into those to commit and those to hold. Everything that Telegram had at
    /// `heard_until` must have been seen, so that an outage does not pass for a message's end.
    pub(crate) fn select(&mut self, mut updates: Vec<Value>, heard_until: Instant) -> Selection {
        updates.retain(|update| !self.is_committed(update));
        updates.sort_by_key(id_of);
        updates.dedup_by_key(|update| id_of(update));

        let earlier_sizes = std::mem::take(&mut self.sizes);
        let mut selection = Selection::default();
        let mut waiting_senders = HashSet::new();
        let mut held_ids = HashSet::new();
        let mut new_parts = Vec::new();
        for group in groups(&updates) {
            if let Some(patience) = group.patience()
                && updates.len() <= MAX_HELD
            {
                let key = id_of(group.first);
                let parts = group.updates.len();
                let since = match earlier_sizes.get(&key) {
                    Some(earlier) if earlier.parts == parts => earlier.since,
                    _ => Instant::now(),
                };
                self.sizes.insert(key, Size { parts, since });
                let due = since + patience;
                if due > heard_until {
                    waiting_senders.insert(group.sender());
                    selection.due = Some(due.min(selection.due.unwrap_or(due)));
                }
            }
            let members = group.updates.iter().copied();
            if waiting_senders.contains(&group.sender()) {
                held_ids.extend(members.map(id_of));
            } else if group.can_have_parts() {
                new_parts.extend(members.filter_map(part_name));
            }
        }
        (selection.held, selection.ready) = updates
            .into_iter()
            .partition(|update| held_ids.contains(&id_of(update)));
        selection.committed_parts = self.remember(new_parts);
        selection
    }

    fn is_committed(&self, update: &Value) -> bool {
        part_name(update).is_some_and(|part| self.committed_parts.contains(&part))
    }

    /// Adds to the committed parts, and returns their list if it has changed.
    fn remember(&mut self, parts: Vec<String>) -> Option<String> {
        if parts.is_empty() {
            return None;
        }
        self.committed_parts.extend(parts);
        while self.committed_parts.len() > REMEMBERED_PARTS {
            self.committed_parts.pop_front();
        }
        Some(self.committed_parts.make_contiguous().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;
    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn text(id: i64, user: i64, text: &str) -> Value {
        let message = json!({
            "message_id": id, "date": 1, "chat": { "id": -1 }, "from": { "id": user }, "text": text,
        });
        json!({ "update_id": id, "message": message })
    }

    fn part(id: i64, album: &str) -> Value {
        let mut update = text(id, 7, "");
        update["message"]["media_group_id"] = album.into();
        update
    }

    fn piece(id: i64, length: usize) -> Value {
        text(id, 7, &"x".repeat(length))
    }

    /// Returns the ids of the updates that are ready, and leaves those that wait.
    fn take_ready(gatherer: &mut Gatherer, updates: &mut Vec<Value>) -> Vec<i64> {
        let selection = gatherer.select(updates.clone(), Instant::now());
        assert_eq!(selection.due.is_none(), selection.held.is_empty());
        *updates = selection.held;
        selection.ready.iter().filter_map(id_of).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn an_album_holds_only_its_sender_until_it_has_stopped_growing() {
        let mut gatherer = Gatherer::default();
        let mut updates = vec![part(1, "a"), text(2, 8, "hi"), text(3, 7, "hi")];
        assert_eq!(take_ready(&mut gatherer, &mut updates), [2]);
        advance(SECOND).await;
        updates.push(part(4, "a"));
        assert!(take_ready(&mut gatherer, &mut updates).is_empty());
        advance(SECOND).await;
        assert_eq!(take_ready(&mut gatherer, &mut updates), [1, 3, 4]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_album_is_released_whole_when_another_begins_between_its_parts() {
        let mut gatherer = Gatherer::default();
        let mut updates = vec![part(1, "a"), part(3, "a")];
        assert!(take_ready(&mut gatherer, &mut updates).is_empty());
        advance(SECOND).await;
        updates.push(part(2, "b"));
        assert_eq!(take_ready(&mut gatherer, &mut updates), [1, 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn time_in_which_telegram_was_not_heard_does_not_end_an_album() {
        let mut gatherer = Gatherer::default();
        let last_heard = Instant::now();
        let held = gatherer.select(vec![part(1, "a")], last_heard).held;
        advance(SECOND * 60).await;
        assert!(gatherer.select(held, last_heard).ready.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_text_near_the_limit_waits_and_its_last_piece_ends_the_wait() {
        let mut gatherer = Gatherer::default();
        assert_eq!(take_ready(&mut gatherer, &mut vec![piece(1, 3000)]), [1]);

        let mut updates = vec![piece(2, 4096), text(3, 8, "hi")];
        assert_eq!(take_ready(&mut gatherer, &mut updates), [3]);
        updates.push(piece(4, 3000));
        assert!(take_ready(&mut gatherer, &mut updates).is_empty());
        updates.push(piece(5, 10));
        assert_eq!(take_ready(&mut gatherer, &mut updates), [2, 4, 5]);

        let mut updates = vec![piece(6, 4096), text(7, 7, "/stop")];
        assert_eq!(groups(&updates).len(), 2);
        assert_eq!(take_ready(&mut gatherer, &mut updates), [6, 7]);

        let mut updates = vec![piece(8, 4000)];
        assert!(take_ready(&mut gatherer, &mut updates).is_empty());
        advance(SECOND * 2).await;
        assert_eq!(take_ready(&mut gatherer, &mut updates), [8]);
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_restart_only_a_late_part_is_new() {
        let album: Vec<_> = (1..=10).map(|id| part(id, "a")).collect();
        let paste = vec![piece(1, 4096), piece(2, 10)];
        for (mut updates, late) in [(album, part(11, "a")), (paste, piece(11, 10))] {
            let before = Gatherer::default().select(updates.clone(), Instant::now());
            let mut gatherer = Gatherer::default();
            gatherer.reload(&before.committed_parts.unwrap());
            updates.push(late);
            let mut ready = take_ready(&mut gatherer, &mut updates);
            advance(SECOND).await;
            ready.extend(take_ready(&mut gatherer, &mut updates));
            assert_eq!(ready, [11]);
        }
    }
}
