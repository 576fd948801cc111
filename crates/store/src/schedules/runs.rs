//! Begins and ends the runs of schedules and reminders.
//!
//! A run is a message. It enters the inbox in the transaction that advances its timer, so it begins
//! once, however many nodes see that timer and wherever a process dies.

use std::sync::Arc;

use lanegate_core::{InboxId, Outcome};
use lanegate_schedules::Rule;
use lanegate_util::Millis;

use super::{COLUMNS, StoredSchedule, find, pause, remove, set_next, stored};
use crate::commit::enqueue;
use crate::db::{Connection, Row, Word};
use crate::{Arrival, Commit, Hint, Intake, Result, Send, Store, TimerOwner, inbox};

/// The `firing` of the timer for a run that the operator has asked for.
const ON_REQUEST: &str = "requested";
/// The rows of the outbox that hold a run's answer. The `||` keeps SQLite to the index by message.
const UNSENT_REPLY: &str = "kind = 'reply' AND state || '' IN ('pending', 'held', 'failed')";

/// A timer of a schedule that is due.
#[derive(Clone, Debug)]
pub struct DueRun {
    pub of: StoredSchedule,
    pub due_at: Millis,
    pub is_requested: bool,
}

/// What is to be done about a [`DueRun`].
#[derive(Clone, Debug)]
pub struct Firing {
    pub due: DueRun,
    /// The run's message, unless the run is skipped.
    pub arrival: Option<Arrival>,
    pub missed: u32,
    /// How many runs are missed if the last one is still going.
    pub missed_if_running: u32,
    pub next_at: Option<Millis>,
}

/// A run that has an outcome, and whose sends have ended.
#[derive(Clone, Debug)]
pub struct EndedRun {
    pub of: StoredSchedule,
    pub inbox_id: InboxId,
    pub outcome: Outcome,
    /// Whether a part of its answer has been given up.
    pub is_undelivered: bool,
    pub is_over_budget: bool,
}

/// What an [`EndedRun`] means for its schedule.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub run: EndedRun,
    /// The number of failures in a row from now on.
    pub failures: u32,
    pub pauses: bool,
    pub notices: Vec<Send>,
}

impl Store {
    /// Has the gateway run a schedule at once, even a paused one. Its other runs stay as they are.
    pub async fn request_run(&self, id: String) -> Result<()> {
        let sql = "INSERT INTO timers (owner, key, firing, due_at)
                   SELECT owner, id, $2, $3 FROM schedules WHERE id = $1
                   ON CONFLICT DO NOTHING";
        self.db
            .take_in(move |db| db.run(sql, (id, ON_REQUEST, Millis::now().0)))
            .await
    }

    /// Whether a run's message has no outcome yet, or its answer is still on its way.
    pub async fn is_run_going(&self, id: InboxId) -> Result<bool> {
        let sql = format!(
            "SELECT 1 FROM inbox WHERE id = $1 AND finished_at IS NULL
             UNION ALL
             SELECT 1 FROM outbox
             WHERE inbox_id = $1 AND {UNSENT_REPLY} AND state != 'failed' AND not_before < $2"
        );
        self.db
            .read(move |db| db.exists(&sql, (id.get(), Millis::FOREVER.0)))
            .await
    }

    /// The owner's runs that are due, beginning with the one that is the most overdue.
    pub async fn due_runs(&self, owner: TimerOwner, limit: u32) -> Result<Vec<DueRun>> {
        let sql = format!(
            "SELECT {COLUMNS}, due.due_at, due.firing = $4
             FROM (SELECT * FROM timers WHERE owner = $1 AND due_at >= 0 AND due_at <= $2
                   ORDER BY due_at LIMIT $3) due
             CROSS JOIN schedules WHERE schedules.id = due.key ORDER BY due.due_at"
        );
        let read = |row: &Row| {
            Ok(DueRun {
                of: stored(row)?,
                due_at: Millis(row.get(11)?),
                is_requested: row.get(12)?,
            })
        };
        self.db
            .read(move |db| db.all(&sql, (owner.0, Millis::now().0, limit, ON_REQUEST), read))
            .await
    }

    /// How many of the owner's latest runs need the agent. One that is parked, or behind another
    /// message, may wait for days, and is not counted.
    pub async fn busy_runs(&self, owner: TimerOwner) -> Result<u32> {
        let sql = "SELECT count(*)
                   FROM (SELECT last_run FROM schedules WHERE owner = $1 AND is_running
                         ORDER BY last_run DESC LIMIT 1000) latest
                   CROSS JOIN inbox
                   WHERE inbox.id = last_run AND finished_at IS NULL
                     AND (SELECT 1 FROM inbox ahead
                          WHERE ahead.lane = inbox.lane AND ahead.id < inbox.id
                            AND ahead.outcome IS NULL LIMIT 1) IS NULL
                     AND (SELECT 1 FROM turns WHERE turns.inbox_id = inbox.id AND is_parked
                          LIMIT 1) IS NULL";
        self.db
            .read(move |db| Ok(db.value(sql, [owner.0])?.unwrap_or(0)))
            .await
    }

    /// Advances the timers, and puts the runs into the inbox.
    pub async fn fire(&self, owner: TimerOwner, firings: Vec<Firing>) -> Result<()> {
        let fire_all = move |db: &Connection| {
            for firing in firings {
                fire(db, &owner, firing)?;
            }
            Ok(())
        };
        self.db.take_in(fire_all).await?;
        self.hint(Hint::Inbox);
        Ok(())
    }

