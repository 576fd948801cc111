//! The config's schedules and people's reminders. The next run of each is a row of `timers`.

mod runs;

use std::collections::BTreeMap;

use lanegate_core::{Account, InboxId, RunKind};
use lanegate_schedules::Schedule;
use lanegate_util::Millis;
use serde::Deserialize;

pub use self::runs::{DueRun, EndedRun, Firing, Verdict};
use crate::db::{Connection, Json, Row, Word};
use crate::{Result, Scope, Store, TimerOwner};

const REWOUND_AT_ONCE: usize = 100;

/// The columns that [`stored`] reads.
const COLUMNS: &str = "
    schedules.id, definition, paused_by, runs, missed, failures, is_running, last_run, last_run_at,
    last_outcome,
    (SELECT due_at FROM timers next
     WHERE next.owner = schedules.owner AND next.key = schedules.id AND next.firing = '')";

#[derive(Clone, Debug)]
pub struct StoredSchedule {
    /// A schedule's name, or a reminder's id.
    pub id: String,
    pub schedule: Schedule,
    pub paused_by: Option<PausedBy>,
    pub runs: i64,
    pub missed: i64,
    /// How many of its latest runs have failed in a row.
    pub failures: u32,
    pub is_running: bool,
    /// The message of its last run, and when that began.
    pub last_run: Option<(InboxId, Millis)>,
    pub last_outcome: Option<String>,
    pub next_at: Option<Millis>,
}

