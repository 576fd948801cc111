//! Approvals and questions in a cluster.
//!
//! A prompt waits on the node that runs its turn, but is delivered by the node that holds its
//! account. The two nodes communicate through the prompt's rows in the outbox.

use lanegate_core::InboxId;
use lanegate_util::Millis;

use crate::db::{Connection, Row};
use crate::{Hint, Result, Store};

const WITHDRAW: &str = "
    UPDATE outbox SET state = 'dropped', settled_at = $1, text = '', extras = NULL
    WHERE state = 'pending'";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PromptDelivery {
    Sent(Millis),
    Failed,
}

impl Store {
    /// The prompts of these messages whose delivery has ended, each with its request id.
    pub async fn prompt_deliveries(
        &self,
        askers: Vec<InboxId>,
    ) -> Result<Vec<(String, PromptDelivery)>> {
        let sql = "SELECT prompt, bool_and(state = 'sent'), max(settled_at) FROM outbox
                   WHERE inbox_id = ANY ($1) AND prompt IS NOT NULL
                   GROUP BY prompt HAVING bool_and(state = 'sent') OR bool_or(state = 'failed')";
        let read = |row: &Row| {
            let (prompt, is_sent, at) = row.tuple()?;
            let delivery = if is_sent {
                PromptDelivery::Sent(Millis(at))
            } else {
                PromptDelivery::Failed
            };
            Ok((prompt, delivery))
        };
        self.db.read(move |db| db.all(sql, [askers], read)).await
    }

    /// Marks a message's turn as waiting for a person, so that requests on other nodes see that.
    pub async fn note_asking(&self, asker: InboxId) -> Result<()> {
        let sql = "UPDATE inbox SET is_asking = TRUE WHERE id = $1";
        self.db.write(move |db| db.run(sql, [asker.get()])).await?;
        self.hint(Hint::Progress(asker));
        Ok(())
    }

    /// Drops the unsent rows of a prompt that has ended.
    pub fn withdraw_prompt(&self, asker: InboxId, request_id: String) {
        if self.node().is_none() {
            return;
        }
        self.db.write_later(move |db| {
            let sql = "UPDATE inbox SET is_asking = FALSE WHERE id = $1";
            db.run(sql, [asker.get()])?;
            let sql = format!("{WITHDRAW} AND inbox_id = $2 AND prompt = $3");
            db.run(&sql, (Millis::now().0, asker.get(), request_id))
        });
    }
}

/// Drops the unsent rows of all the prompts of these messages.
pub(super) fn withdraw_all(db: &Connection, askers: Vec<InboxId>) -> Result<()> {
    let sql = format!("{WITHDRAW} AND inbox_id = ANY ($2) AND prompt IS NOT NULL");
    db.run(&sql, (Millis::now().0, askers))
}
