//! The outbox: sends that wait for delivery, and what became of them.

use std::time::Duration;

use lanegate_core::{Account, Cause, InboxId, Route, SendKind};
use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::db::{Connection, Dialect, Json, Row, Word, chat_at, route_at};
use crate::{Extras, Result, Scope, SendProgress, Store, drafts, handoffs};

/// The columns that [`outbox_row`] reads.
pub(crate) const SELECT: &str = "
    SELECT id, platform, account, chat_id, thread_id, kind, state, text, attempts, unconfirmed,
           queued_at, not_before, settled_at, receipt, error, inbox_id,
           (SELECT message_id FROM inbox WHERE inbox.id = inbox_id),
           EXISTS (SELECT 1 FROM inbox
                   WHERE inbox.id = inbox_id AND inbox.platform = outbox.platform
                     AND inbox.account = outbox.account AND inbox.chat_id = outbox.chat_id),
           draft, revision, extras,
           (SELECT user_id FROM inbox WHERE inbox.id = inbox_id),
           kind = 'reply'
             AND EXISTS (SELECT 1 FROM inbox WHERE inbox.id = inbox_id AND NOT internal)
             AND NOT EXISTS (SELECT 1 FROM outbox earlier
                             WHERE earlier.inbox_id = outbox.inbox_id AND earlier.id < outbox.id
                               AND earlier.kind = 'reply'),
           progress, coalesce(first_queued_at, queued_at)";

/// How many columns [`SELECT`] has.
pub(crate) const COLUMN_COUNT: usize = 25;

/// The start of a row's receipt while the row is shown as a stream, and not yet as a message.
pub const STREAM_PREFIX: &str = "stream:";

/// Matches the undelivered row with the id `$1`, or all of them if that is NULL. Unlike an `OR`,
/// a range can use the primary key.
const ONE_OR_ALL_UNDELIVERED: &str = "
    state IN ('pending', 'failed', 'held')
    AND id BETWEEN coalesce($1, 0) AND coalesce($1, 9223372036854775807)";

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
    /// It waits without holding up its chat: for a send hook that has failed, for someone in the chat
    /// to act, or as a webhook's event that has been [set aside](Extras::is_set_aside).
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
    /// A retry by hand starts this again, and with it the time until the send is given up.
    pub queued_at: Millis,
    pub first_queued_at: Millis,
    pub not_before: Millis,
    pub settled_at: Option<Millis>,
    pub receipt: Option<String>,
    pub error: Option<String>,
    pub inbox_id: Option<InboxId>,
    pub cause: Option<Cause>,
    pub is_draft: bool,
    pub revision: u32,
    pub extras: Extras,
    pub progress: Option<SendProgress>,
}

