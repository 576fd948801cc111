//! The problems that the owner has been notified of.
//!
//! A notice is queued in the transaction that begins or ends its problem. So it goes out once,
//! however many nodes see the problem, and however often they restart.

use std::time::Duration;

use lanegate_core::{Account, WEBHOOK_PLATFORM};
use lanegate_util::Millis;

use crate::db::{Connection, Row, Transaction, account_at};
use crate::{Commit, Result, Send, Store};

/// A problem that begins again within this time of its end is a relapse.
const RELAPSE_WINDOW: Duration = Duration::from_secs(3600);
/// Matches the sends that say something about their account. The notices about problems must not,
/// or one that cannot be delivered would cause the next.
const IS_TELLING: &str = "NOT draft AND NOT (kind = 'notice' AND inbox_id IS NULL)";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProblemId {
    pub kind: String,
    /// What fails, such as a model or a plugin.
    pub subject: String,
    /// Where it fails, such as in one profile or hook. Each part recovers by itself, but the owner
    /// hears only of the first that fails and the last that recovers.
    pub part: String,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub id: ProblemId,
    pub reason: String,
    pub began_at: Millis,
    pub last_failed_at: Millis,
    pub is_open: bool,
    /// How often in a row it has come back soon after its end.
    pub relapses: u32,
}

/// When a send of one account or outgoing webhook has last ended in a certain way.
#[derive(Clone, Debug)]
pub struct LastSend {
    pub account: Account,
    /// Empty for a chat platform.
    pub webhook: String,
    pub at: Millis,
}

impl Store {
    /// The open problems, and those that have ended in the last days.
    pub async fn problems(&self) -> Result<Vec<Problem>> {
        let sql = "SELECT kind, subject, part, reason, began_at, last_failed_at, ended_at IS NULL,
                          relapses
                   FROM problems ORDER BY began_at";
        self.db.read(move |db| db.all(sql, (), problem)).await
    }

    /// Records a failure, unless a later one is known. Says whether it has begun a problem with its
    /// subject, in which case `notices` are queued. Without `notices`, it can only add to one.
    pub async fn note_problem(
        &self,
        id: ProblemId,
        reason: String,
        at: Millis,
        notices: Option<Vec<Send>>,
    ) -> Result<bool> {
        let may_begin = notices.is_some();
        let note = move |db: &Connection| {
            let is_known = is_subject_failing(db, &id)?;
            if !is_known && !may_begin {
                return Ok(false);
            }
            Ok(record_failure(db, &id, &reason, at)? && !is_known)
        };
        self.notifying_if(note, notices.unwrap_or_default()).await
    }

    /// Ends a problem, unless it has failed again since it was read. Says whether its subject has
    /// recovered with that, in which case `notices` are queued.
    pub async fn end_problem(&self, problem: Problem, notices: Vec<Send>) -> Result<bool> {
        let sql = "UPDATE problems SET ended_at = $4
                   WHERE kind = $1 AND subject = $2 AND part = $3
                     AND ended_at IS NULL AND last_failed_at = $5";
        let end = move |db: &Connection| {
            let id = &problem.id;
            let now = Millis::now();
            let params = (
                &id.kind,
                &id.subject,
                &id.part,
                now.0,
                problem.last_failed_at.0,
            );
            Ok(db.change(sql, params)? > 0 && !is_subject_failing(db, id)?)
        };
        self.notifying_if(end, notices).await
    }

    async fn notifying_if(
        &self,
        change: impl Transaction<bool>,
        notices: Vec<Send>,
    ) -> Result<bool> {
        let locks = vec!["problems".to_owned()];
        self.commit_if(locks, change, Commit::of_sends(notices))
            .await
    }

