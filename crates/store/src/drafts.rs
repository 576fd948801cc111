//! Answers that are shown while they stream.
//!
//! A draft is a set of outbox rows whose text changes. So its messages keep their place in the
//! chat's order, share its pacing and cooldowns, and are found again by a turn that is replayed.
//! One more row, of the kind `notice`, may say what the turn is doing. That one is always deleted.

use std::collections::VecDeque;

use lanegate_core::{InboxId, Outcome, Route, SendKind};
use lanegate_util::Millis;

use crate::commit::insert;
use crate::db::{Connection, Json, Word};
use crate::{Extras, Instead, Part, Result, STREAM_PREFIX, Send, Store, inbox};

impl Store {
    /// Shows `parts` in the chat as the answer so far, unless the message has been finished.
    pub async fn show_draft(&self, id: InboxId, route: Route, parts: Vec<Part>) -> Result<()> {
        self.show(id, Send::new(route, SendKind::Reply, parts))
            .await
    }

    /// Shows what a turn is doing, until its message is finished or its draft is settled.
    pub async fn show_status(&self, id: InboxId, route: Route, part: Part) -> Result<()> {
        self.show(id, Send::new(route, SendKind::Notice, vec![part]))
            .await
    }

    async fn show(&self, id: InboxId, mut send: Send) -> Result<()> {
        send.inbox_id = Some(id);
        let locks = self.db.locks(|| [lock(id)]);
        self.db
            .write_locked(locks, false, move |db| show(db, id, &send))
            .await
    }
}

fn show(db: &Connection, id: InboxId, send: &Send) -> Result<()> {
    if !inbox::is_unfinished(db, id)? {
        return Ok(());
    }
    let mut rows: VecDeque<i64> = all_rows(db, id)?
        .into_iter()
        .filter(|(_, kind)| *kind == send.kind)
        .map(|(row, _)| row)
        .collect();
    for part in &send.parts {
        match rows.pop_front() {
            Some(row) => revise(db, row, part, false)?,
            None => insert(db, send, part, true, Millis::now())?,
        }
    }
    Ok(())
}

/// The lock on a message's draft. One node revises the rows while another stores their receipts,
/// and with row locks alone the two could deadlock.
pub(crate) fn lock(id: InboxId) -> String {
    format!("drafts {id}")
}

fn all_rows(db: &Connection, id: InboxId) -> Result<Vec<(i64, SendKind)>> {
    let sql = "SELECT id, kind FROM outbox WHERE inbox_id = $1 AND draft ORDER BY id";
    db.all(sql, [id.get()], |row| {
        Ok((row.get(0)?, row.get::<Word<_>>(1)?.0))
    })
}

/// Begins to end a message's draft: deletes its status, and gives the rows of its text in order.
pub(crate) fn settle(db: &Connection, id: InboxId) -> Result<VecDeque<i64>> {
    let mut texts = VecDeque::new();
    for (row, kind) in all_rows(db, id)? {
        if kind == SendKind::Reply {
            texts.push_back(row);
        } else {
            delete(db, row)?;
        }
    }
    Ok(texts)
}

/// Gives a draft's row its final content.
pub(crate) fn make_final(db: &Connection, row: i64, part: &Part) -> Result<()> {
    revise(db, row, part, true)?;
    let sql = "UPDATE outbox
               SET draft = FALSE, text = CASE state WHEN 'sent' THEN '' ELSE text END,
                   extras = CASE state WHEN 'sent' THEN NULL ELSE extras END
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
        keep(db, row)
    } else {
        delete(db, row)
    }
}

/// Leaves a row in the chat as it is. A stream must still be finished for that, or it would go on
/// looking busy, or vanish.
fn keep(db: &Connection, row: i64) -> Result<()> {
    let sql = "SELECT text, extras, receipt FROM outbox WHERE id = $1";
    let stored: Option<(String, Option<Json<Extras>>, Option<String>)> =
        db.first(sql, [row], |row| row.tuple())?;
    let (text, extras, receipt) = stored.unwrap_or_default();
    let mut extras = extras.map(|Json(extras)| extras).unwrap_or_default();
    if extras.is_growing || receipt.is_some_and(|receipt| receipt.starts_with(STREAM_PREFIX)) {
        extras.is_growing = false;
        extras.instead = Some(Instead::Amend);
        let part = Part {
            text,
            extras,
            content: None,
        };
        return make_final(db, row, &part);
    }
    let sql = "UPDATE outbox
               SET draft = FALSE, text = '', extras = NULL, error = NULL, settled_at = $1,
                   state = CASE WHEN receipt IS NULL THEN 'dropped' ELSE 'sent' END
               WHERE id = $2";
    db.run(sql, (Millis::now().0, row))
}

fn delete(db: &Connection, row: i64) -> Result<()> {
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
                 AND CASE WHEN state IN ('pending', 'sent') 
                          THEN text != $2 OR extras IS DISTINCT FROM $3
                          ELSE $4 END";
    db.run(
        sql,
        (row, &part.text, part.stored_extras().map(Json), is_final),
    )
}
