//! An album comes as one update for each part, in any number of polls, and nothing says which part is the last.
//!
//! Its parts are left unconfirmed until it has stopped growing, so a crash loses none. What follows it in its chat
//! waits too, which keeps the order. Other chats go on.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::update::{album_of, body};

pub(crate) const CURSOR: &str = "album_parts";
const QUIET: Duration = Duration::from_secs(1);
const MAX_PARTS: usize = 10;
/// One poll holds no more, so older parts have been confirmed.
const REMEMBERED_PARTS: usize = 100;

#[derive(Default)]
pub(crate) struct Albums {
    /// How many parts each album in the last poll had, and since when.
    growth: HashMap<String, (usize, Instant)>,
    /// An album is known by its first part, so deduplication alone would miss a repeat that lacks that part, and
    /// drop a late part that came with it.
    committed_parts: VecDeque<String>,
    /// Updates behind a held one come again with each poll.
    given: HashSet<Option<i64>>,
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
        self.given.clear();
    }

    /// The updates to commit now, and the id of the first that has to wait.
    pub(crate) fn sift(&mut self, mut updates: Vec<Value>) -> (Vec<Value>, Option<i64>) {
        let id = |update: &Value| update["update_id"].as_i64();
        self.given
            .retain(|given| updates.iter().any(|update| id(update) == *given));
        updates.retain(|it| {
            !self.given.contains(&id(it))
                && part(it).is_none_or(|it| !self.committed_parts.contains(&it))
        });

        let (now, earlier) = (Instant::now(), std::mem::take(&mut self.growth));
        for album in updates.iter().filter_map(album_of) {
            self.growth.entry(album).or_insert((0, now)).0 += 1;
        }
        for (album, growth) in &mut self.growth {
            *growth = earlier
                .get(album)
                .filter(|before| before.0 == growth.0)
                .copied()
                .unwrap_or(*growth);
        }

        let (mut waiting_chats, mut ready_albums) = (HashSet::new(), HashSet::new());
        let (ready, held): (Vec<_>, Vec<_>) = updates.into_iter().partition(|update| {
            let (raw, album) = (body(update).1, album_of(update));
            let chat = raw["chat"]["id"]
                .as_i64()
                .or(raw["message"]["chat"]["id"].as_i64());
            // An album goes whole, even if another in its chat began in the middle of it.
            if album
                .as_ref()
                .is_some_and(|album| ready_albums.contains(album))
            {
                return true;
            }
            let growth = album.as_ref().and_then(|album| self.growth.get(album));
            if growth.is_some_and(|(parts, since)| *parts < MAX_PARTS && now < *since + QUIET) {
                waiting_chats.insert(chat);
            }
            let is_ready = !waiting_chats.contains(&chat);
            ready_albums.extend(album.filter(|_| is_ready));
            is_ready
        });
        self.given.extend(ready.iter().map(id));
        (ready, held.iter().find_map(id))
    }

    /// The cursor to commit with `ready`, if that holds an album.
    pub(crate) fn cursor_after(&mut self, ready: &[Value]) -> Option<String> {
        let parts: Vec<_> = ready.iter().filter_map(part).collect();
        let has_parts = !parts.is_empty();
        self.committed_parts.extend(parts);
        self.committed_parts
            .drain(..self.committed_parts.len().saturating_sub(REMEMBERED_PARTS));
        has_parts.then(|| self.committed_parts.make_contiguous().join(" "))
    }
}

fn part(update: &Value) -> Option<String> {
    album_of(update).map(|album| format!("{album}/{}", body(update).1["message_id"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn update(id: i64, chat: i64, album: Option<&str>) -> Value {
        json!({ "update_id": id, "message": { "message_id": id, "chat": { "id": chat }, "media_group_id": album } })
    }

    fn ids((ready, held): (Vec<Value>, Option<i64>)) -> (Vec<i64>, Option<i64>) {
        (
            ready
                .iter()
                .map(|update| update["update_id"].as_i64().unwrap())
                .collect(),
            held,
        )
    }

    #[tokio::test(start_paused = true)]
    async fn an_album_holds_its_own_chat_until_it_has_stopped_growing() {
        let mut albums = Albums::new("");
        let mut poll = vec![
            update(1, 7, Some("a")),
            update(2, 8, None),
            update(3, 7, None),
        ];
        assert_eq!(ids(albums.sift(poll.clone())), (vec![2], Some(1)));
        tokio::time::advance(QUIET).await;
        poll.push(update(4, 7, Some("a")));
        assert_eq!(ids(albums.sift(poll.clone())), (vec![], Some(1)));
        tokio::time::advance(QUIET).await;
        assert_eq!(ids(albums.sift(poll)), (vec![1, 3, 4], None));
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_restart_only_a_late_part_is_new() {
        let poll: Vec<_> = (1..=3).map(|id| update(id, 7, Some("a"))).collect();
        let mut albums = Albums::new(&Albums::new("").cursor_after(&poll[..2]).unwrap());
        assert_eq!(ids(albums.sift(poll.clone())), (vec![], Some(3)));
        tokio::time::advance(QUIET).await;
        assert_eq!(ids(albums.sift(poll)), (vec![3], None));
    }
}