/// How one attempt to send ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attempt {
    Sent {
        receipt: Option<String>,
    },
    /// It was sent, and the platform will report on it. So it keeps its text.
    Accepted {
        receipt: String,
    },
    /// It is held until it is released, or until that time.
    Wait {
        until: Millis,
        reason: String,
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
    /// The bytes of a row that sends a file.
    pub async fn content(&self, id: i64) -> Result<Vec<u8>> {
        let sql = "SELECT content FROM outbox WHERE id = $1 AND content IS NOT NULL";
        self.db
            .read(move |db| Ok(db.value(sql, [id])?.unwrap_or_default()))
            .await
    }

    /// The chats whose oldest pending send is due by `time`. It reads every pending row, so a
    /// poll uses [`sweep_chats`](Self::sweep_chats) instead.
    pub async fn due_chats(&self, scope: Scope, time: Millis) -> Result<Vec<Chat>> {
        self.db.read(move |db| due_chats(db, &scope, time)).await
    }

    /// Stores how an attempt to send `row` ended. If the row has been revised since it was read,
    /// it stays pending, to be tried with its new text.
    pub async fn record_attempt(&self, row: &OutboxRow, attempt: Attempt) -> Result<()> {
        let OutboxRow {
            id,
            revision,
            is_draft,
            ..
        } = *row;
        let may_be_revised =
            is_draft || row.extras.prompt.is_some() || row.kind == SendKind::Plugin;
        let is_set_aside = row.extras.is_set_aside;
        let handoff_post = row
            .extras
            .handoff
            .clone()
            .map(|part| (Chat::from(&row.route), part));
        let now = Millis::now().0;
        let record = move |db: &Connection| match attempt {
            Attempt::Sent { receipt } => {
                let params = (now, &receipt, id, revision);
                let if_unchanged = "
                    UPDATE outbox
                    SET state = 'sent', attempts = attempts + 1, settled_at = $1, receipt = $2,
                        text = CASE WHEN draft OR platform = 'http' THEN text ELSE '' END,
                        extras = CASE WHEN draft THEN extras END, content = NULL, progress = NULL
                    WHERE id = $3 AND revision = $4";
                db.run(if_unchanged, params)?;
                if let (Some((chat, part)), Some(receipt)) = (&handoff_post, &receipt) {
                    handoffs::note_post(db, chat, receipt, part)?;
                }
                if may_be_revised {
                    let if_revised = "UPDATE outbox SET attempts = 0, settled_at = $1, receipt = $2
                                      WHERE id = $3 AND revision != $4";
                    db.run(if_revised, params)?;
                }
                Ok(())
            }
            Attempt::Accepted { receipt } => {
                let sql = "UPDATE outbox
                           SET state = 'sent', attempts = attempts + 1, settled_at = $1, receipt = $2,
                               progress = 'accepted', error = NULL
                           WHERE id = $3 AND revision = $4";
                db.run(sql, (now, &receipt, id, revision))?;
                match &handoff_post {
                    Some((chat, part)) => handoffs::note_post(db, chat, &receipt, part),
                    None => Ok(()),
                }
            }
            Attempt::Wait { until, reason } => {
                let sql = "UPDATE outbox
                           SET state = 'held', progress = 'waiting', not_before = $1, error = $2
                           WHERE id = $3 AND revision = $4 AND state = 'pending'";
                db.run(sql, (until.0, reason, id, revision))
            }
            Attempt::Retry {
                not_before,
                error,
                unconfirmed,
            } => {
                let sql = "UPDATE outbox
                           SET attempts = attempts + 1, unconfirmed = unconfirmed + $1,
                               not_before = $2, error = $3,
                               state = CASE WHEN $5 AND state = 'pending' THEN 'held' ELSE state END
                           WHERE id = $4 AND progress IS NULL";
                let unconfirmed = i64::from(unconfirmed);
                db.run(sql, (unconfirmed, not_before.0, error, id, is_set_aside))
            }
            Attempt::Failed { error } => {
                let sql = "UPDATE outbox
                           SET state = 'failed', attempts = attempts + 1, settled_at = $1,
                               error = $2
                           WHERE id = $3 AND revision = $4 AND state = 'pending'";
                db.run(sql, (now, error, id, revision))
            }
        };
        let locks = match row.inbox_id {
            Some(inbox_id) if is_draft => self.db.locks(|| [drafts::lock(inbox_id)]),
            _ => Vec::new(),
        };
        self.db.write_locked(locks, false, record).await
    }

    /// The held sends that are due for another try, oldest first.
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
            let ids = undelivered_ids(db.dialect(), "TRUE");
            let sql = format!("{SELECT} FROM outbox WHERE id IN ({ids}) ORDER BY id LIMIT $1");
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
            "{SELECT} FROM outbox
             WHERE platform = 'http' AND chat_id = $1 AND id > $2
               AND state NOT IN ('dropped', 'held')
             ORDER BY id LIMIT $3"
        );
        self.db
            .read(move |db| db.all(&sql, (chat_id, after, limit), outbox_row))
            .await
    }

    /// Makes one undelivered send, or all of them, due now. Says how many there were.
    ///
    /// A prompt that has failed is left out. It has ended, and would pass for a later one.
    pub async fn retry_sends(&self, id: Option<i64>) -> Result<usize> {
        let sql = format!(
            "UPDATE outbox SET state = CASE state WHEN 'held' THEN state ELSE 'pending' END,
                               not_before = 0, unconfirmed = 0, queued_at = $2, settled_at = NULL,
                               first_queued_at = coalesce(first_queued_at, queued_at),
                               receipt = CASE WHEN progress IS NULL THEN receipt END,
                               progress = CASE state WHEN 'held' THEN progress END
             WHERE {ONE_OR_ALL_UNDELIVERED} AND (prompt IS NULL OR state != 'failed')"
        );
        self.db
            .write(move |db| db.change(&sql, (id, Millis::now().0)))
            .await
    }

    /// Makes the waiting sends due earlier, after the system's clock has been set back.
    pub async fn rewind_sends(&self, scope: Scope, by: Duration) -> Result<()> {
        let sql = "UPDATE outbox SET not_before = not_before - $1
                   WHERE scope = $2 AND state = 'pending' AND not_before > $1";
        let Millis(by_ms) = Millis(0) + by;
        self.db
            .write(move |db| db.run(sql, (by_ms, scope.as_str())))
            .await
    }

    /// Gives up one undelivered send, or all of them. Says how many there were.
    pub async fn drop_sends(&self, id: Option<i64>) -> Result<usize> {
        let sql = format!(
            "UPDATE outbox
             SET state = 'dropped', settled_at = $2, text = '', extras = NULL, content = NULL,
                 error = coalesce(error, 'given up by the operator')
             WHERE {ONE_OR_ALL_UNDELIVERED}"
        );
        self.db
            .write(move |db| db.change(&sql, (id, Millis::now().0)))
            .await
    }
}

