//! The approvals that wait in turns' journals, for someone who decides outside their chats.

use lanegate_core::InboxId;

use crate::db::{Connection, Row};
use crate::{AuditEntry, Result, Scope, Store, turns};

/// A turn that waits for an approval.
#[derive(Debug)]
pub struct StoredApproval {
    pub inbox_id: InboxId,
    /// Its journal's state.
    pub state: String,
}

/// The rows of the undecided approvals in the scope `$1`.
const WAITING: &str = "
    turns CROSS JOIN inbox
    WHERE inbox.id = inbox_id AND is_approval AND decision IS NULL AND scope = $1";

impl Store {
    /// The oldest `limit` of them, or only the one with `request_id`.
    pub async fn waiting_approvals(
        &self,
        scope: Scope,
        request_id: Option<String>,
        limit: u32,
    ) -> Result<Vec<StoredApproval>> {
        let sql = format!(
            "SELECT inbox_id, state FROM {WAITING} AND request_id = coalesce($2, request_id)
             ORDER BY inbox_id LIMIT $3"
        );
        let read = |row: &Row| {
            Ok(StoredApproval {
                inbox_id: InboxId::new(row.get(0)?),
                state: row.get(1)?,
            })
        };
        self.db
            .read(move |db| db.all(&sql, (scope.as_str(), request_id, limit), read))
            .await
    }

    pub async fn count_waiting_approvals(&self, scope: Scope) -> Result<u32> {
        let sql = format!("SELECT count(*) FROM {WAITING}");
        self.db
            .read(move |db| Ok(db.value(&sql, [scope.as_str()])?.unwrap_or(0)))
            .await
    }

    /// Like [`decide`](Self::decide), for an answer that is no message, and so would not wake the
    /// turn. Says whether it was the first answer.
    pub async fn decide_and_wake(
        &self,
        id: InboxId,
        request_id: String,
        decision: String,
        entry: AuditEntry,
    ) -> Result<bool> {
        let wake = "INSERT INTO timers (owner, key, due_at, inbox_id) VALUES ('turns', $1, 0, $2)";
        let decide = move |db: &Connection| {
            let is_first = turns::decide(db, id, &request_id, &decision, Some(&entry))?;
            if is_first {
                db.run(wake, (id.to_string(), id.get()))?;
            }
            Ok(is_first)
        };
        self.db.write(decide).await
    }

    /// Takes prompts by their messages and request ids, and gives the answers that are stored.
    pub async fn decisions(
        &self,
        prompts: Vec<(InboxId, String)>,
    ) -> Result<Vec<(String, String)>> {
        let find = move |db: &Connection| {
            let mut decided = Vec::new();
            for (id, request_id) in prompts {
                if let Some(decision) = turns::decision_on(db, id, &request_id)? {
                    decided.push((request_id, decision));
                }
            }
            Ok(decided)
        };
        self.db.read(find).await
    }
}
