//! Approvals that last for a session or for always.
//!
//! A rule can hold a whole command, so only its hash is stored.

use lanegate_core::SessionId;
use lanegate_util::Millis;
use sha2::{Digest, Sha256};

use crate::db::{Connection, Row};
use crate::{Actor, AuditEntry, Result, Store, audit};

#[derive(Clone, Debug)]
pub struct StandingApproval {
    pub id: i64,
    pub profile: String,
    /// Empty if the approval is for always.
    pub session_id: String,
    pub label: String,
    pub granted_by: String,
    pub at: Millis,
}

impl Store {
    /// Stores an approval. Its `id` is ignored, because the store assigns one.
    pub async fn approve_rule(&self, rule: &str, approval: StandingApproval) -> Result<()> {
        let sql = "INSERT INTO approvals (profile, session_id, rule_hash, label, granted_by, at)
                   VALUES ($1, $2, $3, $4, $5, $6)
                   ON CONFLICT (rule_hash, profile, session_id)
                   DO UPDATE SET label = $4, granted_by = $5, at = $6";
        let hash = Sha256::digest(rule).to_vec();
        let params = (
            approval.profile,
            approval.session_id,
            hash,
            approval.label,
            approval.granted_by,
            approval.at.0,
        );
        self.db.write(move |db| db.run(sql, params)).await
    }

    pub async fn is_approved(
        &self,
        rule: &str,
        profile: String,
        session_id: SessionId,
    ) -> Result<bool> {
        let sql = "SELECT 1 FROM approvals
                   WHERE rule_hash = $1 AND profile = $2 AND session_id IN ('', $3)";
        let hash = Sha256::digest(rule).to_vec();
        self.db
            .read(move |db| db.exists(sql, (hash, profile, session_id.as_str())))
            .await
    }

    /// The approvals for always, and those of open sessions.
    pub async fn standing_approvals(&self) -> Result<Vec<StandingApproval>> {
        let sql = "SELECT id, profile, session_id, label, granted_by, at FROM approvals
                   WHERE NOT EXISTS (SELECT 1 FROM sessions
                                     WHERE sessions.id = session_id AND ended_at IS NOT NULL)
                   ORDER BY id LIMIT 10000";
        let read = |row: &Row| {
            let (id, profile, session_id, label, granted_by, at) = row.tuple()?;
            Ok(StandingApproval {
                id,
                profile,
                session_id,
                label,
                granted_by,
                at: Millis(at),
            })
        };
        self.db.read(move |db| db.all(sql, (), read)).await
    }

    /// Withdraws one approval, or all of them, and says how many were withdrawn.
    pub async fn revoke_approvals(&self, id: Option<i64>, by: Actor) -> Result<usize> {
        let sql = "DELETE FROM approvals WHERE id = coalesce($1, id) RETURNING label";
        let revoke = move |db: &Connection| {
            let labels: Vec<String> = db.all(sql, [id], |row| row.get(0))?;
            for label in &labels {
                let entry = AuditEntry::new("approval_revoked", &by, None, label.clone());
                audit::record(db, &entry)?;
            }
            Ok(labels.len())
        };
        self.db.write(revoke).await
    }
}