/// A query for the ids of the failed and held sends, and of the pending ones that meet a condition.
/// It has three parts so that each can use an index.
pub(crate) fn undelivered_ids(dialect: Dialect, if_pending: &str) -> String {
    let by_pending = dialect.indexed("outbox", "outbox_pending");
    let by_failed = dialect.indexed("outbox", "outbox_failed");
    let by_held = dialect.indexed("outbox", "outbox_held");
    format!(
        "SELECT id FROM {by_pending} WHERE state = 'pending' AND {if_pending}
         UNION ALL SELECT id FROM {by_failed} WHERE state = 'failed'
         UNION ALL SELECT id FROM {by_held} WHERE state = 'held'"
    )
}

pub(crate) fn due_chats(db: &Connection, scope: &Scope, time: Millis) -> Result<Vec<Chat>> {
    let sql = "SELECT platform, account, chat_id FROM outbox
               WHERE id IN (SELECT min(id) FROM outbox WHERE scope = $1 AND state = 'pending'
                            GROUP BY platform, account, chat_id)
                 AND not_before <= $2
               ORDER BY id LIMIT 10000";
    db.all(sql, (scope.as_str(), time.0), |row| chat_at(row, 0))
}

pub(crate) fn sends_of(db: &Connection, id: InboxId) -> Result<Vec<OutboxRow>> {
    let sql = format!("{SELECT} FROM outbox WHERE inbox_id = $1 ORDER BY id");
    db.all(&sql, [id.get()], outbox_row)
}

pub(crate) fn outbox_row(row: &Row) -> Result<OutboxRow> {
    let cause = match row.get(16)? {
        Some(message_id) => Some(Cause {
            message_id,
            user_id: row.get(21)?,
            is_in_same_chat: row.get(17)?,
            begins_answer: row.get(22)?,
        }),
        None => None,
    };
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
        first_queued_at: Millis(row.get(24)?),
        not_before: Millis(row.get(11)?),
        settled_at: row.get::<Option<_>>(12)?.map(Millis),
        receipt: row.get(13)?,
        error: row.get::<Option<String>>(14)?.or(why_held),
        inbox_id: row.get::<Option<_>>(15)?.map(InboxId::new),
        cause,
        is_draft: row.get(18)?,
        revision: row.get(19)?,
        extras,
        progress: row
            .get::<Option<Word<_>>>(23)?
            .map(|Word(progress)| progress),
    })
}
