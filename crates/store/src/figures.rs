//! What the dashboard's figures are made from. It is all stored, so it outlasts a restart and
//! covers every node.

use std::collections::BTreeMap;

use lanegate_core::{InboxId, Outcome, SessionKey};
use lanegate_util::Millis;

use crate::db::{Connection, Row, Word};
use crate::{Result, Store, stuck_sends};

/// How many of the newest messages the figures look at.
const MAX_MESSAGES: i64 = 10_000;
/// Counts of things that wait stop here.
const MAX_COUNT: u32 = 10_000;
/// The columns that [`ended`] reads.
const COLUMNS: &str = "id, lane, outcome, accepted_at, finished_at";
/// Matches the messages that have ended since `$1`, and have an id above `$2`.
const IS_RECENT: &str = "id > $2 AND finished_at >= $1 AND lane IS NOT NULL";

/// A message that has an outcome.
#[derive(Clone, Debug)]
pub struct Ended {
    pub id: InboxId,
    pub profile: String,
    pub outcome: Outcome,
    pub accepted_at: Millis,
    pub finished_at: Millis,
}

#[derive(Debug)]
pub struct Recent {
    /// In the order in which they ended.
    pub messages: Vec<Ended>,
    /// This is later than was asked for if there were too many messages.
    pub since: Millis,
}

/// How many things wait for the operator, or for another person.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waiting {
    pub handoffs: u32,
    pub stuck_sends: u32,
    /// Those of the stuck sends that have failed, and will be tried again.
    pub retried_sends: u32,
}

/// A profile's latest turns, which have all failed.
#[derive(Debug)]
pub struct FailedTurns {
    pub profile: String,
    pub count: usize,
    pub latest: InboxId,
}

impl Store {
    /// The messages that have ended since a time.
    pub async fn recent(&self, since: Millis) -> Result<Recent> {
        let read = move |db: &Connection| {
            let (last_id, last_at) = last_left_out(db)?;
            let since = since.max(last_at);
            let sql =
                format!("SELECT {COLUMNS} FROM inbox WHERE {IS_RECENT} ORDER BY finished_at, id");
            let messages = db.all(&sql, (since.0, last_id), ended)?;
            Ok(Recent { messages, since })
        };
        self.db.read(read).await
    }

    /// The profiles whose last turn has failed, if that was after `since`.
    pub async fn failed_turns(&self, since: Millis) -> Result<Vec<FailedTurns>> {
        self.db.read(move |db| failed_turns(db, since)).await
    }

    pub async fn waiting(&self) -> Result<Waiting> {
        let read = |db: &Connection| {
            let count = |rows: &str| {
                let sql = format!("SELECT count(*) FROM (SELECT 1 FROM {rows} LIMIT $1) capped");
                Result::<u32>::Ok(db.value(&sql, [MAX_COUNT])?.unwrap_or(0))
            };
            let stuck = stuck_sends::ids(db.dialect());
            let retried =
                format!("outbox WHERE id IN ({stuck}) AND state != 'failed' AND progress IS NULL");
            Ok(Waiting {
                handoffs: count("handoffs WHERE closed_at IS NULL AND waits_from IS NOT NULL")?,
                stuck_sends: count(&format!("({stuck}) stuck"))?,
                retried_sends: count(&retried)?,
            })
        };
        self.db.read(read).await
    }
}

fn failed_turns(db: &Connection, since: Millis) -> Result<Vec<FailedTurns>> {
    let inbox = db.dialect().indexed("inbox", "inbox_by_outcome");
    let sql = format!(
        "SELECT {COLUMNS} FROM {inbox}
         WHERE outcome = 'failed' AND outcome != 'replied' AND {IS_RECENT} ORDER BY id DESC"
    );
    let (last_id, _) = last_left_out(db)?;
    let mut by_profile = BTreeMap::<_, Vec<_>>::new();
    for failed in db.all(&sql, (since.0, last_id), ended)? {
        by_profile
            .entry(failed.profile.clone())
            .or_default()
            .push(failed);
    }

    let sql = format!(
        "SELECT id FROM {}
         WHERE id > $1 AND outcome IN ('replied', 'withheld') AND substr(lane, 1, length($2)) = $2
         ORDER BY id DESC LIMIT 1",
        db.dialect().not_indexed("inbox")
    );
    let mut streaks = Vec::new();
    for (profile, mut failures) in by_profile {
        let oldest = failures.last().map_or(0, |failed| failed.id.get());
        let answered: Option<i64> = db.value(&sql, (oldest, SessionKey::prefix_of(&profile)))?;
        failures.retain(|failed| Some(failed.id.get()) > answered);
        if let Some(latest) = failures.first() {
            streaks.push(FailedTurns {
                profile,
                count: failures.len(),
                latest: latest.id,
            });
        }
    }
    Ok(streaks)
}

/// The id and the time of the newest message that is too far back for the figures. The rows are
/// counted, because each duplicate that a platform sends leaves a gap in the ids.
fn last_left_out(db: &Connection) -> Result<(i64, Millis)> {
    let sql = "SELECT id, accepted_at FROM inbox ORDER BY id DESC LIMIT 1 OFFSET $1";
    let found = db.first(sql, [MAX_MESSAGES], |row| row.tuple())?;
    let (id, at) = found.unwrap_or_default();
    Ok((id, Millis(at)))
}

fn ended(row: &Row) -> Result<Ended> {
    Ok(Ended {
        id: InboxId::new(row.get(0)?),
        profile: SessionKey::new(row.get::<String>(1)?).profile().to_owned(),
        outcome: row.get::<Word<_>>(2)?.0,
        accepted_at: Millis(row.get(3)?),
        finished_at: Millis(row.get(4)?),
    })
}
