//! The outbox rows of outgoing webhooks: events that keep failing, and backlogs that grow too long.

use lanegate_util::Millis;

use crate::db::{Connection, Json};
use crate::{Chat, Extras, Result, Scope, Store};

/// The undelivered events of the scope `$1`. It has three parts so that each can use an index.
const UNDELIVERED: &str = "
    SELECT id, chat_id FROM outbox WHERE scope = $1 AND platform = 'webhook' AND state = 'pending'
    UNION ALL
    SELECT id, chat_id FROM outbox WHERE scope = $1 AND platform = 'webhook' AND state = 'failed'
    UNION ALL
    SELECT id, chat_id FROM outbox WHERE scope = $1 AND platform = 'webhook' AND state = 'held'";

/// Events that were dropped from one webhook's backlog.
#[derive(Debug)]
pub struct DroppedEvents {
    pub webhook: String,
    pub count: usize,
    /// When the oldest of them was queued.
    pub from: Millis,
    /// When the newest of them was queued.
    pub to: Millis,
}

impl Store {
    /// [Sets aside](Extras::is_set_aside) the webhook's events that have failed and come before the
    /// row `accepted`, which its receiver has taken. Says how many there were.
    pub async fn set_events_aside(&self, webhook: Chat, accepted: i64) -> Result<usize> {
        let sql = "UPDATE outbox SET state = 'held', extras = $1
                   WHERE scope = $2 AND platform = 'webhook' AND account = $3 AND chat_id = $4
                     AND state = 'pending' AND id < $5 AND attempts > 0";
        let set_aside = move |db: &Connection| {
            let extras = Extras {
                is_set_aside: true,
                ..Extras::default()
            };
            let scope = webhook.scope();
            let params = (
                Json(extras),
                scope.as_str(),
                webhook.account.name(),
                &webhook.id,
                accepted,
            );
            db.change(sql, params)
        };
        self.db.write_unsynced(set_aside).await
    }

    /// Gives an event that has been set aside one more attempt.
    pub async fn release_event(&self, id: i64) -> Result<()> {
        let sql = "UPDATE outbox SET state = 'pending'
                   WHERE id = $1 AND state = 'held' AND platform = 'webhook'";
        self.db.write_unsynced(move |db| db.run(sql, [id])).await
    }

    /// Drops the oldest undelivered events of each webhook that has more than `limit`.
    pub async fn trim_webhook_backlogs(
        &self,
        scope: Scope,
        limit: u32,
    ) -> Result<Vec<DroppedEvents>> {
        let sql = format!(
            "SELECT chat_id FROM ({UNDELIVERED}) events GROUP BY chat_id HAVING count(*) > $2"
        );
        let read_scope = scope.clone();
        let find =
            move |db: &Connection| db.all(&sql, (read_scope.as_str(), limit), |row| row.get(0));
        let webhooks: Vec<String> = self.db.read(find).await?;

        let mut dropped = Vec::new();
        for webhook in webhooks {
            let scope = scope.clone();
            let trim = move |db: &Connection| trim(db, &scope, webhook, limit);
            dropped.extend(self.db.write_unsynced(trim).await?);
        }
        Ok(dropped)
    }
}

fn trim(
    db: &Connection,
    scope: &Scope,
    webhook: String,
    limit: u32,
) -> Result<Option<DroppedEvents>> {
    let sql = format!(
        "UPDATE outbox
         SET state = 'dropped', settled_at = $4, text = '', extras = NULL,
             error = 'the webhook had too many undelivered events'
         WHERE state IN ('pending', 'failed', 'held')
           AND id IN (SELECT id FROM (SELECT id, row_number() OVER (ORDER BY id DESC) AS place
                                      FROM ({UNDELIVERED}) events WHERE chat_id = $2) numbered
                      WHERE place > $3)
         RETURNING queued_at"
    );
    let params = (scope.as_str(), &webhook, limit, Millis::now().0);
    let times = db.all(&sql, params, |row| row.get(0).map(Millis))?;
    let (Some(&from), Some(&to)) = (times.iter().min(), times.iter().max()) else {
        return Ok(None);
    };
    Ok(Some(DroppedEvents {
        webhook,
        count: times.len(),
        from,
        to,
    }))
}
