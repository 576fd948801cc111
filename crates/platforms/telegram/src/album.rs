//! Holds back the parts of an album until all have arrived.
//!
//! An album comes as one update for each part, in any number of polls, and nothing says which part
//! is the last. Its parts are left unconfirmed until it has stopped growing, so a crash loses none.
//! Later updates in the same chat wait too, which keeps their order. Other chats do not wait.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::update::{album_of, body_of, id_of};

/// The cursor that lists the most recently committed parts.
pub(crate) const CURSOR: &str = "album_parts";
/// An album is complete when it has had no new part for this long.
const QUIET: Duration = Duration::from_secs(1);
/// Telegram allows no more parts in an album.
const MAX_PARTS: usize = 10;
/// One poll holds no more updates than this, so older parts have been confirmed.
const REMEMBERED_PARTS: usize = 100;

#[derive(Default)]
pub(crate) struct Albums {
    /// The size of each album in the last poll.
    sizes: HashMap<String, Size>,
    /// The gateway recognizes a duplicate album by its first part alone. It would miss a duplicate
    /// that lacks that part, and drop a late part that comes together with it.
    committed_parts: VecDeque<String>,
    /// The ids of updates that were ready while an earlier one was held back. They cannot be
    /// confirmed yet, so they come again with each poll.
    released: HashSet<Option<i64>>,
}

/// How many parts an album has, and when it reached that number.
struct Size {
    parts: usize,
    since: Instant,
}

impl Albums {
    pub(crate) fn new(cursor: &str) -> Self {
        let mut albums = Self::default();
        albums.reload(cursor);
        albums
    }

    /// Goes back to what the store has committed, and remembers only how each album has grown.
    pub(crate) fn reload(&mut self, cursor: &str) {
        self.committed_parts = cursor.split_whitespace().map(str::to_owned).collect();
        self.released.clear();
    }

    /// Returns the updates to commit now, and the id of the first one that has to wait.
    pub(crate) fn select_ready(&mut self, mut updates: Vec<Value>) -> (Vec<Value>, Option<i64>) {
        self.released
            .retain(|id| updates.iter().any(|update| id_of(update) == *id));
        updates.retain(|update| self.is_new(update));
        let now = Instant::now();
        self.measure(&updates, now);

        let mut ready = Vec::new();
        let mut first_held = None;
        let mut ready_albums = HashSet::new();
        let mut waiting_chats = HashSet::new();
        for update in updates {
            let chat = chat_of(&update);
            let mut is_ready = !waiting_chats.contains(&chat);
            if let Some(album) = album_of(&update) {
                if is_ready && self.is_complete(&album, now) {
                    ready_albums.insert(album.clone());
                }
                // An album is released whole, even if another began between its parts.
                is_ready = ready_albums.contains(&album);
            }
            if is_ready {
                self.released.insert(id_of(&update));
                ready.push(update);
            } else {
                waiting_chats.insert(chat);
                first_held = first_held.or(id_of(&update));
            }
        }
        (ready, first_held)
    }

    /// Returns the cursor to commit with `ready`, if there is an album among those updates.
    pub(crate) fn cursor_after(&mut self, ready: &[Value]) -> Option<String> {
        let parts: Vec<_> = ready.iter().filter_map(part_name).collect();
        if parts.is_empty() {
            return None;
        }
        self.committed_parts.extend(parts);
        while self.committed_parts.len() > REMEMBERED_PARTS {
            self.committed_parts.pop_front();
        }
        Some(self.committed_parts.make_contiguous().join(" "))
    }

    fn is_new(&self, update: &Value) -> bool {
        let is_committed =
            part_name(update).is_some_and(|part| self.committed_parts.contains(&part));
        !is_committed && !self.released.contains(&id_of(update))
    }

    /// Counts the parts of each album, and forgets the albums that are not among `updates`.
    fn measure(&mut self, updates: &[Value], now: Instant) {
        let mut counts: HashMap<String, usize> = HashMap::new();
        for album in updates.iter().filter_map(album_of) {
            *counts.entry(album).or_default() += 1;
        }
        let earlier_sizes = std::mem::take(&mut self.sizes);
        for (album, parts) in counts {
            let since = match earlier_sizes.get(&album) {
                Some(earlier) if earlier.parts == parts => earlier.since,
                _ => now,
            };
            self.sizes.insert(album, Size { parts, since });
        }
    }

    fn is_complete(&self, album: &str, now: Instant) -> bool {
        self.sizes
            .get(album)
            .is_none_or(|size| size.parts >= MAX_PARTS || now >= size.since + QUIET)
    }
}

/// A name for the update, if it is a part of an album.
fn part_name(update: &Value) -> Option<String> {
    let album = album_of(update)?;
    Some(format!("{album}/{}", body_of(update)["message_id"]))
}

fn chat_of(update: &Value) -> Option<i64> {
    let body = body_of(update);
    // A button press has no chat of its own, but the message with the button does.
    body["chat"]["id"]
        .as_i64()
        .or(body["message"]["chat"]["id"].as_i64())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn update(id: i64, chat: i64, album: Option<&str>) -> Value {
        let message = json!({ "message_id": id, "chat": { "id": chat }, "media_group_id": album });
        json!({ "update_id": id, "message": message })
    }

    /// Returns the ids of the updates that are ready, and the id of the first that waits.
    fn select(albums: &mut Albums, poll: &[Value]) -> (Vec<i64>, Option<i64>) {
        let (ready, first_held) = albums.select_ready(poll.to_vec());
        (ready.iter().filter_map(id_of).collect(), first_held)
    }

    #[tokio::test(start_paused = true)]
    async fn an_album_holds_its_own_chat_until_it_has_stopped_growing() {
        let mut albums = Albums::new("");
        let mut poll = vec![
            update(1, 7, Some("a")),
            update(2, 8, None),
            update(3, 7, None),
        ];
        assert_eq!(select(&mut albums, &poll), (vec![2], Some(1)));
        tokio::time::advance(QUIET).await;
        poll.push(update(4, 7, Some("a")));
        assert_eq!(select(&mut albums, &poll), (vec![], Some(1)));
        tokio::time::advance(QUIET).await;
        assert_eq!(select(&mut albums, &poll), (vec![1, 3, 4], None));
    }

    #[tokio::test(start_paused = true)]
    async fn an_album_is_released_whole_when_another_begins_between_its_parts() {
        let mut albums = Albums::new("");
        let mut poll = vec![update(1, 7, Some("a")), update(3, 7, Some("a"))];
        assert_eq!(select(&mut albums, &poll), (vec![], Some(1)));
        tokio::time::advance(QUIET).await;
        poll.insert(1, update(2, 7, Some("b")));
        assert_eq!(select(&mut albums, &poll), (vec![1, 3], Some(2)));
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_restart_only_a_late_part_is_new() {
        let poll: Vec<_> = (1..=3).map(|id| update(id, 7, Some("a"))).collect();
        let cursor = Albums::new("").cursor_after(&poll[..2]).unwrap();
        let mut albums = Albums::new(&cursor);
        assert_eq!(select(&mut albums, &poll), (vec![], Some(3)));
        tokio::time::advance(QUIET).await;
        assert_eq!(select(&mut albums, &poll), (vec![3], None));
    }
}
