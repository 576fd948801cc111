//! The undelivered sends that have had an error, or are held.

use crate::db::{Connection, Dialect};
use crate::outbox::{SELECT, outbox_row};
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

/// A query for their ids. It has three parts so that each can use an index.
pub(crate) fn ids(dialect: Dialect) -> String {
    let by_pending = dialect.indexed("outbox", "outbox_pending");
    let by_failed = dialect.indexed("outbox", "outbox_failed");
    let by_held = dialect.indexed("outbox", "outbox_held");
    format!(
        "SELECT id FROM {by_pending} WHERE state = 'pending' AND error IS NOT NULL
         UNION ALL SELECT id FROM {by_failed} WHERE state = 'failed'
         UNION ALL SELECT id FROM {by_held} WHERE state = 'held'"
    )
}
