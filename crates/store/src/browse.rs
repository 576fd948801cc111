//! Finds messages page by page, newest first, at a cost that does not grow with the store.
//!
//! A search walks down the ids of the inbox or of the transcript, in batches. Each batch comes from
//! the index that reaches furthest back, and is then checked against the other conditions. When its
//! time is up, the search returns what it has, with a [`Position`] from which to go on.

mod batch;
mod hit;
mod position;

use std::time::{Duration, Instant};

use lanegate_core::Outcome;
use lanegate_util::Millis;

pub use self::hit::Hit;
pub use self::position::{BadPosition, Position};
use self::position::{Span, Table};
use crate::db::Connection;
use crate::{RETENTION, Result, Store, people, words};

/// No further batch is begun after this long.
const TIME_BUDGET: Duration = Duration::from_millis(60);

/// What to look for. A message must match all that is set.
#[derive(Clone, Debug)]
pub struct Browse {
    pub words: String,
    /// A person's id, or a part of their name or handle.
    pub who: Option<String>,
    pub chat_id: Option<String>,
    pub outcome: Option<Outcome>,
    pub since: Millis,
    /// Messages at this time or later are left out.
    pub until: Millis,
}

#[derive(Debug, Default)]
pub struct Hits {
    pub hits: Vec<Hit>,
    /// `None` if there is nothing older to look at.
    pub next: Option<Position>,
}

/// The part of a search that reads one table.
#[derive(Clone)]
struct Walk {
    search: Browse,
    table: Table,
    /// The ids that are still to be looked at.
    span: Span,
    /// The ids that `who` stands for, if they are few enough to look up one by one.
    user_ids: Option<Vec<String>>,
}

impl Browse {
    fn has_words(&self) -> bool {
        words(&self.words).next().is_some()
    }

    /// Only the inbox knows outcomes and chats, and only the transcript has an index of words.
    fn first_table(&self) -> Table {
        let has_rare_outcome = self.outcome.is_some_and(|kind| kind != Outcome::Replied);
        if self.has_words() && !has_rare_outcome && self.chat_id.is_none() {
            Table::Transcript
        } else {
            Table::Inbox
        }
    }

    /// Transcripts outlast the inbox, so older messages may still be there.
    fn table_after(&self, table: Table) -> Option<Table> {
        let needs_inbox = self.outcome.is_some() || self.chat_id.is_some();
        (table == Table::Inbox && !needs_inbox).then_some(Table::Transcript)
    }
}

impl Store {
    /// Up to `limit` matches that are older than `from`. There may be fewer although more follow.
    pub async fn browse(
        &self,
        search: Browse,
        from: Option<Position>,
        limit: usize,
    ) -> Result<Hits> {
        let mut position = from.unwrap_or(Position::top_of(search.first_table()));
        let mut page = Hits::default();
        let mut deadline = None;
        loop {
            let wanted = search.clone();
            let mut walk = self.db.read(move |db| begin(db, wanted, position)).await?;
            let deadline = *deadline.get_or_insert(Instant::now() + TIME_BUDGET);
            while !walk.span.is_empty() {
                // Each batch is a read of its own, so that turns can read in between.
                let room = limit - page.hits.len();
                let current = walk.clone();
                let step = move |db: &Connection| batch::next(db, &current, room);
                let (hits, below) = self.db.read(step).await?;
                page.hits.extend(hits);
                walk.span.below = below;
                position.below = below;
                let is_late = Instant::now() >= deadline && !walk.span.is_empty();
                if page.hits.len() >= limit || is_late {
                    page.next = Some(position);
                    return Ok(page);
                }
            }
            match search.table_after(walk.table) {
                Some(table) => position = Position::top_of(table),
                None => return Ok(page),
            }
        }
    }
}

fn begin(db: &Connection, mut search: Browse, position: Position) -> Result<Walk> {
    let table = position.table;
    if table == Table::Transcript && !search.has_words() {
        // The inbox has shown the newer messages.
        search.until = search.until.min(Millis::now() - RETENTION);
    }
    let mut span = table.span(db, search.since, search.until)?;
    span.below = span.below.min(position.below);
    let user_ids = match &search.who {
        Some(who) if !span.is_empty() => {
            let named = people::ids_named(db, who)?;
            (!named.is_cut).then_some(named.ids)
        }
        _ => None,
    };
    Ok(Walk {
        search,
        table,
        span,
        user_ids,
    })
}
