//! A streaming answer is outbox rows whose text changes. So its messages keep their place in the chat's order, share
//! its pacing and cooldowns, and are found again by a turn that is replayed.

use lanegate_core::{Chunk, InboxId, Outcome, Route, SendKind};
use lanegate_util::Millis;

use crate::commit::insert;
use crate::db::{Connection, Json};
use crate::{Extras, Instead, Part, Result, Send, Store};

impl Store {
    /// Has the chat show `chunks` as the answer so far, unless the message has been finished.
    pub async fn show_draft(&self, id: InboxId, route: Route, chunks: Vec<Chunk>) -> Result<()> {
        self.db
            .write_locked(self.db.locks(|| [lock(id)]), false, move |db| {
                if !db.exists(
                    "SELECT 1 FROM inbox WHERE id = $1 AND finished_at IS NULL",
                    [id.get()],
                )? {
                    return Ok(());
                }
                let send = Send {
                    inbox_id: Some(id),
                    ..Send::new(route, SendKind::Reply, Vec::new())
                };
                let mut rows = rows_of(db, id)?.into_iter();
                for part in chunks.iter().map(Part::from) {
                    match rows.next() {
                        // One that the platform has refused rests until the answer is final.
                        Some(row) => revise(db, row, &part, false)?,
                        None => insert(db, &send, &part, true, Millis::now())?,
                    }
                }
                Ok(())
            })
            .await
    }
}

/// One node revises a draft's rows while another stores their receipts. Row locks alone would be taken in any order.
pub(crate) fn lock(id: InboxId) -> String {
    format!("drafts {id}")
}

pub(crate) fn rows_of(db: &Connection, id: InboxId) -> Result<Vec<i64>> {
    db.all(
        "SELECT id FROM outbox WHERE inbox_id = $1 AND draft ORDER BY id",
        [id.get()],
        |row| row.get(0),
    )
}

pub(crate) fn make_final(db: &Connection, row: i64, part: &Part) -> Result<()> {
    revise(db, row, part, true)?;
    db.change(
        "UPDATE outbox SET draft = FALSE, text = CASE state WHEN 'sent' THEN '' ELSE text END WHERE id = $1",
        [row],
    )
    .map(drop)
}

/// A row that no final text takes over. A turn that was cut leaves what the chat has seen; any other takes it back.
pub(crate) fn close(db: &Connection, row: i64, outcome: Outcome) -> Result<()> {
    if !matches!(
        outcome,
        Outcome::Cancelled | Outcome::Interrupted | Outcome::Failed
    ) {
        let extras = Extras {
            instead: Some(Instead::Delete),
            ..Extras::default()
        };
        return make_final(
            db,
            row,
            &Part {
                text: String::new(),
                extras,
                content: None,
            },
        );
    }
    db.change(
        "UPDATE outbox SET draft = FALSE, text = '', 
                           state = CASE WHEN receipt IS NULL THEN 'dropped' ELSE 'sent' END, settled_at = $1 WHERE id = $2",
        (Millis::now().0, row),
    )
    .map(drop)
}

fn revise(db: &Connection, row: i64, part: &Part, is_final: bool) -> Result<()> {
    db.change(
        "UPDATE outbox SET text = $2, extras = $3, revision = revision + 1, state = 'pending',
                           attempts = CASE state WHEN 'pending' THEN attempts ELSE 0 END,
                           unconfirmed = CASE WHEN $4 THEN 0 ELSE unconfirmed END
         WHERE id = $1 AND CASE WHEN state IN ('pending', 'sent') THEN text != $2 OR $3 IS NOT NULL ELSE $4 END",
        (row, &part.text, part.stored_extras().map(Json), is_final),
    )
    .map(drop)
}
