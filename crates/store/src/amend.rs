//! Changes the message of an approval or a question after it has ended.

use lanegate_core::InboxId;

use crate::db::{Connection, Json};
use crate::{Instead, Part, Result, Store};

/// New content for the last message of a prompt.
#[derive(Clone, Debug)]
pub struct Amendment {
    /// The message whose turn has asked.
    pub asker: InboxId,
    pub request_id: String,
    pub part: Part,
}

impl Store {
    pub async fn amend_prompt(&self, amendment: Amendment) -> Result<()> {
        self.db.write(move |db| amend(db, &amendment)).await
    }

    /// Like [`amend_prompt`](Self::amend_prompt), without waiting.
    pub fn amend_prompt_later(&self, amendment: Amendment) {
        self.db.write_later(move |db| amend(db, &amendment));
    }
}

/// The row stops belonging to its prompt, or it would be dropped along with that.
fn amend(db: &Connection, amendment: &Amendment) -> Result<()> {
    let sql = "UPDATE outbox
               SET text = $1, extras = $2, prompt = NULL, state = 'pending', attempts = 0,
                   unconfirmed = 0, revision = revision + 1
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
