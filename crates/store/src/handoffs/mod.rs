//! Conversations that have been given to staff.
//!
//! Each change is one transaction with the sends that tell of it, so a crash can neither lose nor
//! repeat those.

mod changes;
mod posts;
mod reminders;

use lanegate_core::{ChatType, Entry, InboxId, SessionId, SessionKey, SessionSource, StoredSource};
use lanegate_util::Millis;

pub use self::changes::{HandoffLine, Opened, Opening, Origin, Speaker};
pub(crate) use self::changes::{close_all, lock};
pub(crate) use self::posts::note_post;
pub use self::reminders::LateReply;
use crate::db::{Connection, Json, Params, Row, Value, Word};
use crate::{Result, Store};

/// The columns that [`handoff`] reads.
const COLUMNS: &str = "handoffs.id, handoffs.source, handoffs.lane, reason, opened_at, opened_in,
                       waits_from, closed_at";
/// Matches the hand-offs that cover the message which [`place`] describes. One that began outside
/// threads also covers a message that begins a thread. A chat may have a new id by now.
const COVERS: &str = "
    user_id = $1 AND platform = $2 AND account = $3
    AND (chat_id = $4 OR chat_id IN (SELECT old_id FROM chat_moves
                                     WHERE platform = $2 AND account = $3 AND new_id = $4))
    AND (thread_id = $5 OR thread_id = '' AND $6)";

#[derive(Clone, Debug)]
pub struct Handoff {
    pub id: String,
    /// Where the person has last written. Replies go there.
    pub source: SessionSource,
    /// The key of the session whose transcript records it.
    pub key: SessionKey,
    pub reason: String,
    pub opened_at: Millis,
    pub opened_in: Option<InboxId>,
    /// Since when the person has waited for an answer.
    pub waits_from: Option<Millis>,
    pub closed_at: Option<Millis>,
}

/// A closed hand-off that the agent has not been told of.
#[derive(Debug)]
pub struct Unheard {
    pub id: String,
    /// What was said in it, as far as the agent's session does not have that.
    pub entries: Vec<Entry>,
}

impl Store {
    /// The open hand-off that covers a message from `source`.
    pub async fn handoff_for(&self, source: &SessionSource) -> Result<Option<Handoff>> {
        let place = place(source);
        self.db.read(move |db| open_at(db, place)).await
    }

    pub async fn handoff(&self, id: String) -> Result<Option<Handoff>> {
        let sql = format!("SELECT {COLUMNS} FROM handoffs WHERE id = $1");
        self.db.read(move |db| db.first(&sql, [id], handoff)).await
    }

