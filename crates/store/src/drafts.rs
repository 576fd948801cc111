//! Answers that are shown while they stream.
//!
//! A draft is a set of outbox rows whose text changes. So its messages keep their place in the
//! chat's order, share its pacing and cooldowns, and are found again by a turn that is replayed.

use std::collections::VecDeque;

use lanegate_core::{Chunk, InboxId, Outcome, Route, SendKind};
use lanegate_util::Millis;

use crate::commit::insert;
use crate::db::{Connection, Json};
use crate::{Extras, Instead, Part, Result, Send, Store, inbox};

impl Store {
    /// Shows `chunks` in the chat as the answer so far, unless the message has been finished.
    pub async fn show_draft(&self, id: InboxId, route: Route, chunks: Vec<Chunk>) -> Result<()> {
        let locks = self.db.locks(|| [lock(id)]);
        self.db
            .write_locked(locks, false, move |db| show(db, id, route, &chunks))
            .await
    }
}

fn show(db: &Connection, id: InboxId, route: Route, chunks: &[Chunk]) -> Result<()> {
    if !inbox::is_unfinished(db, id)? {
        return Ok(());
    }
    let mut send = Send::new(route, SendKind::Reply, Vec::new());
    send.inbox_id = Some(id);
    let mut rows = rows_of(db, id)?;
    for chunk in chunks {
        let part = Part::from(chunk);
        match rows.pop_front() {
            Some(row) => revise(db, row, &part, false)?,
            None => insert(db, &send, &part, true, Millis::now())?,
        }
    }
    Ok(())
}

/// The lock on a message's draft. One node revises the rows while another stores their receipts,
/// and with row locks alone the two could deadlock.
pub(crate) fn lock(id: InboxId) -> String {
    format!("drafts {id}")
}

/// The outbox rows of a message's draft, in order.
pub(crate) fn rows_of(db: &Connection, id: InboxId) -> Result<VecDeque<i64>> {
    let sql = "SELECT id FROM outbox WHERE inbox_id = $1 AND draft ORDER BY id";
    Ok(db.all(sql, [id.get()], |row| row.get(0))?.into())
}

/// Gives a draft's row its final content.
pub(crate) fn make_final(db: &Connection, row: i64, part: &Part) -> Result<()> {
    revise(db, row, part, true)?;
    let sql = "UPDATE outbox SET draft = FALSE, text = CASE state WHEN 'sent' THEN '' ELSE text END
               WHERE id = $1";
    db.run(sql, [row])
}

/// Ends a draft's row that no final text replaces. If the turn was cut short, the chat keeps what
/// it has seen. Otherwise the message is deleted from the chat.
pub(crate) fn close(db: &Connection, row: i64, outcome: Outcome) -> Result<()> {
    let was_cut_short = matches!(
        outcome,
        Outcome::Cancelled | Outcome::Interrupted | Outcome::Failed
    );
    if was_cut_short {
        let sql = "UPDATE outbox
                   SET draft = FALSE, text = '', settled_at = $1,
                       state = CASE WHEN receipt IS NULL THEN 'dropped' ELSE 'sent' END
                   WHERE id = $2";
        return db.run(sql, (Millis::now().0, row));
    }
    let deletion = Part {
        text: String::new(),
        extras: Extras {
            instead: Some(Instead::Delete),
            ..Extras::default()
        },
        content: None,
    };
    make_final(db, row, &deletion)
}

/// Queues a row again if its content has changed. A row that the platform has refused is tried
/// again only when the answer is final.
fn revise(db: &Connection, row: i64, part: &Part, is_final: bool) -> Result<()> {
    let sql = "UPDATE outbox
               SET text = $2, extras = $3, revision = revision + 1, state = 'pending',
                   attempts = CASE state WHEN 'pending' THEN attempts ELSE 0 END,
                   unconfirmed = CASE WHEN $4 THEN 0 ELSE unconfirmed END
               WHERE id = $1
                 AND CASE WHEN state IN ('pending', 'sent') THEN text != $2 OR $3 IS NOT NULL
                          ELSE $4 END";
    db.run(
        sql,
        (row, &part.text, part.stored_extras().map(Json), is_final),
    )
}
