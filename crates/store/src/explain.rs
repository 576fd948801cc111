//! What `lanegate why` reads.

use lanegate_core::internal::{Millis, Step};
use lanegate_core::{InboxId, Outcome, Platform, Route};
use rusqlite::{Connection, Row, params};

use crate::sqlite::{Json, Sql, Word, route_at};
use crate::{OutboxRow, Result, Store, outbox};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub inbox_id: Option<InboxId>,
    pub platform: Option<Platform>,
    pub account: Option<String>,
    pub chat_id: Option<String>,
    pub user_id: Option<String>,
    pub message_id: Option<String>,
}

#[derive(Debug)]
pub struct Explanation {
    pub inbox_id: InboxId,
    pub route: Route,
    pub message_id: String,
    pub user_id: Option<String>,
    pub session_key: Option<String>,
    pub accepted_at: Millis,
    pub finished_at: Option<Millis>,
    pub outcome: Outcome,
    /// The `/stop` that cancelled it, or the message that it was merged into.
    pub ended_by: Option<InboxId>,
    pub excerpt: Option<String>,
    pub steps: Vec<Step>,
    pub sends: Vec<OutboxRow>,
}

impl Store {
    /// The latest `limit` messages that match, oldest first.
    pub async fn explain(&self, filter: Filter, limit: u32) -> Result<Vec<Explanation>> {
        self.db
            .read(move |db| {
                let mut found = db.all(
                    "SELECT id, platform, account, chat_id, thread_id, message_id, user_id, lane, accepted_at,
                            finished_at, coalesce(outcome, 'pending'), ended_by, excerpt, coalesce(steps, '[]')
                     FROM inbox
                     WHERE (?1 IS NULL OR id = ?1) AND (?2 IS NULL OR platform = ?2) AND (?3 IS NULL OR chat_id = ?3)
                       AND (?4 IS NULL OR user_id = ?4) AND (?5 IS NULL OR message_id = ?5) AND (?7 IS NULL OR account = ?7)
                     ORDER BY id DESC LIMIT ?6",
                    params![
                        filter.inbox_id.map(InboxId::get),
                        filter.platform.as_ref().map(Platform::as_str),
                        filter.chat_id,
                        filter.user_id,
                        filter.message_id,
                        limit,
                        filter.account
                    ],
                    |row| explanation(db, row),
                )?;
                found.reverse();
                Ok(found)
            })
            .await
    }
}

fn explanation(db: &Connection, row: &Row) -> rusqlite::Result<Explanation> {
    let inbox_id = InboxId::new(row.get(0)?);
    Ok(Explanation {
        inbox_id,
        route: route_at(row, 1)?,
        message_id: row.get(5)?,
        user_id: row.get(6)?,
        session_key: row.get(7)?,
        accepted_at: Millis(row.get(8)?),
        finished_at: row.get::<_, Option<_>>(9)?.map(Millis),
        outcome: row.get::<_, Word<_>>(10)?.0,
        ended_by: row.get::<_, Option<_>>(11)?.map(InboxId::new),
        excerpt: row.get(12)?,
        steps: row.get::<_, Json<_>>(13)?.0,
        sends: outbox::sends_of(db, inbox_id)?,
    })
}
