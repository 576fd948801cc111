//! The texts that plugins have sent with a key, by which they can follow and edit them.

use lanegate_util::Millis;

use crate::db::{Connection, Json};
use crate::outbox::{SELECT, outbox_row};
use crate::{OutboxRow, Result, Send, Store, buttons};

impl Store {
    /// The rows of the text that was sent with this key, in order.
    pub async fn keyed_send(&self, key: String) -> Result<Vec<OutboxRow>> {
        let sql = format!("{SELECT} FROM outbox WHERE plugin_key = $1 ORDER BY id");
        self.db
            .read(move |db| db.all(&sql, [key], outbox_row))
            .await
    }

    /// Gives a row the text and the buttons of `edit`, which has one part. Says whether the row
    /// could still be changed.
    ///
    /// A row that has been sent is queued again, with its receipt, which makes it an edit.
    pub async fn edit_send(&self, row: i64, edit: Send) -> Result<bool> {
        let sql = "UPDATE outbox
                   SET text = $2, extras = $3, revision = revision + 1, progress = NULL,
                       queued_at = CASE state WHEN 'pending' THEN queued_at ELSE $4 END,
                       not_before = CASE state WHEN 'pending' THEN not_before ELSE 0 END,
                       attempts = CASE state WHEN 'pending' THEN attempts ELSE 0 END,
                       unconfirmed = CASE state WHEN 'pending' THEN unconfirmed ELSE 0 END,
                       error = CASE state WHEN 'pending' THEN error END,
                       settled_at = NULL, state = 'pending'
                   WHERE id = $1 AND state != 'dropped'";
        let write = move |db: &Connection| {
            let Some(part) = edit.parts.first() else {
                return Ok(false);
            };
            let now = Millis::now();
            if let Some(buttons) = &edit.buttons {
                buttons::register(db, &edit, buttons, now)?;
            }
            let extras = part.stored_extras().map(Json);
            Ok(db.change(sql, (row, &part.text, extras, now.0))? > 0)
        };
        self.db.write(write).await
    }
}

/// Takes a key from the rows of an old send, when it has expired and is used again.
pub(crate) fn free_key(db: &Connection, key: &str) -> Result<()> {
    db.run(
        "UPDATE outbox SET plugin_key = NULL WHERE plugin_key = $1",
        [key],
    )
}
