//! The outbox rows of approvals and questions.
//!
//! A prompt may be delivered by another process than the one that waits for its answer: by the node
//! that holds its account, or before a restart. So its turn learns of that from these rows.

use lanegate_core::InboxId;
use lanegate_util::Millis;

use crate::db::{Connection, Json, Word};
use crate::{DeliveryState, Hint, Instead, Part, Result, Store};

const WITHDRAW: &str = "
    UPDATE outbox SET state = 'dropped', settled_at = $1, text = '', extras = NULL
    WHERE state IN ('pending', 'held') AND inbox_id = $2";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PromptDelivery {
    Sent(Millis),
    Failed,
}

/// New content for the last message of a prompt that has ended.
#[derive(Clone, Debug)]
pub struct Amendment {
    /// The message whose turn has asked.
    pub asker: InboxId,
    pub request_id: String,
    pub part: Part,
}

impl Store {
    /// Takes prompts by their messages and request ids, and gives those whose delivery has ended.
    pub async fn prompt_deliveries(
        &self,
        prompts: Vec<(InboxId, String)>,
    ) -> Result<Vec<(String, PromptDelivery)>> {
        let find = move |db: &Connection| {
            let mut ended = Vec::new();
            for (asker, request_id) in &prompts {
                let states = states(db, *asker, request_id)?;
                if !states.is_empty()
                    && let Some(delivery) = delivery_of(&states)
                {
                    ended.push((request_id.clone(), delivery));
                }
            }
            Ok(ended)
        };
        self.db.read(find).await
    }

    /// The platform's ids for the messages that show an open prompt.
    pub async fn prompt_receipts(&self, asker: InboxId, request_id: String) -> Result<Vec<String>> {
        let sql = "SELECT receipt FROM outbox
                   WHERE inbox_id = $1 AND prompt = $2 AND receipt IS NOT NULL";
        self.db
            .read(move |db| db.all(sql, (asker.get(), request_id), |row| row.get(0)))
            .await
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
        self.db.write_later(move |db| {
            let sql = "UPDATE inbox SET is_asking = FALSE WHERE id = $1";
            db.run(sql, [asker.get()])?;
            let sql = format!("{WITHDRAW} AND prompt = $3");
            db.run(&sql, (Millis::now().0, asker.get(), &request_id))
        });
    }

    pub async fn amend_prompt(&self, amendment: Amendment) -> Result<()> {
        self.db.write(move |db| amend(db, &amendment)).await
    }

    /// Like [`amend_prompt`](Self::amend_prompt), without waiting.
    pub fn amend_prompt_later(&self, amendment: Amendment) {
        self.db.write_later(move |db| amend(db, &amendment));
    }
}

type RowState = (Word<DeliveryState>, Option<i64>);

fn states(db: &Connection, asker: InboxId, request_id: &str) -> Result<Vec<RowState>> {
    let sql = "SELECT state, settled_at FROM outbox WHERE inbox_id = $1 AND prompt = $2";
    db.all(sql, (asker.get(), request_id), |row| row.tuple())
}

fn delivery_of(states: &[RowState]) -> Option<PromptDelivery> {
    let mut sent_at = Some(0);
    for (Word(state), settled_at) in states {
        match state {
            DeliveryState::Failed | DeliveryState::Dropped => return Some(PromptDelivery::Failed),
            DeliveryState::Sent => sent_at = sent_at.map(|at| at.max(settled_at.unwrap_or(0))),
            DeliveryState::Pending | DeliveryState::Held => sent_at = None,
        }
    }
    sent_at.map(|at| PromptDelivery::Sent(Millis(at)))
}

/// How the delivery of a stored prompt has ended. If it has no rows, they were sent so long ago
/// that they have been pruned.
pub(crate) fn delivery(
    db: &Connection,
    asker: InboxId,
    request_id: &str,
) -> Result<Option<PromptDelivery>> {
    Ok(delivery_of(&states(db, asker, request_id)?))
}

/// Drops the unsent rows of all the prompts of a message.
pub(crate) fn withdraw_all(db: &Connection, asker: InboxId) -> Result<()> {
    let sql = format!("{WITHDRAW} AND prompt IS NOT NULL");
    db.run(&sql, (Millis::now().0, asker.get()))
}

/// Like [`withdraw_all`], but keeps the prompt that is in the message's journal.
pub(crate) fn withdraw_unstored(db: &Connection, asker: InboxId) -> Result<()> {
    let sql = format!(
        "{WITHDRAW} AND prompt IS NOT NULL
         AND NOT EXISTS (SELECT 1 FROM turns WHERE turns.inbox_id = $2 AND request_id = prompt)"
    );
    db.run(&sql, (Millis::now().0, asker.get()))
}

/// The row stops belonging to its prompt, or it would be dropped along with that.
fn amend(db: &Connection, amendment: &Amendment) -> Result<()> {
    let sql = "UPDATE outbox
               SET text = $1, extras = $2, prompt = NULL, state = 'pending', attempts = 0,
                   unconfirmed = 0, progress = NULL, revision = revision + 1
               WHERE id = (SELECT max(id) FROM outbox WHERE inbox_id = $3 AND prompt = $4)
                 AND state != 'failed'";
    let mut extras = amendment.part.extras.clone();
    extras.instead = Some(Instead::Amend);
    let params = (
        &amendment.part.text,
        Json(&extras),
        amendment.asker.get(),
        &amendment.request_id,
    );
    db.run(sql, params)
}
