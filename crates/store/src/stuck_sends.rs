//! The undelivered sends that have had an error, or are held.

use crate::db::{Connection, Dialect};
use crate::outbox::{SELECT, outbox_row, undelivered_ids};
use crate::{OutboxRow, Result, Store};

impl Store {
    /// Those with an id below `before`, latest first.
    pub async fn stuck_sends(&self, before: i64, limit: u32) -> Result<Vec<OutboxRow>> {
        let find = move |db: &Connection| {
            let sql = format!(
                "{SELECT} FROM outbox
                 WHERE id IN (SELECT id FROM ({}) stuck WHERE id < $1 ORDER BY id DESC LIMIT $2)
                 ORDER BY id DESC",
                ids(db.dialect())
            );
            db.all(&sql, (before, limit), outbox_row)
        };
        self.db.read(find).await
    }
}

/// A query for their ids.
pub(crate) fn ids(dialect: Dialect) -> String {
    undelivered_ids(dialect, "error IS NOT NULL")
}
