//! The end of a transcript, as much as a model gets. The ends that turns have used last stay in
//! memory, so that the next turn reads only what has been added.
//!
//! Any process may change a transcript. A copy is still right as long as its session's `revision` is
//! the same, because triggers raise that whenever an entry is changed or deleted. No entry can appear
//! before the copy's last, because whoever adds one locks the session's row first.

use std::collections::VecDeque;

use hashlink::LinkedHashMap;
use lanegate_core::memory::Memory;
use lanegate_core::{Entry, SessionId};
use parking_lot::Mutex;

use crate::Result;
use crate::db::Connection;
use crate::history::{PAGE, numbered_entry};

const MAX_KEPT: usize = 1000;
const MAX_KEPT_BYTES: usize = 32 << 20;
/// About what an entry takes beside its words and its memory.
const BYTES_PER_ENTRY: usize = 400;

/// Which entries a tail holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    /// Only entries after this number.
    pub(crate) after: i64,
    /// The newest ones that fit in this many characters.
    pub(crate) room: usize,
}

pub(crate) struct Tail {
    span: Span,
    /// Oldest first, each with its number.
    pub(crate) entries: VecDeque<(i64, Entry)>,
    /// Whether older entries were left out for lack of room.
    pub(crate) is_cut: bool,
    chars: usize,
    bytes: usize,
}

impl Tail {
    pub(crate) fn read(db: &Connection, id: &SessionId, span: Span) -> Result<Self> {
        let sql = "SELECT id, role, substr(content, 1, CAST($1 AS INTEGER)), context, memory
                   FROM transcript
                   WHERE session_id = $2 AND id > $3 AND id < $4 ORDER BY id DESC LIMIT $5";
        // Reading one character more than there is room for shows that an entry does not fit.
        let per_entry = i64::from(i32::try_from(span.room.saturating_add(1)).unwrap_or(i32::MAX));
        let mut tail = Self {
            span,
            entries: VecDeque::new(),
            is_cut: false,
            chars: 0,
            bytes: 0,
        };
        loop {
            let before = tail.entries.front().map_or(i64::MAX, |(number, _)| *number);
            let params = (per_entry, id.as_str(), span.after, before, PAGE);
            let page = db.all(sql, params, numbered_entry)?;
            let is_last = page.len() < PAGE as usize;
            for (number, entry) in page {
                let chars = tail.chars + entry.content().chars().count();
                if chars > span.room {
                    tail.is_cut = true;
                    return Ok(tail);
                }
                tail.chars = chars;
                tail.bytes += size_of(&entry);
                tail.entries.push_front((number, entry));
            }
            if is_last {
                return Ok(tail);
            }
        }
    }

    /// Adds the entries that have been stored since, and drops the oldest ones to make room.
    fn catch_up(mut self, db: &Connection, id: &SessionId) -> Result<Self> {
        let span = self.span;
        let after = self.entries.back().map_or(span.after, |(last, _)| *last);
        let mut newer = Self::read(db, id, Span { after, ..span })?;
        if newer.is_cut {
            return Ok(Self { span, ..newer });
        }
        self.chars += newer.chars;
        self.bytes += newer.bytes;
        self.entries.append(&mut newer.entries);
        while self.chars > span.room
            && let Some((_, oldest)) = self.entries.pop_front()
        {
            self.chars -= oldest.content().chars().count();
            self.bytes -= size_of(&oldest);
            self.is_cut = true;
        }
        Ok(self)
    }
}

fn size_of(entry: &Entry) -> usize {
    BYTES_PER_ENTRY + entry.content().len() + entry.memory().map_or(0, Memory::size)
}

#[derive(Default)]
pub(crate) struct Tails(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Each with its session's revision. The one that was used longest ago is first.
    tails: LinkedHashMap<SessionId, (i64, Tail)>,
    bytes: usize,
}

impl Tails {
    /// Passes a session's tail to `then`. Its `revision` must have been read before this call.
    pub(crate) fn with<T>(
        &self,
        db: &Connection,
        id: &SessionId,
        revision: i64,
        span: Span,
        then: impl FnOnce(&Tail) -> T,
    ) -> Result<T> {
        let kept = self.0.lock().take(id);
        let tail = match kept {
            Some((known, tail)) if known == revision && tail.span == span => {
                tail.catch_up(db, id)?
            }
            _ => Tail::read(db, id, span)?,
        };
        let result = then(&tail);
        self.0.lock().put(id, revision, tail);
        Ok(result)
    }

    /// Drops them all. An erased session's tail is never asked for again, and must not stay.
    pub(crate) fn clear(&self) {
        *self.0.lock() = Kept::default();
    }
}

impl Kept {
    fn take(&mut self, id: &SessionId) -> Option<(i64, Tail)> {
        let (revision, tail) = self.tails.remove(id)?;
        self.bytes -= tail.bytes;
        Some((revision, tail))
    }

    fn put(&mut self, id: &SessionId, revision: i64, tail: Tail) {
        // Another reader may have been here meanwhile.
        self.take(id);
        self.bytes += tail.bytes;
        self.tails.insert(id.clone(), (revision, tail));
        while (self.tails.len() > MAX_KEPT || self.bytes > MAX_KEPT_BYTES)
            && let Some((_, (_, oldest))) = self.tails.pop_front()
        {
            self.bytes -= oldest.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(kept: &mut Kept, name: usize, bytes: usize) {
        let tail = Tail {
            span: Span { after: 0, room: 0 },
            entries: VecDeque::new(),
            is_cut: false,
            chars: 0,
            bytes,
        };
        kept.put(&SessionId::new(name.to_string()), 0, tail);
    }

    #[test]
    fn the_tails_that_were_used_longest_ago_make_room() {
        let mut kept = Kept::default();
        for name in 0..=MAX_KEPT {
            put(&mut kept, name, 1);
        }
        assert_eq!((kept.tails.len(), kept.bytes), (MAX_KEPT, MAX_KEPT));
        assert!(kept.take(&SessionId::new("0")).is_none());

        put(&mut kept, 1, MAX_KEPT_BYTES - 1);
        assert_eq!((kept.tails.len(), kept.bytes), (2, MAX_KEPT_BYTES));
        put(&mut kept, 2, MAX_KEPT_BYTES + 1);
        assert_eq!((kept.tails.len(), kept.bytes), (0, 0));
    }
}
