//! The bot's messages and threads in the staff's chat, by which staff name a hand-off.

use super::{COLUMNS, Handoff, handoff};
use crate::db::{Connection, Row, Word};
use crate::{Chat, HandoffPart, PostKind, Result, Store};

impl Store {
    /// The hand-off that a message or a thread in the staff's chat belongs to, open or closed.
    pub async fn handoff_of_post(
        &self,
        chat: Chat,
        id: String,
    ) -> Result<Option<(Handoff, PostKind)>> {
        let sql = format!(
            "SELECT {COLUMNS}, kind FROM handoff_posts post JOIN handoffs ON handoffs.id = handoff
             WHERE message_id = $1 AND post.chat_id = $2 AND post.platform = $3
               AND post.account = $4"
        );
        let read = |row: &Row| Ok((handoff(row)?, row.get::<Word<_>>(8)?.0));
        let find = move |db: &Connection| {
            let platform = chat.account.platform().as_str();
            db.first(&sql, (id, &chat.id, platform, chat.account.name()), read)
        };
        self.db.read(find).await
    }

    /// The id of a hand-off's own thread in a chat.
    pub async fn handoff_thread(&self, id: String, chat: Chat) -> Result<Option<String>> {
        let sql = "SELECT message_id FROM handoff_posts
                   WHERE handoff = $1 AND kind = 'thread' AND chat_id = $2 AND platform = $3
                     AND account = $4";
        let find = move |db: &Connection| {
            let platform = chat.account.platform().as_str();
            db.value(sql, (id, &chat.id, platform, chat.account.name()))
        };
        self.db.read(find).await
    }

    /// How many of a hand-off's messages have yet to reach the staff's chat.
    pub async fn unsent_relays(&self, id: String, staff: Chat) -> Result<u32> {
        let find = move |db: &Connection| {
            let outbox = db.dialect().indexed("outbox", "outbox_pending");
            let sql = format!(
                "SELECT count(DISTINCT inbox_id) FROM {outbox}
                 WHERE scope = $1 AND platform = $2 AND account = $3 AND chat_id = $4
                   AND state = 'pending'
                   AND (SELECT handoff FROM inbox WHERE inbox.id = inbox_id) = $5"
            );
            let scope = staff.scope();
            let account = &staff.account;
            let platform = account.platform().as_str();
            let params = (scope.as_str(), platform, account.name(), &staff.id, id);
            Ok(db.value(&sql, params)?.unwrap_or(0))
        };
        self.db.read(find).await
    }
}

/// Records the platform's id for a row that has been sent to the staff's chat.
pub(crate) fn note_post(db: &Connection, chat: &Chat, id: &str, part: &HandoffPart) -> Result<()> {
    // The hand-off may have been erased while the row was on its way.
    let sql = "INSERT INTO handoff_posts SELECT $1, $2, $3, $4, id, $6 FROM handoffs WHERE id = $5
               ON CONFLICT (message_id, chat_id, platform, account)
               DO UPDATE SET handoff = excluded.handoff, kind = excluded.kind";
    let params = (
        chat.account.platform().as_str(),
        chat.account.name(),
        &chat.id,
        id,
        &part.id,
        part.kind.to_string(),
    );
    db.run(sql, params)
}
