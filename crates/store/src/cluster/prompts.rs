//! A prompt lives on the node of its turn, and is delivered by the node of its account. They meet in its rows.

use lanegate_core::InboxId;
use lanegate_util::Millis;

use crate::db::{Connection, Row};
use crate::{Hint, Result, Store};

const WITHDRAW: &str = "UPDATE outbox SET state = 'dropped', settled_at = $1, text = '', extras = NULL WHERE state = 'pending'";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PromptDelivery {
    Sent(Millis),
    Failed,
}

impl Store {
    /// Of these messages' prompts, by request id, those whose delivery is over.
    pub async fn prompt_deliveries(
        &self,
        askers: Vec<InboxId>,
    ) -> Result<Vec<(String, PromptDelivery)>> {
        let sql = "SELECT prompt, bool_and(state = 'sent'), max(settled_at) FROM outbox
                   WHERE inbox_id = ANY ($1) AND prompt IS NOT NULL
                   GROUP BY prompt HAVING bool_and(state = 'sent') OR bool_or(state = 'failed')";
        let read = |row: &Row| {
            let (prompt, is_sent, at) = row.tuple()?;
            Ok((
                prompt,
                if is_sent {
                    PromptDelivery::Sent(Millis(at))
                } else {
                    PromptDelivery::Failed
                },
            ))
        };
        self.db
            .read(move |db| {
                db.all(
                    sql,
                    [Vec::from_iter(askers.iter().map(|id| id.get()))],
                    read,
                )
            })
            .await
    }

    /// For requests that wait on other nodes.
    pub async fn note_asking(&self, asker: InboxId) -> Result<()> {
        self.db
            .write(move |db| {
                db.run(
                    "UPDATE inbox SET is_asking = TRUE WHERE id = $1",
                    [asker.get()],
                )
            })
            .await?;
        self.hint(Hint::Progress(asker));
        Ok(())
    }

    /// A prompt that is over is not worth sending any more.
    pub fn withdraw_prompt(&self, asker: InboxId, request_id: String) {
        if self.node().is_some() {
            self.db.write_later(move |db| {
                db.run(
                    "UPDATE inbox SET is_asking = FALSE WHERE id = $1",
                    [asker.get()],
                )?;
                db.run(
                    &format!("{WITHDRAW} AND inbox_id = $2 AND prompt = $3"),
                    (Millis::now().0, asker.get(), request_id),
                )
            });
        }
    }
}

pub(super) fn withdraw_all(db: &Connection, askers: Vec<i64>) -> Result<()> {
    db.run(
        &format!("{WITHDRAW} AND inbox_id = ANY ($2) AND prompt IS NOT NULL"),
        (Millis::now().0, askers),
    )
}
