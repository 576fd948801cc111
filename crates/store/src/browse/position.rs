//! Where a search stands, and which ids a range of dates covers.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use lanegate_util::Millis;

use crate::Result;
use crate::db::Connection;

/// Ids follow the clock, except that nodes may commit a little out of order.
const MAX_DISORDER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Table {
    Inbox,
    Transcript,
}

/// The place from which a search goes on. Its text form is for clients to hand back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub(super) table: Table,
    pub(super) below: i64,
}

#[derive(Debug, thiserror::Error)]
#[error("it is not the `next` of an earlier page")]
pub struct BadPosition;

/// The ids that are at least `from`, and less than `below`.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) from: i64,
    pub(super) below: i64,
}

impl Span {
    pub(super) fn is_empty(self) -> bool {
        self.from >= self.below
    }
}

impl Position {
    pub(super) fn top_of(table: Table) -> Self {
        Self {
            table,
            below: i64::MAX,
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.table {
            Table::Inbox => write!(f, "m{}", self.below),
            Table::Transcript => write!(f, "e{}", self.below),
        }
    }
}

impl FromStr for Position {
    type Err = BadPosition;

    fn from_str(text: &str) -> Result<Self, BadPosition> {
        let (table, id) = match text.split_at_checked(1) {
            Some(("m", id)) => (Table::Inbox, id),
            Some(("e", id)) => (Table::Transcript, id),
            _ => return Err(BadPosition),
        };
        let below = id.parse().map_err(|_| BadPosition)?;
        Ok(Self { table, below })
    }
}

impl Table {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Inbox => "inbox",
            Self::Transcript => "transcript",
        }
    }

    pub(super) fn time_column(self) -> &'static str {
        match self {
            Self::Inbox => "accepted_at",
            Self::Transcript => "at",
        }
    }

    /// The ids of the rows between two times. Bisection spares every turn an index on the time.
    pub(super) fn span(self, db: &Connection, since: Millis, until: Millis) -> Result<Span> {
        let name = self.name();
        let sql = format!(
            "SELECT coalesce((SELECT min(id) FROM {name}), 0),
                    coalesce((SELECT max(id) FROM {name}) + 1, 0)"
        );
        let (from, below) = db.first(&sql, (), |row| row.tuple())?.unwrap_or_default();
        let mut span = Span { from, below };
        if since > Millis(0) {
            span.from = self.first_id_at(db, span, since - MAX_DISORDER)?;
        }
        if until < Millis::FOREVER {
            span.below = self.first_id_at(db, span, until + MAX_DISORDER)?;
        }
        Ok(span)
    }

    fn first_id_at(self, db: &Connection, mut span: Span, time: Millis) -> Result<i64> {
        let sql = format!(
            "SELECT {} FROM {} WHERE id >= $1 ORDER BY id LIMIT 1",
            self.time_column(),
            self.name()
        );
        while !span.is_empty() {
            let middle = span.from.midpoint(span.below);
            match db.value::<i64>(&sql, [middle])? {
                Some(at) if at < time.0 => span.from = middle + 1,
                _ => span.below = middle,
            }
        }
        Ok(span.from)
    }
}
