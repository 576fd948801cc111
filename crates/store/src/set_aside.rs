//! Messages that were set aside, and running them again.

use std::time::SystemTime;

use lanegate_core::{InboxId, StoredInbound};
use lanegate_util::Millis;

use crate::cluster::placement;
use crate::db::{Connection, Json};
use crate::{Chat, Result, Store};

impl Store {
    /// Keeps the body of an unfinished message beyond its outcome, for [`retry`](Self::retry).
    pub async fn keep_body(&self, id: InboxId) -> Result<()> {
        let sql = "UPDATE inbox SET kept_body = body WHERE id = $1 AND finished_at IS NULL";
        self.db.write(move |db| db.run(sql, [id.get()])).await
    }

    /// Queues a message that was set aside as a new one, and gives its new number. Gives `None` if
    /// there is no such message, or if it has been retried already.
    pub async fn retry(&self, id: InboxId) -> Result<Option<InboxId>> {
        self.db.take_in(move |db| retry(db, id)).await
    }
}

/// The message gets a new number, because lanes and feeds only move forward.
fn retry(db: &Connection, id: InboxId) -> Result<Option<InboxId>> {
    // A message that was set aside as unreadable still has its `body`. Another release may read it.
    let sql = "SELECT coalesce(kept_body, body) FROM inbox
               WHERE id = $1 AND outcome = 'failed' AND coalesce(kept_body, body) IS NOT NULL";
    let Some(Json(StoredInbound(message))) = db.value(sql, [id.get()])? else {
        return Ok(None);
    };
    let chat = Chat::from(&message.source().route());
    let node = if db.is_shared() {
        placement::place(db, [chat])?.into_values().next()
    } else {
        None
    };
    // With its first time, it could be refused as too old.
    let body = Json(StoredInbound(message.with_sent_at(SystemTime::now())));
    let sql = "INSERT INTO inbox (scope, platform, account, chat_id, dedupe_key, message_id,
                                  thread_id, user_id, lane, is_command, addressed, internal,
                                  accepted_at, body, node)
               SELECT scope, platform, account, chat_id, $2, message_id,
                      thread_id, user_id, lane, is_command, addressed, internal, $3, $4, $5
               FROM inbox WHERE id = $1
               RETURNING id";
    let params = (id.get(), format!("retry:{id}"), Millis::now().0, body, node);
    let new_id = db.value(sql, params)?;

    let sql = "UPDATE inbox SET kept_body = NULL, body = NULL WHERE id = $1";
    db.run(sql, [id.get()])?;
    Ok(new_id.map(InboxId::new))
}