    pub async fn ended_runs(&self, owner: TimerOwner, limit: u32) -> Result<Vec<EndedRun>> {
        // A message that is gone has been erased.
        let sql = format!(
            "SELECT {COLUMNS}, coalesce(outcome, 'cancelled'),
                    (SELECT 1 FROM outbox WHERE inbox_id = last_run AND {UNSENT_REPLY}
                     LIMIT 1) IS NOT NULL,
                    coalesce(budget_state IN ('refused', 'stopped'), FALSE)
             FROM schedules LEFT JOIN inbox ON inbox.id = last_run
             WHERE owner = $1 AND is_running AND (inbox.id IS NULL OR finished_at IS NOT NULL)
               AND (SELECT 1 FROM outbox
                    WHERE inbox_id = last_run AND {UNSENT_REPLY} AND state != 'failed'
                      AND not_before < $3
                    LIMIT 1) IS NULL
             ORDER BY last_run LIMIT $2"
        );
        let read = |row: &Row| {
            Ok(EndedRun {
                of: stored(row)?,
                inbox_id: InboxId::new(row.get(7)?),
                outcome: row.get::<Word<_>>(11)?.0,
                is_undelivered: row.get(12)?,
                is_over_budget: row.get(13)?,
            })
        };
        self.db
            .read(move |db| db.all(&sql, (owner.0, limit, Millis::FOREVER.0), read))
            .await
    }

    /// Records the ends of runs. Each counts once, even if several nodes have seen it.
    pub async fn end_runs(&self, verdicts: Vec<Verdict>) -> Result<()> {
        let notices = Commit {
            sends: verdicts
                .iter()
                .flat_map(|verdict| verdict.notices.clone())
                .collect(),
            ..Commit::default()
        };
        let verdicts = Arc::new(verdicts);
        let end_all = move |db: &Connection| {
            for verdict in verdicts.iter() {
                end(db, verdict)?;
            }
            Ok(())
        };
        let locks = self.db.locks(|| notices.locks());
        self.db.write_locked(locks, false, end_all).await
    }
}

fn fire(db: &Connection, owner: &TimerOwner, firing: Firing) -> Result<()> {
    let Firing {
        due,
        arrival,
        missed,
        missed_if_running,
        next_at,
    } = firing;
    let id = &due.of.id;
    let sql = "DELETE FROM timers WHERE owner = $1 AND key = $2 AND firing = $3 AND due_at = $4";
    let which = if due.is_requested { ON_REQUEST } else { "" };
    if db.change(sql, (&owner.0, id, which, due.due_at.0))? == 0 {
        return Ok(());
    }
    if !due.is_requested {
        set_next(db, id, next_at)?;
    }
    let is_running = find(db, id)?.is_some_and(|found| found.is_running);
    let missed = if is_running {
        missed_if_running
    } else {
        missed
    };
    if !is_running && let Some(arrival) = arrival {
        begin(db, id, arrival)?;
    }
    let sql = "UPDATE schedules SET missed = missed + $2 WHERE id = $1";
    db.run(sql, (id, missed))
}

/// Does nothing if the message is a duplicate, as after the clock has been set back.
fn begin(db: &Connection, id: &str, arrival: Arrival) -> Result<()> {
    let message = arrival.message.clone();
    let account = message.source().account();
    let intake = Intake {
        arrivals: vec![arrival],
        ..Intake::new(account.clone())
    };
    let (count, _) = inbox::take_in(db, &intake)?;
    if count == 0 {
        return Ok(());
    }
    let sql = "UPDATE schedules
               SET runs = runs + 1, is_running = TRUE, last_run_at = $2, last_outcome = NULL,
                   last_run = (SELECT inbox.id FROM inbox
                               WHERE chat_id = $3 AND inbox.platform = $4 AND inbox.account = $5
                                 AND dedupe_key = $6)
               WHERE id = $1";
    let params = (
        id,
        Millis::now().0,
        message.source().chat_id(),
        account.platform().as_str(),
        account.name(),
        message.dedupe_key(),
    );
    db.run(sql, params)
}

fn end(db: &Connection, verdict: &Verdict) -> Result<()> {
    let run = &verdict.run;
    let id = &run.of.id;
    let sql = "UPDATE schedules SET is_running = FALSE, last_outcome = $3, failures = $4
               WHERE id = $1 AND last_run = $2 AND is_running";
    let params = (id, run.inbox_id.get(), run.result(), verdict.failures);
    if db.change(sql, params)? == 0 {
        return Ok(());
    }
    let began_at = run.of.last_run.map(|(_, at)| at);
    let is_spent = match run.of.schedule.rule {
        Rule::Once(at) if Some(at) <= began_at => true,
        _ => run.of.next_at.is_none() && run.of.paused_by.is_none(),
    };
    if is_spent {
        return remove(db, id);
    }
    if verdict.pauses {
        pause(db, id, "failures")?;
    }
    for send in &verdict.notices {
        enqueue(db, send, Millis::now())?;
    }
    Ok(())
}

impl EndedRun {
    /// One word for how it has ended.
    pub fn result(&self) -> String {
        if self.is_undelivered {
            "undelivered".to_owned()
        } else {
            self.outcome.to_string()
        }
    }
}