    /// When each account and outgoing webhook last had a send given up, if that was after `since`.
    pub async fn last_given_up(&self, since: Millis) -> Result<Vec<LastSend>> {
        let find = move |db: &Connection| {
            let outbox = db.dialect().indexed("outbox", "outbox_given_up");
            let sql = format!(
                "SELECT platform, account, CASE WHEN platform = $1 THEN chat_id ELSE '' END,
                        max(settled_at)
                 FROM {outbox} WHERE state = 'failed' AND settled_at > $2 AND {IS_TELLING}
                 GROUP BY 1, 2, 3"
            );
            db.all(&sql, (WEBHOOK_PLATFORM, since.0), last_send)
        };
        self.db.read(find).await
    }

    /// Whether the receiver of a send that was [given up](Self::last_given_up) has had another
    /// delivered since.
    pub async fn has_delivered_after(&self, given_up: LastSend) -> Result<bool> {
        let find = move |db: &Connection| {
            let by_time = db.dialect().indexed("outbox", "outbox_given_up");
            let outbox = db.dialect().not_indexed("outbox");
            // A send that is delivered later may have been queued somewhat earlier.
            let sql = format!(
                "SELECT 1 FROM {outbox}
                 WHERE id > (SELECT min(id) - 2000 FROM {by_time} WHERE state = 'failed' AND settled_at = $1)
                   AND state = 'sent' AND settled_at > $1 AND platform = $2 AND account = $3
                   AND ($4 = '' OR chat_id = $4) AND {IS_TELLING}
                 ORDER BY id LIMIT 1"
            );
            let LastSend {
                account,
                webhook,
                at,
            } = given_up;
            let params = (at.0, account.platform().as_str(), account.name(), webhook);
            Ok(db.first(&sql, params, |_| Ok(()))?.is_some())
        };
        self.db.read(find).await
    }

    /// When each account and outgoing webhook last had one of the newest sends delivered.
    pub async fn last_delivered(&self) -> Result<Vec<LastSend>> {
        let sql = format!(
            "SELECT platform, account, CASE WHEN platform = $1 THEN chat_id ELSE '' END,
                    max(settled_at)
             FROM outbox
             WHERE id > (SELECT max(id) - 2000 FROM outbox) AND state = 'sent' AND {IS_TELLING}
             GROUP BY 1, 2, 3"
        );
        self.db
            .read(move |db| db.all(&sql, [WEBHOOK_PLATFORM], last_send))
            .await
    }
}

fn is_subject_failing(db: &Connection, id: &ProblemId) -> Result<bool> {
    let sql = "SELECT 1 FROM problems WHERE kind = $1 AND subject = $2 AND ended_at IS NULL";
    db.exists(sql, (&id.kind, &id.subject))
}

/// Says whether the failure is newer than the last one on record.
fn record_failure(db: &Connection, id: &ProblemId, reason: &str, at: Millis) -> Result<bool> {
    let sql = "INSERT INTO problems VALUES ($1, $2, $3, $4, $5, $5, NULL, 0)
               ON CONFLICT (kind, subject, part) DO UPDATE
               SET reason = $4, last_failed_at = $5, ended_at = NULL,
                   began_at = CASE WHEN problems.ended_at IS NULL THEN problems.began_at ELSE $5 END,
                   relapses = CASE WHEN problems.ended_at IS NULL THEN problems.relapses
                                   WHEN problems.ended_at > $6 THEN problems.relapses + 1
                                   ELSE 0 END
               WHERE problems.last_failed_at < $5";
    let recently = at - RELAPSE_WINDOW;
    let params = (&id.kind, &id.subject, &id.part, reason, at.0, recently.0);
    Ok(db.change(sql, params)? > 0)
}

fn problem(row: &Row) -> Result<Problem> {
    Ok(Problem {
        id: ProblemId {
            kind: row.get(0)?,
            subject: row.get(1)?,
            part: row.get(2)?,
        },
        reason: row.get(3)?,
        began_at: Millis(row.get(4)?),
        last_failed_at: Millis(row.get(5)?),
        is_open: row.get(6)?,
        relapses: row.get(7)?,
    })
}

fn last_send(row: &Row) -> Result<LastSend> {
    Ok(LastSend {
        account: account_at(row, 0)?,
        webhook: row.get(2)?,
        at: Millis(row.get(3)?),
    })
}