impl StoredSchedule {
    /// Stands for a schedule of the config that no gateway has stored yet.
    pub fn unstarted(id: String, schedule: Schedule) -> Self {
        Self {
            id,
            schedule,
            paused_by: None,
            runs: 0,
            missed: 0,
            failures: 0,
            is_running: false,
            last_run: None,
            last_outcome: None,
            next_at: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PausedBy {
    Operator,
    Failures,
}

impl Store {
    /// Makes the stored schedules those of the config. A run that is due stays due.
    pub async fn apply_schedules(&self, wanted: BTreeMap<String, Schedule>) -> Result<()> {
        if wanted.is_empty() && self.db.read(of_config).await?.is_empty() {
            return Ok(());
        }
        self.db.take_in(move |db| apply(db, wanted)).await
    }

    /// Stores a reminder. Gives false if its owner has `limit` of them already.
    pub async fn add_reminder(&self, id: String, reminder: Schedule, limit: u32) -> Result<bool> {
        let add = move |db: &Connection| {
            let source = reminder.source();
            let sql = "SELECT count(*) FROM schedules WHERE user_id = $1 AND platform = $2";
            let count = db.value(sql, (source.user_id(), source.platform().as_str()))?;
            if count >= Some(limit) {
                return Ok(false);
            }
            let owner = TimerOwner::reminders(&Scope::of(&source.route()));
            insert(db, &owner, &id, &reminder)?;
            Ok(true)
        };
        self.db.take_in(add).await
    }

    /// The config's schedules, and then the oldest reminders.
    pub async fn schedules(&self, limit: u32) -> Result<Vec<StoredSchedule>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM schedules ORDER BY user_id IS NOT NULL, created_at, id LIMIT $1"
        );
        self.db.read(move |db| db.all(&sql, [limit], stored)).await
    }

    pub async fn schedule(&self, id: String) -> Result<Option<StoredSchedule>> {
        self.db.read(move |db| find(db, &id)).await
    }

    /// One person's reminders on an account, and with `with_others` everyone else's after those.
    pub async fn reminders(
        &self,
        account: Account,
        user_id: String,
        with_others: bool,
        limit: u32,
    ) -> Result<Vec<StoredSchedule>> {
        let whose = if with_others {
            "user_id IS NOT NULL"
        } else {
            "user_id = $3"
        };
        let sql = format!(
            "SELECT {COLUMNS} FROM schedules WHERE platform = $1 AND account = $2 AND {whose}
             ORDER BY user_id != $3, created_at, id LIMIT $4"
        );
        let find = move |db: &Connection| {
            let params = (account.platform().as_str(), account.name(), user_id, limit);
            db.all(&sql, params, stored)
        };
        self.db.read(find).await
    }

    pub async fn remove_schedule(&self, id: String) -> Result<()> {
        self.db.take_in(move |db| remove(db, &id)).await
    }

    pub async fn pause_schedule(&self, id: String) -> Result<()> {
        self.db.take_in(move |db| pause(db, &id, "operator")).await
    }

    /// Ends a pause, and gives the time of the next run. The runs of the pause are not made up for.
    pub async fn resume_schedule(&self, id: String) -> Result<Option<Millis>> {
        let resume = move |db: &Connection| {
            let Some(found) = find(db, &id)? else {
                return Ok(None);
            };
            if found.paused_by.is_none() {
                return Ok(found.next_at);
            }
            let sql = "UPDATE schedules SET paused_by = NULL, failures = 0 WHERE id = $1";
            db.run(sql, [&id])?;
            let next_at = found.schedule.first_run(Millis::now());
            set_next(db, &id, next_at)?;
            Ok(next_at)
        };
        self.db.take_in(resume).await
    }

    /// Brings runs forward after the system's clock has been set back. Otherwise a clock that had
    /// been a year ahead would silence them for a year.
    pub async fn rewind_schedules(&self) -> Result<()> {
        let sql = "SELECT id FROM schedules
                   WHERE user_id IS NULL OR created_at > $1 OR last_run_at > $1";
        let from_future = move |db: &Connection| db.all(sql, [Millis::now().0], |row| row.get(0));
        let ids: Vec<String> = self.db.read(from_future).await?;
        for ids in ids.chunks(REWOUND_AT_ONCE).map(<[String]>::to_vec) {
            let rewind = move |db: &Connection| {
                for id in &ids {
                    if let Some(found) = find(db, id)? {
                        bring_forward(db, &found)?;
                    }
                }
                Ok(())
            };
            self.db.take_in(rewind).await?;
        }
        Ok(())
    }
}

fn apply(db: &Connection, mut wanted: BTreeMap<String, Schedule>) -> Result<()> {
    let now = Millis::now();
    for old in of_config(db)? {
        let Some(new) = wanted.remove(&old.id) else {
            remove(db, &old.id)?;
            continue;
        };
        let account = new.source().account();
        let sql = "UPDATE schedules SET definition = $2, platform = $3, account = $4 WHERE id = $1";
        let platform = account.platform().as_str();
        db.run(sql, (&old.id, Json(&new), platform, account.name()))?;
        if new.has_same_times(&old.schedule) {
            bring_forward(db, &old)?;
        } else if old.next_at > Some(now) {
            set_next(db, &old.id, new.first_run(now))?;
        }
    }
    for (name, schedule) in wanted {
        insert(db, &TimerOwner::schedules(), &name, &schedule)?;
    }
    Ok(())
}

/// A time that has had its run gets no second one, because that run's message would be a duplicate.
fn bring_forward(db: &Connection, found: &StoredSchedule) -> Result<()> {
    let first = found.schedule.first_run(Millis::now());
    if first.is_some() && first < found.next_at {
        set_next(db, &found.id, first)?;
    }
    Ok(())
}

/// Deletes the timers that are due, because they may have fired since a backup was made. What
/// repeats goes on from now. Says how many there were.
pub(crate) fn void_past_timers(db: &Connection) -> Result<usize> {
    let now = Millis::now();
    let count = db.change("DELETE FROM timers WHERE due_at <= $1", [now.0])?;
    let sql = format!("SELECT {COLUMNS} FROM schedules WHERE paused_by IS NULL");
    for found in db.all(&sql, (), stored)? {
        match found.next_at {
            Some(_) => {}
            None if found.schedule.rule.repeats() => {
                set_next(db, &found.id, found.schedule.first_run(now))?;
            }
            None => remove(db, &found.id)?,
        }
    }
    Ok(count)
}

fn insert(db: &Connection, owner: &TimerOwner, id: &str, schedule: &Schedule) -> Result<()> {
    let now = Millis::now();
    let source = schedule.source();
    let sql =
        "INSERT INTO schedules (id, owner, platform, account, user_id, created_at, definition)
               VALUES ($1, $2, $3, $4, $5, $6, $7)";
    let params = (
        id,
        &owner.0,
        source.platform().as_str(),
        source.account().name(),
        source
            .user_id()
            .filter(|_| schedule.kind == RunKind::Reminder),
        now.0,
        Json(schedule),
    );
    db.run(sql, params)?;
    set_next(db, id, schedule.first_run(now))
}

fn remove(db: &Connection, id: &str) -> Result<()> {
    let sql = "DELETE FROM timers
               WHERE owner = (SELECT owner FROM schedules WHERE id = $1) AND key = $1";
    db.run(sql, [id])?;
    db.run("DELETE FROM schedules WHERE id = $1", [id])
}

fn pause(db: &Connection, id: &str, by: &str) -> Result<()> {
    let sql = "UPDATE schedules SET paused_by = $2 WHERE id = $1";
    db.run(sql, (id, by))?;
    set_next(db, id, None)
}

/// Sets or deletes the timer of the next run.
fn set_next(db: &Connection, id: &str, next_at: Option<Millis>) -> Result<()> {
    let Some(next_at) = next_at else {
        let sql = "DELETE FROM timers
                   WHERE owner = (SELECT owner FROM schedules WHERE id = $1) AND key = $1
                     AND firing = ''";
        return db.run(sql, [id]);
    };
    let sql = "INSERT INTO timers (owner, key, due_at)
               SELECT owner, id, $2 FROM schedules WHERE id = $1
               ON CONFLICT (owner, key, firing) DO UPDATE SET due_at = $2";
    db.run(sql, (id, next_at.0))
}

fn find(db: &Connection, id: &str) -> Result<Option<StoredSchedule>> {
    let sql = format!("SELECT {COLUMNS} FROM schedules WHERE id = $1");
    db.first(&sql, [id], stored)
}

fn of_config(db: &Connection) -> Result<Vec<StoredSchedule>> {
    let sql = format!("SELECT {COLUMNS} FROM schedules WHERE user_id IS NULL");
    db.all(&sql, (), stored)
}

fn stored(row: &Row) -> Result<StoredSchedule> {
    let Json(schedule) = row.get(1)?;
    let last_run = row.get::<Option<_>>(7)?.map(InboxId::new);
    Ok(StoredSchedule {
        id: row.get(0)?,
        schedule,
        paused_by: row.get::<Option<_>>(2)?.map(|Word(by)| by),
        runs: row.get(3)?,
        missed: row.get(4)?,
        failures: row.get(5)?,
        is_running: row.get(6)?,
        last_run: last_run.zip(row.get::<Option<_>>(8)?.map(Millis)),
        last_outcome: row.get(9)?,
        next_at: row.get::<Option<_>>(10)?.map(Millis),
    })
}
