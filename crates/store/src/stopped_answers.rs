//! Drops the parts of answers that `/stop` has caught on their way to the chat.

use lanegate_core::{InboxId, SessionKey};
use lanegate_util::Millis;

use crate::db::{Connection, Json};
use crate::{Chat, Extras, Instead, Result, Store};

impl Store {
    /// Drops what has not been sent to `chat` of the answers to the lane's messages before `stop`.
    /// Says how many rows that was. Replies to commands stay, and so do those to alerts, unless
    /// `may_stop_alerts` is set.
    pub async fn drop_answers(
        &self,
        chat: Chat,
        lane: SessionKey,
        stop: InboxId,
        may_stop_alerts: bool,
    ) -> Result<usize> {
        let drop_answers = move |db: &Connection| {
            let sql = "UPDATE outbox
                       SET state = 'dropped', settled_at = $1, error = 'stopped', text = '',
                           extras = NULL, content = NULL
                       WHERE id = $2 AND state IN ('pending', 'held')";
            let mut count = 0;
            for id in unsent_parts(db, &chat, &lane, stop, may_stop_alerts)? {
                count += db.change(sql, (Millis::now().0, id))?;
            }
            Ok(count)
        };
        self.db.write(drop_answers).await
    }
}

/// A row that changes a message which the chat already shows is left out, or a stream would stay
/// open. So is the chat's first row if it was a draft, because it may be opening a stream right now.
fn unsent_parts(
    db: &Connection,
    chat: &Chat,
    lane: &SessionKey,
    stop: InboxId,
    may_stop_alerts: bool,
) -> Result<Vec<i64>> {
    const IN_CHAT: &str = "scope = $1 AND platform = $2 AND account = $3 AND chat_id = $4";
    let sql = format!(
        "WITH waiting AS (SELECT id FROM outbox WHERE {IN_CHAT} AND state = 'pending'
                          UNION ALL SELECT id FROM outbox WHERE {IN_CHAT} AND state = 'held')
         SELECT id, extras FROM outbox
         WHERE id IN (SELECT id FROM waiting)
           AND kind = 'reply' AND NOT draft AND receipt IS NULL AND prompt IS NULL
           AND (revision = 0 OR id > (SELECT min(id) FROM waiting))
           AND EXISTS (SELECT 1 FROM inbox
                       WHERE inbox.id = inbox_id AND lane = $5 AND inbox.id < $6
                         AND outcome != 'command' AND ($7 OR NOT internal OR user_id IS NOT NULL))
         ORDER BY id"
    );
    let scope = chat.scope();
    let params = (
        scope.as_str(),
        chat.account.platform().as_str(),
        chat.account.name(),
        &chat.id,
        lane.as_str(),
        stop.get(),
        may_stop_alerts,
    );
    let rows: Vec<(i64, Option<Json<Extras>>)> = db.all(&sql, params, |row| row.tuple())?;
    let mut ids = Vec::new();
    for (id, extras) in rows {
        let instead = extras.and_then(|Json(extras)| extras.instead);
        if !matches!(instead, Some(Instead::Delete | Instead::Amend)) {
            ids.push(id);
        }
    }
    Ok(ids)
}
