//! Hands pending messages to the scheduler, in order.

use lanegate_core::{InboxId, MessageEvent, Outcome, SessionKey, Step, StoredInbound};
use lanegate_util::Millis;

use crate::db::{Connection, Json, Params, Row};
use crate::inbox::ingest_step;
use crate::{CrashRecord, Result, Scope, Store, StoreError};

/// An accepted message that has no outcome yet.
#[derive(Clone, Debug)]
pub struct Pending {
    pub message: MessageEvent,
    pub accepted_at: Millis,
    pub crash_record: CrashRecord,
    /// The trace that an earlier run of the message stored.
    pub steps: Vec<Step>,
    pub verdicts: Option<String>,
}

/// Hands out each pending message once, in the order of its lane. It covers one scope, or in a
/// cluster the messages of this node.
pub struct Feed {
    store: Store,
    scope: Scope,
    node: Option<i64>,
    /// The position of the last message that [`next`](Self::next) has read.
    through: i64,
    /// The position of the last command that [`next_commands`](Self::next_commands) has read.
    commands_through: i64,
}

impl Store {
    pub fn feed(&self, scope: Scope) -> Feed {
        let node = self.db.node().filter(|_| scope == Scope::gateway());
        Feed {
            store: self.clone(),
            scope,
            node,
            through: 0,
            commands_through: 0,
        }
    }
}

impl Feed {
    pub async fn next(&mut self, limit: usize) -> Result<Vec<Pending>> {
        let (last_position, batch) = self.read(false, limit).await?;
        self.through = last_position.unwrap_or(self.through);
        Ok(batch)
    }

    /// The next commands only, so that they can overtake the messages that wait on disk.
    pub async fn next_commands(&mut self, limit: usize) -> Result<Vec<Pending>> {
        let (last_position, batch) = self.read(true, limit).await?;
        self.commands_through = last_position.unwrap_or(self.commands_through);
        Ok(batch)
    }

    /// Gives the next messages, and the position of the last row that was read.
    async fn read(&self, commands_only: bool, limit: usize) -> Result<(Option<i64>, Vec<Pending>)> {
        // A message that comes from another node keeps its old id, and gets a new `place`.
        let (position, is_own) = match self.node {
            Some(_) => ("place", "node = $6"),
            None => ("id", "scope = $1"),
        };
        let params = (
            self.scope.as_str(),
            self.through,
            self.commands_through,
            commands_only,
            limit as i64,
            self.node,
        )
            .values();
        let read_rows = move |db: &Connection| {
            let inbox = db.dialect().indexed("inbox", "inbox_pending");
            let sql = format!(
                "SELECT id, lane, body, addressed, internal, accepted_at, crashes, solo_runs,
                        side_effects, steps, verdicts, {position} AS position
                 FROM {inbox}
                 WHERE {is_own} AND outcome IS NULL AND {position} > $2
                   AND CASE WHEN is_command THEN {position} > $3 ELSE NOT $4 END
                 ORDER BY position LIMIT $5"
            );
            db.all(&sql, params, |row| {
                let position: i64 = row.get(11)?;
                Ok((position, InboxId::new(row.get(0)?), pending(row)))
            })
        };

        let mut last_position = None;
        let mut batch = Vec::new();
        for (position, id, pending) in self.store.db.read(read_rows).await? {
            last_position = Some(position);
            match pending {
                Ok(pending) => batch.push(pending),
                Err(error) => self.set_aside(id, &error).await?,
            }
        }
        Ok((last_position, batch))
    }

    /// Marks an unreadable message as failed, so that it does not stop every chat. Keeps its body.
    async fn set_aside(&self, id: InboxId, error: &StoreError) -> Result<()> {
        tracing::error!(
            inbox_id = id.get(),
            "the stored message cannot be read, and is set aside: {error}"
        );
        let detail = format!("the stored message cannot be read: {error}");
        let steps = [ingest_step(Outcome::Failed, detail)];
        let sql = "UPDATE inbox SET outcome = 'failed', finished_at = $1, steps = $2
                   WHERE id = $3 AND outcome IS NULL";
        self.store
            .db
            .write(move |db| db.run(sql, (Millis::now().0, Json(steps), id.get())))
            .await
    }
}

fn pending(row: &Row) -> Result<Pending> {
    let id = InboxId::new(row.get(0)?);
    let lane = SessionKey::new(row.get::<String>(1)?);
    let Json(StoredInbound(body)) = row.get(2)?;
    Ok(Pending {
        message: MessageEvent::new(id, lane, body, row.get(3)?, row.get(4)?),
        accepted_at: Millis(row.get(5)?),
        crash_record: CrashRecord {
            crashes: row.get(6)?,
            solo_runs: row.get(7)?,
            side_effects: row.get(8)?,
        },
        steps: row
            .get::<Option<Json<_>>>(9)?
            .map(|steps| steps.0)
            .unwrap_or_default(),
        verdicts: row.get(10)?,
    })
}
