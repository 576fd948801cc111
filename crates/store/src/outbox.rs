//! Sends that wait, and what became of them.

use std::time::Duration;

use lanegate_core::{Account, Cause, InboxId, Route, SendKind};
use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::db::{Connection, Dialect, Json, Row, Word, account_at, route_at};
use crate::{Extras, Result, Scope, Store};

const SELECT: &str = "
    SELECT id, platform, account, chat_id, thread_id, kind, state, text, attempts, unconfirmed, queued_at, not_before,
           settled_at, receipt, error, inbox_id, (SELECT message_id FROM inbox WHERE inbox.id = inbox_id),
           EXISTS (SELECT 1 FROM inbox WHERE inbox.id = inbox_id AND inbox.platform = outbox.platform
                                         AND inbox.account = outbox.account AND inbox.chat_id = outbox.chat_id),
           draft, revision, extras";

/// The unit of order, pacing and cooldown: a chat with all its threads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chat {
    pub account: Account,
    pub id: String,
}

impl Chat {
    pub fn scope(&self) -> Scope {
        Scope::of_chat(&self.account, &self.id)
    }
}

impl From<&Route> for Chat {
    fn from(route: &Route) -> Self {
        Self {
            account: route.account().clone(),
            id: route.chat_id().to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeliveryState {
    Pending,
    Sent,
    /// It waits for a send hook that has failed.
    Held,
    Failed,
    Dropped,
}

#[derive(Clone, Debug)]
pub struct OutboxRow {
    pub id: i64,
    pub route: Route,
    pub kind: SendKind,
    pub state: DeliveryState,
    pub text: String,
    pub attempts: u32,
    /// Attempts that may have arrived.
    pub unconfirmed: u32,
    pub queued_at: Millis,
    pub not_before: Millis,
    pub settled_at: Option<Millis>,
    pub receipt: Option<String>,
    pub error: Option<String>,
    pub inbox_id: Option<InboxId>,
    pub cause: Option<Cause>,
    pub is_draft: bool,
    pub revision: u32,
    pub extras: Extras,
}

#[derive(Debug)]
pub struct NextSend {
    pub row: OutboxRow,
    /// Whether the chat has other rows pending.
    pub has_more: bool,
}

/// How one attempt to send ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attempt {
    Sent {
        receipt: Option<String>,
    },
    Retry {
        not_before: Millis,
        error: String,
        unconfirmed: bool,
    },
    Failed {
        error: String,
    },
}

impl Store {
    /// The chat's oldest pending send, due or not. Edits of a draft's last part come last and take turns, or a long
    /// answer would hold up the chat; one that has been told to wait holds up the chat like any other row. No part of
    /// a draft is shown behind one that was refused.
    pub async fn next_send(&self, chat: Chat) -> Result<Option<NextSend>> {
        const OF_CHAT: &str =
            "scope = $1 AND platform = $2 AND account = $3 AND chat_id = $4 AND state = 'pending'";
        const OTHER_PART: &str =
            "SELECT 1 FROM outbox part WHERE part.inbox_id = outbox.inbox_id AND part.draft";
        let node = self.db.node();
        let is_held = match node {
            Some(_) => "EXISTS (SELECT 1 FROM nodes WHERE nodes.id = $6 AND expires_at > clock())",
            None => "$6 IS NULL",
        };
        let pending = format!(
            "SELECT id FROM outbox WHERE {OF_CHAT}
               AND NOT (draft AND EXISTS ({OTHER_PART} AND part.id < outbox.id AND part.state = 'failed'))"
        );
        let gives_way = format!(
            "draft AND receipt IS NOT NULL AND not_before <= $5 AND NOT EXISTS ({OTHER_PART} AND part.id > outbox.id)"
        );
        let sql = format!(
            "{SELECT}, EXISTS (SELECT 1 FROM outbox other WHERE {OF_CHAT} AND other.id != outbox.id) FROM outbox
             WHERE {is_held} AND id = coalesce(({pending} AND NOT ({gives_way}) ORDER BY id LIMIT 1),
                                                        ({pending} AND not_before <= $5 ORDER BY settled_at LIMIT 1))"
        );
        self.db
            .read(move |db| {
                let (scope, platform) = (chat.scope(), chat.account.platform().as_str());
                db.first(
                    &sql,
                    (
                        scope.as_str(),
                        platform,
                        chat.account.name(),
                        &chat.id,
                        Millis::now().0,
                        node,
                    ),
                    |row| {
                        Ok(NextSend {
                            row: outbox_row(row)?,
                            has_more: row.get(21)?,
                        })
                    },
                )
            })
            .await
    }

    /// The bytes of a row that sends a file.
    pub async fn content(&self, id: i64) -> Result<Vec<u8>> {
        let sql = "SELECT content FROM outbox WHERE id = $1 AND content IS NOT NULL";
        self.db
            .read(move |db| Ok(db.value(sql, [id])?.unwrap_or_default()))
            .await
    }

    /// The chats whose oldest pending send is due by `time`.
    pub async fn due_chats(&self, scope: Scope, time: Millis) -> Result<Vec<Chat>> {
        self.db.read(move |db| due_chats(db, &scope, time)).await
    }

    /// A row that has changed since it was read stays pending, to be tried with its new text.
    pub async fn record_attempt(&self, row: &OutboxRow, attempt: Attempt) -> Result<()> {
        let (id, revision, is_draft, now) = (row.id, row.revision, row.is_draft, Millis::now().0);
        let sent = "UPDATE outbox SET state = 'sent', attempts = attempts + 1, settled_at = $1, receipt = $2,
                                      text = CASE WHEN draft OR platform = 'http' THEN text ELSE '' END,
                                      extras = NULL, content = NULL
                    WHERE id = $3 AND revision = $4";
        let overtaken = "UPDATE outbox SET attempts = 0, settled_at = $1, receipt = $2 WHERE id = $3 AND revision != $4";
        let retry = "UPDATE outbox SET attempts = attempts + 1, unconfirmed = unconfirmed + $1, not_before = $2, error = $3
                     WHERE id = $4";
        let failed =
            "UPDATE outbox SET state = 'failed', attempts = attempts + 1, settled_at = $1, error = $2
                      WHERE id = $3 AND revision = $4 AND state = 'pending'";
        let record = move |db: &Connection| match attempt {
            Attempt::Sent { receipt } => {
                db.run(sent, (now, &receipt, id, revision))?;
                if is_draft {
                    db.run(overtaken, (now, &receipt, id, revision))
                } else {
                    Ok(())
                }
            }
            Attempt::Retry {
                not_before,
                error,
                unconfirmed,
            } => db.run(retry, (i64::from(unconfirmed), not_before.0, error, id)),
            Attempt::Failed { error } => db.run(failed, (now, error, id, revision)),
        };
        let locks = self.db.locks(|| {
            row.inbox_id
                .filter(|_| row.is_draft)
                .map(crate::drafts::lock)
        });
        self.db.write_locked(locks, false, record).await
    }

    /// The held sends that are due for another try at their hooks, oldest first.
    pub async fn held_sends(&self, scope: Scope, limit: u32) -> Result<Vec<OutboxRow>> {
        let find = move |db: &Connection| {
            let outbox = db.dialect().indexed("outbox", "outbox_held");
            let sql = format!(
                "{SELECT} FROM {outbox}
                 WHERE state = 'held' AND not_before <= $1 AND scope = $2 ORDER BY id LIMIT $3"
            );
            db.all(&sql, (Millis::now().0, scope.as_str(), limit), outbox_row)
        };
        self.db.read(find).await
    }

    /// Pending, held and failed sends, oldest first.
    pub async fn undelivered(&self, limit: u32) -> Result<Vec<OutboxRow>> {
        let find = move |db: &Connection| {
            let ids = undelivered_ids(db.dialect());
            let sql = format!("{SELECT} FROM outbox WHERE id IN ({ids}) ORDER BY id LIMIT $1");
            db.all(&sql, [limit], outbox_row)
        };
        self.db.read(find).await
    }

    /// Those of them that have been tried, latest first.
    pub async fn stuck_sends(&self, limit: u32) -> Result<Vec<OutboxRow>> {
        let find = move |db: &Connection| {
            let ids = undelivered_ids(db.dialect());
            let sql = format!(
                "{SELECT} FROM outbox WHERE id IN ({ids}) AND (error IS NOT NULL OR state = 'held')
                 ORDER BY id DESC LIMIT $1"
            );
            db.all(&sql, [limit], outbox_row)
        };
        self.db.read(find).await
    }

    /// What has been sent to a chat of the HTTP API since the row `after`, oldest first.
    pub async fn sends_to_http(
        &self,
        chat_id: String,
        after: i64,
        limit: u32,
    ) -> Result<Vec<OutboxRow>> {
        let sql = format!(
            "{SELECT} FROM outbox WHERE platform = 'http' AND chat_id = $1 AND id > $2 AND state NOT IN ('dropped', 'held') ORDER BY id LIMIT $3"
        );
        self.db
            .read(move |db| db.all(&sql, (chat_id, after, limit), outbox_row))
            .await
    }

    /// Makes one undelivered send, or all of them, due now. Says how many there were.
    pub async fn retry_sends(&self, id: Option<i64>) -> Result<usize> {
        let sql = "UPDATE outbox SET state = CASE state WHEN 'held' THEN state ELSE 'pending' END,
                                     not_before = 0, unconfirmed = 0, queued_at = $2, settled_at = NULL
                   WHERE state IN ('pending', 'failed', 'held') AND id BETWEEN coalesce($1, 0) AND coalesce($1, 9223372036854775807)";
        self.db
            .write(move |db| db.change(sql, (id, Millis::now().0)))
            .await
    }

    /// For when the clock has been set back.
    pub async fn rewind_sends(&self, scope: Scope, by: Duration) -> Result<()> {
        let sql = "UPDATE outbox SET not_before = not_before - $1 WHERE scope = $2 AND state = 'pending' AND not_before > $1";
        self.db
            .write(move |db| db.run(sql, ((Millis(0) + by).0, scope.as_str())))
            .await
    }

    /// Gives up one undelivered send, or all of them. Says how many there were.
    pub async fn drop_sends(&self, id: Option<i64>) -> Result<usize> {
        let sql =
            "UPDATE outbox SET state = 'dropped', settled_at = $2, text = '', extras = NULL, content = NULL
                   WHERE state IN ('pending', 'failed', 'held') AND id BETWEEN coalesce($1, 0) AND coalesce($1, 9223372036854775807)";
        self.db
            .write(move |db| db.change(sql, (id, Millis::now().0)))
            .await
    }
}

/// A query for the ids of all undelivered sends. It has three parts so that each can use an index.
fn undelivered_ids(dialect: Dialect) -> String {
    let by_pending = dialect.indexed("outbox", "outbox_pending");
    format!(
        "SELECT id FROM {by_pending} WHERE state = 'pending'
         UNION ALL SELECT id FROM outbox WHERE state = 'failed'
         UNION ALL SELECT id FROM outbox WHERE state = 'held'"
    )
}

pub(crate) fn due_chats(db: &Connection, scope: &Scope, time: Millis) -> Result<Vec<Chat>> {
    db.all(
        "SELECT platform, account, chat_id FROM outbox
         WHERE id IN (SELECT min(id) FROM outbox WHERE scope = $1 AND state = 'pending'
                      GROUP BY platform, account, chat_id)
           AND not_before <= $2
         ORDER BY id LIMIT 10000",
        (scope.as_str(), time.0),
        |row| {
            Ok(Chat {
                account: account_at(row, 0)?,
                id: row.get(2)?,
            })
        },
    )
}

pub(crate) fn sends_of(db: &Connection, id: InboxId) -> Result<Vec<OutboxRow>> {
    db.all(
        &format!("{SELECT} FROM outbox WHERE inbox_id = $1 ORDER BY id"),
        [id.get()],
        outbox_row,
    )
}

fn outbox_row(row: &Row) -> Result<OutboxRow> {
    let is_in_same_chat = row.get(17)?;
    let extras: Extras = row
        .get::<Option<Json<_>>>(20)?
        .map(|extras| extras.0)
        .unwrap_or_default();
    let why_held = extras
        .held
        .as_ref()
        .map(|held| format!("the send hook of {} has failed", held.plugin));
    Ok(OutboxRow {
        id: row.get(0)?,
        route: route_at(row, 1)?,
        kind: row.get::<Word<_>>(5)?.0,
        state: row.get::<Word<_>>(6)?.0,
        text: row.get(7)?,
        attempts: row.get(8)?,
        unconfirmed: row.get(9)?,
        queued_at: Millis(row.get(10)?),
        not_before: Millis(row.get(11)?),
        settled_at: row.get::<Option<_>>(12)?.map(Millis),
        receipt: row.get(13)?,
        error: row.get::<Option<String>>(14)?.or(why_held),
        inbox_id: row.get::<Option<_>>(15)?.map(InboxId::new),
        cause: row.get::<Option<_>>(16)?.map(|message_id| Cause {
            message_id,
            is_in_same_chat,
        }),
        is_draft: row.get(18)?,
        revision: row.get(19)?,
        extras,
    })
}
