//! Finds the updates that are one message to their sender: an album, or a paste that the app split.

use std::collections::HashMap;
use std::time::Duration;

use lanegate_adapter::markup::utf16_length;
use serde_json::Value;

use super::{body_of, is_new_message};
use crate::format::MAX_LENGTH;

/// An album is complete when it has had no new part for this long.
const ALBUM_QUIET: Duration = Duration::from_secs(1);
/// Telegram allows no more parts in an album.
const MAX_ALBUM_PARTS: usize = 10;
/// The pieces of a paste are sent one by one, so they can be further apart than an album's parts.
const PASTE_QUIET: Duration = Duration::from_secs(2);
/// The most that the dates of two pieces differ, which are in whole seconds.
const MAX_SECONDS_BETWEEN_PIECES: u64 = 3;
const MAX_PIECES: usize = 32;
/// An app looks for the end of a line or a word to cut at, but it fills at least half a message.
const SHORTEST_PIECE: usize = MAX_LENGTH / 2;
/// A text this long has probably been cut, so its next piece is worth waiting for.
const LIKELY_PIECE: usize = 3800;

/// The ids of a chat, and of the person or chat that acts in it.
pub(crate) type Sender = (Option<i64>, Option<i64>);

/// The updates of one message, or a single update of any other kind.
pub(crate) struct Group<'a> {
    pub(crate) first: &'a Value,
    /// All of them, including the first.
    pub(crate) updates: Vec<&'a Value>,
    /// Whether its sender has written another message since.
    is_followed: bool,
}

/// Groups updates, and keeps the order in which the groups began.
pub(crate) fn groups(updates: &[Value]) -> Vec<Group<'_>> {
    let mut groups: Vec<Group> = Vec::new();
    let mut albums: HashMap<String, usize> = HashMap::new();
    let mut latest: HashMap<Sender, usize> = HashMap::new();
    for update in updates {
        if is_new_message(update) {
            let album = album_of(update);
            let previous = latest.get(&sender_of(update)).copied();
            let own_group = match &album {
                Some(album) => albums.get(album).copied(),
                None => previous.filter(|index| groups[*index].continues_with(update)),
            };
            if let Some(index) = own_group {
                groups[index].updates.push(update);
                continue;
            }
            if let Some(index) = previous {
                groups[index].is_followed = true;
            }
            if let Some(album) = album {
                albums.insert(album, groups.len());
            }
            latest.insert(sender_of(update), groups.len());
        }
        groups.push(Group {
            first: update,
            updates: vec![update],
            is_followed: false,
        });
    }
    groups
}

impl Group<'_> {
    pub(crate) fn sender(&self) -> Sender {
        sender_of(self.first)
    }

    /// Whether it is of a kind that can have several updates.
    pub(crate) fn can_have_parts(&self) -> bool {
        album_of(self.first).is_some() || piece_length(self.first) >= SHORTEST_PIECE
    }

    /// How long to wait for one more update, if one is likely to come.
    pub(crate) fn patience(&self) -> Option<Duration> {
        if album_of(self.first).is_some() {
            return (self.updates.len() < MAX_ALBUM_PARTS).then_some(ALBUM_QUIET);
        }
        // Once a paste has two pieces, a shorter one is no longer likely to be its end.
        let enough = match self.updates.len() {
            1 => LIKELY_PIECE,
            MAX_PIECES.. => return None,
            _ => SHORTEST_PIECE,
        };
        (!self.is_followed && piece_length(self.last()) >= enough).then_some(PASTE_QUIET)
    }

    fn last(&self) -> &Value {
        self.updates.last().copied().unwrap_or(self.first)
    }

    /// Whether the sender's next message is the next piece of a paste.
    fn continues_with(&self, update: &Value) -> bool {
        if piece_length(self.last()) < SHORTEST_PIECE || self.updates.len() >= MAX_PIECES {
            return false;
        }
        let last = body_of(self.last());
        let next = body_of(update);
        let date = |message: &Value| message["date"].as_u64().unwrap_or_default();
        let has_same = |field: &str| last[field].is_null() == next[field].is_null();
        next["text"].as_str().is_some_and(|text| !is_command(text))
            && date(last).abs_diff(date(next)) <= MAX_SECONDS_BETWEEN_PIECES
            && topic_of(last) == topic_of(next)
            && has_same("forward_origin")
            && has_same("via_bot")
    }
}

/// What stands between a message's text and that of the next one in its group.
pub(super) fn separator_after(message: &Value) -> &'static str {
    let text = message["text"].as_str().unwrap_or_default();
    // A full piece was cut wherever the limit fell, which may be inside a word.
    if utf16_length(text) >= MAX_LENGTH {
        ""
    } else {
        "\n"
    }
}

/// A name for a new message, by which its redelivery is recognized. It contains no white space.
pub(crate) fn part_name(update: &Value) -> Option<String> {
    if !is_new_message(update) {
        return None;
    }
    let message = body_of(update);
    let id = message["message_id"].as_i64()?;
    if let Some(album) = album_of(update) {
        return Some(format!("{album}/{id}"));
    }
    // A DM's message ids start again when the account gets another bot, so the date is needed.
    let chat = message["chat"]["id"].as_i64()?;
    Some(format!("{chat}/{}/{id}", message["date"].as_i64()?))
}

/// A name for the album that a new message is part of. It contains no white space.
fn album_of(update: &Value) -> Option<String> {
    if !is_new_message(update) {
        return None;
    }
    let message = body_of(update);
    let group_id = message["media_group_id"].as_str()?;
    let group_id = group_id.replace(char::is_whitespace, "");
    Some(format!("{}/{group_id}", message["chat"]["id"]))
}

/// The length of a new text message. Anything that cannot be a piece of a paste has the length 0.
fn piece_length(update: &Value) -> usize {
    match body_of(update)["text"].as_str() {
        Some(text) if is_new_message(update) && text.chars().count() <= MAX_LENGTH => {
            utf16_length(text)
        }
        _ => 0,
    }
}

/// Tells a typed command from a piece that happens to begin with a path.
fn is_command(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('/') else {
        return false;
    };
    let name = rest.split(' ').next().unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-@".contains(c);
    !name.is_empty() && name.chars().all(is_plain) && !rest.contains('\n')
}

fn topic_of(message: &Value) -> Option<i64> {
    if message["is_topic_message"] == true {
        return message["message_thread_id"].as_i64();
    }
    message["direct_messages_topic"]["topic_id"].as_i64()
}

fn sender_of(update: &Value) -> Sender {
    let body = body_of(update);
    // A button press has no chat of its own, but the message with the button does.
    let chat = body["chat"]["id"]
        .as_i64()
        .or(body["message"]["chat"]["id"].as_i64());
    let actor = ["sender_chat", "from", "user"]
        .iter()
        .find_map(|field| body[field]["id"].as_i64());
    (chat, actor.or(chat))
}
