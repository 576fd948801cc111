//! What staff must be told of later: a person who waits, and a reply that has not arrived.

use std::time::Duration;

use lanegate_util::Millis;

use super::{COLUMNS, Handoff, handoff};
use crate::commit::claim_key;
use crate::db::{Connection, Row};
use crate::{Commit, RETENTION, Result, Send, Store};

/// A reply that takes longer than this counts as late.
const LATE_AFTER: Duration = Duration::from_secs(60);
/// How far back failed sends are looked at.
const LOOK_BACK: Duration = Duration::from_secs(24 * 3600);

/// A reply from staff that has not reached its person.
#[derive(Debug)]
pub struct LateReply {
    pub handoff: Handoff,
    pub is_given_up: bool,
    pub error: String,
    /// For [`Store::tell_late_reply`].
    pub key: String,
}

impl Store {
    /// The hand-offs whose reminders are due, each with the time of its timer.
    pub async fn due_handoffs(&self, limit: u32) -> Result<Vec<(Handoff, Millis)>> {
        let sql = format!(
            "SELECT {COLUMNS}, due_at FROM timers CROSS JOIN handoffs
             WHERE owner = 'handoffs' AND due_at >= 0 AND due_at <= $1 AND handoffs.id = key
             ORDER BY due_at LIMIT $2"
        );
        let read = |row: &Row| Ok((handoff(row)?, Millis(row.get(8)?)));
        self.db
            .read(move |db| db.all(&sql, (Millis::now().0, limit), read))
            .await
    }

    /// Moves a hand-off's timer on and queues its reminder, unless the timer has changed meanwhile.
    pub async fn remind_staff(
        &self,
        id: String,
        due_at: Millis,
        next_at: Millis,
        sends: Vec<Send>,
    ) -> Result<bool> {
        let sql = "UPDATE timers SET due_at = $3
                   WHERE owner = 'handoffs' AND key = $1 AND due_at = $2";
        let advance = move |db: &Connection| Ok(db.change(sql, (id, due_at.0, next_at.0))? > 0);
        self.commit_if(Vec::new(), advance, Commit::of_sends(sends))
            .await
    }

    /// The replies that have been given up, and each recent hand-off's last one if it is late.
    /// A reply from the dashboard has no message, so it is known by its chat and its time.
    pub async fn late_replies(&self, limit: u32) -> Result<Vec<LateReply>> {
        let find = move |db: &Connection| {
            let given_up = db.dialect().indexed("outbox", "outbox_given_up");
            let by_message = db.dialect().indexed("outbox", "outbox_by_message");
            let sql = format!(
                "WITH late AS (
                     SELECT inbox.handoff, inbox_id, TRUE AS is_given_up, error,
                            'undelivered ' || inbox_id AS notice_key
                     FROM {given_up} CROSS JOIN inbox
                     WHERE state = 'failed' AND settled_at > $1 AND kind = 'reply'
                       AND inbox.id = inbox_id AND inbox.handoff IS NOT NULL
                       AND (outbox.chat_id != inbox.chat_id
                            OR outbox.thread_id IS DISTINCT FROM inbox.thread_id)
                     UNION ALL
                     SELECT handoffs.id, inbox_id, TRUE, error,
                            'undelivered ' || handoffs.id || ' ' || queued_at
                     FROM handoffs CROSS JOIN {given_up}
                     WHERE (closed_at IS NULL OR closed_at > $1)
                       AND state = 'failed' AND settled_at > opened_at AND settled_at > $1
                       AND kind = 'reply' AND inbox_id IS NULL
                       AND queued_at BETWEEN opened_at AND coalesce(closed_at, queued_at)
                       AND outbox.platform = handoffs.platform AND outbox.account = handoffs.account
                       AND handoffs.chat_id = outbox.chat_id
                     UNION ALL
                     SELECT handoffs.id, inbox_id, FALSE, error, 'late ' || inbox_id
                     FROM handoffs CROSS JOIN {by_message}
                     WHERE (closed_at IS NULL OR closed_at > $1)
                       AND inbox_id = last_reply AND kind = 'reply'
                       AND state IN ('pending', 'held') AND queued_at BETWEEN $1 AND $2)
                 SELECT {COLUMNS}, is_given_up, coalesce(error, ''), notice_key
                 FROM late JOIN handoffs ON handoffs.id = late.handoff
                 WHERE NOT EXISTS (SELECT 1 FROM send_keys WHERE key = notice_key)
                 LIMIT $3"
            );
            let now = Millis::now();
            let params = ((now - LOOK_BACK).0, (now - LATE_AFTER).0, limit);
            db.all(&sql, params, late_reply)
        };
        self.db.read(find).await
    }

    /// Queues the notices about a late reply, unless another node has. It is then not listed again.
    pub async fn tell_late_reply(&self, key: String, notices: Vec<Send>) -> Result<bool> {
        let claim = move |db: &Connection| claim_key(db, &key, RETENTION, Millis::now());
        self.commit_if(Vec::new(), claim, Commit::of_sends(notices))
            .await
    }
}

/// Sets or deletes a hand-off's timer.
pub(super) fn set(db: &Connection, id: &str, due_at: Option<Millis>) -> Result<()> {
    let Some(due_at) = due_at else {
        let sql = "DELETE FROM timers WHERE owner = 'handoffs' AND key = $1";
        return db.run(sql, [id]);
    };
    let sql = "INSERT INTO timers (owner, key, due_at) VALUES ('handoffs', $1, $2)
               ON CONFLICT (owner, key, firing) DO UPDATE SET due_at = $2";
    db.run(sql, (id, due_at.0))
}

fn late_reply(row: &Row) -> Result<LateReply> {
    Ok(LateReply {
        handoff: handoff(row)?,
        is_given_up: row.get(8)?,
        error: row.get(9)?,
        key: row.get(10)?,
    })
}