    /// The open hand-offs and those that were closed after `closed_after`, oldest first.
    pub async fn handoffs(&self, closed_after: Millis, limit: u32) -> Result<Vec<Handoff>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM handoffs WHERE closed_at IS NULL OR closed_at > $1
             ORDER BY opened_at LIMIT $2"
        );
        self.db
            .read(move |db| db.all(&sql, (closed_after.0, limit), handoff))
            .await
    }

    /// The open hand-offs, beginning with the person who has waited the longest for an answer.
    pub async fn handoffs_by_wait(&self, limit: u32) -> Result<Vec<Handoff>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM handoffs WHERE closed_at IS NULL
             ORDER BY waits_from NULLS LAST, opened_at LIMIT $1"
        );
        self.db.read(move |db| db.all(&sql, [limit], handoff)).await
    }

    /// Whether a hand-off covers `source`, or one of its sender's unfinished messages in that chat
    /// may be about to open one.
    pub async fn may_be_handed_off(&self, source: &SessionSource) -> Result<bool> {
        let mut params = place(source);
        params.extend([source.chat_id()].values());
        let find = move |db: &Connection| {
            let inbox = db.dialect().indexed("inbox", "inbox_by_user");
            // Unfinished messages are among a person's latest.
            let sql = format!(
                "SELECT 1 FROM handoffs WHERE {COVERS} AND closed_at IS NULL
                 UNION ALL
                 SELECT 1 FROM (SELECT platform, chat_id, addressed, finished_at FROM {inbox}
                                WHERE user_id = $1 ORDER BY id DESC LIMIT 50) latest
                 WHERE platform = $2 AND chat_id = $7 AND addressed AND finished_at IS NULL"
            );
            db.exists(&sql, params)
        };
        self.db.read(find).await
    }

    /// The latest `limit` entries of the talk between the agent and the sender of `source`, oldest
    /// first. In a DM they may come from any thread. An entry without a context is left out, because
    /// it may be the gateway's own, and hold other people's words.
    pub async fn recent_talk(
        &self,
        source: &SessionSource,
        key: &SessionKey,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        let params = (
            source.user_id(),
            key.as_str(),
            Some(source.chat_id()).filter(|_| source.chat_type() == ChatType::Dm),
            source.platform().as_str(),
            source.account().name(),
            limit,
        )
            .values();
        let find = move |db: &Connection| {
            let inbox = db.dialect().indexed("inbox", "inbox_by_chat");
            let sql = format!(
                "WITH lanes AS (SELECT lane FROM (SELECT lane FROM {inbox}
                                                  WHERE chat_id = $3 AND platform = $4
                                                    AND account = $5
                                                  ORDER BY id DESC LIMIT 20) latest
                                UNION SELECT $2)
                 SELECT role, content FROM transcript
                 WHERE session_id IN (SELECT id FROM sessions
                                      WHERE ended_at IS NULL AND key IN (SELECT lane FROM lanes))
                   AND user_id = $1 AND handoff IS NULL AND (role != 'user' OR context IS NOT NULL)
                 ORDER BY id DESC LIMIT $6"
            );
            db.all(&sql, params, entry)
        };
        let mut latest = self.db.read(find).await?;
        latest.reverse();
        Ok(latest)
    }

    /// The last hand-off at `source`, if it is closed and no turn has been told of it. What `/new`
    /// has put aside is left out.
    pub async fn unheard_handoff(
        &self,
        source: &SessionSource,
        session_id: SessionId,
        limit: u32,
    ) -> Result<Option<Unheard>> {
        let place = place(source);
        let find = move |db: &Connection| {
            let sql = format!(
                "SELECT id, closed_at IS NOT NULL AND NOT is_heard FROM handoffs WHERE {COVERS}
                 ORDER BY opened_at DESC LIMIT 1"
            );
            let last: Option<(String, bool)> = db.first(&sql, place, |row| row.tuple())?;
            let Some((id, true)) = last else {
                return Ok(None);
            };
            let sql = "SELECT role, content FROM transcript
                       WHERE handoff = $1 AND session_id != $2
                         AND (SELECT end_reason FROM sessions WHERE sessions.id = session_id)
                             IS DISTINCT FROM 'new_session'
                       ORDER BY id DESC LIMIT $3";
            let mut entries = db.all(sql, (&id, session_id.as_str(), limit), entry)?;
            entries.reverse();
            Ok(Some(Unheard { id, entries }))
        };
        self.db.read(find).await
    }
}

/// The parameters of [`COVERS`]. All threads of a DM count as one place.
fn place(source: &SessionSource) -> Vec<Value> {
    let thread_id = match source.chat_type() {
        ChatType::Dm => None,
        _ => source.thread_id(),
    };
    (
        source.user_id().unwrap_or_default(),
        source.platform().as_str(),
        source.account().name(),
        source.parent_chat_id().unwrap_or(source.chat_id()),
        thread_id.unwrap_or_default(),
        thread_id == source.message_id(),
    )
        .values()
}

fn open_at(db: &Connection, place: Vec<Value>) -> Result<Option<Handoff>> {
    let sql =
        format!("SELECT {COLUMNS} FROM handoffs WHERE {COVERS} AND closed_at IS NULL LIMIT 1");
    db.first(&sql, place, handoff)
}

fn handoff(row: &Row) -> Result<Handoff> {
    let Json(StoredSource(source)) = row.get(1)?;
    Ok(Handoff {
        id: row.get(0)?,
        source,
        key: SessionKey::new(row.get::<String>(2)?),
        reason: row.get(3)?,
        opened_at: Millis(row.get(4)?),
        opened_in: row.get::<Option<_>>(5)?.map(InboxId::new),
        waits_from: row.get::<Option<_>>(6)?.map(Millis),
        closed_at: row.get::<Option<_>>(7)?.map(Millis),
    })
}

fn entry(row: &Row) -> Result<Entry> {
    Ok(Entry::new(row.get::<Word<_>>(0)?.0, row.get::<String>(1)?))
}
