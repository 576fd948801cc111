//! The table of timers, and those of its rows that belong to plugins.
//!
//! On PostgreSQL, the index by time is only for queries that say `due_at >= 0`. The planner would
//! otherwise use it to look up a key, by reading all of an owner's timers.

use lanegate_core::Timer;
use lanegate_util::Millis;

use crate::commit::claim_key;
use crate::db::{Connection, Row};
use crate::{RETENTION, Result, Scope, Store};

/// The columns that [`timer`] reads.
const COLUMNS: &str = "key, id, set_for, value, attempts";

/// Whose timers these are. Each owner's timers fire in order, and wait for no other owner's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TimerOwner(pub(crate) String);

impl TimerOwner {
    pub fn schedules() -> Self {
        Self("schedules".to_owned())
    }

    /// Finalize hooks that were cut. A console may never be opened again, so any process runs them.
    pub fn finalize_hooks() -> Self {
        Self("finalize".to_owned())
    }

    pub fn reminders(scope: &Scope) -> Self {
        Self(format!("reminders {}", scope.as_str()))
    }

    pub fn plugin(scope: &Scope, profile: &str, plugin: &str) -> Self {
        Self(format!("plugin {} {profile} {plugin}", scope.as_str()))
    }
}

/// A summary of one plugin's timers in one profile.
#[derive(Debug)]
pub struct PluginTimers {
    pub plugin: String,
    pub profile: String,
    pub count: u32,
    /// How many of them have fired, and have not succeeded yet.
    pub unfinished: u32,
    pub next_at: Millis,
}

/// What one owner has to do.
#[derive(Debug)]
pub struct Agenda {
    pub owner: TimerOwner,
    pub next_at: Option<Millis>,
    /// Whether it has schedules whose last run has not been seen to end.
    pub has_runs: bool,
}

impl Store {
    /// Finds each owner's next timer. This costs the same however many are waiting.
    pub async fn agendas(&self, owners: Vec<TimerOwner>) -> Result<Vec<Agenda>> {
        let owners: Vec<String> = owners.into_iter().map(|owner| owner.0).collect();
        let find = move |db: &Connection| {
            let list = db.dialect().list("$1");
            let sql = format!(
                "SELECT name,
                        (SELECT due_at FROM timers WHERE owner = name AND due_at >= 0
                         ORDER BY due_at LIMIT 1),
                        (SELECT 1 FROM schedules WHERE owner = name AND is_running
                         ORDER BY last_run LIMIT 1) IS NOT NULL
                 FROM (SELECT value AS name FROM {list}) owners"
            );
            db.all(&sql, [owners], |row| {
                Ok(Agenda {
                    owner: TimerOwner(row.get(0)?),
                    next_at: row.get::<Option<_>>(1)?.map(Millis),
                    has_runs: row.get(2)?,
                })
            })
        };
        self.db.read(find).await
    }

    /// Stores a timer in place of any that waits under its key. One that is firing stays.
    ///
    /// A hook that fails may set the same timer again, days later. With `only_once`, that does
    /// nothing if the timer has fired or been replaced meanwhile.
    pub async fn set_timer(&self, owner: TimerOwner, timer: Timer, only_once: bool) -> Result<()> {
        let write = move |db: &Connection| {
            if only_once && !claim(db, &timer.id)? && !is_waiting(db, &owner, &timer)? {
                return Ok(());
            }
            set(db, &owner, &timer)
        };
        self.db.write(write).await
    }

    /// Deletes the timer under a key, and any that is to be tried again. Says whether there was one.
    pub async fn cancel_timer(&self, owner: TimerOwner, key: String) -> Result<bool> {
        let cancel = move |db: &Connection| {
            // The hook that has set it may want to set it again.
            let sql = "DELETE FROM send_keys
                       WHERE key = (SELECT 'timer ' || id FROM timers
                                    WHERE owner = $1 AND key = $2 AND firing = '')";
            db.run(sql, (&owner.0, &key))?;
            let sql = "DELETE FROM timers WHERE owner = $1 AND key = $2";
            Ok(db.change(sql, (&owner.0, &key))? > 0)
        };
        self.db.write(cancel).await
    }

    pub async fn timers(&self, owner: TimerOwner, prefix: String) -> Result<Vec<Timer>> {
        // No key sorts behind the last character of Unicode, so this range has the whole prefix.
        let end = format!("{prefix}{}", char::MAX);
        let sql = format!(
            "SELECT {COLUMNS} FROM timers
             WHERE owner = $1 AND key >= $2 AND key <= $3 AND firing = ''
             ORDER BY key LIMIT 10000"
        );
        self.db
            .read(move |db| db.all(&sql, (owner.0, prefix, end), timer))
            .await
    }

    /// Takes the owner's timer that is the most overdue, and counts the attempt. From then on its
    /// key is free for another timer.
    ///
    /// The row stays until [`end_firing`](Self::end_firing). `after_crash` gives the time at which
    /// it fires again, if the process dies first. In a cluster, only one node gets an owner's timers.
    pub async fn begin_firing(
        &self,
        owner: TimerOwner,
        after_crash: fn(&Timer) -> Option<Millis>,
    ) -> Result<Option<Timer>> {
        let node = self.db.node();
        let begin = move |db: &Connection| {
            if let Some(node) = node
                && !holds(db, &owner, node)?
            {
                return Ok(None);
            }
            let sql = format!(
                "SELECT {COLUMNS}, firing FROM timers
                 WHERE owner = $1 AND due_at >= 0 AND due_at <= $2 ORDER BY due_at LIMIT 1"
            );
            let read = |row: &Row| Ok((timer(row)?, row.get::<String>(5)?));
            let Some((mut timer, firing)) = db.first(&sql, (&owner.0, Millis::now().0), read)?
            else {
                return Ok(None);
            };
            if firing.is_empty() {
                // A hook that ran twice has set it twice, and the first is still being tried.
                end(db, &owner, &timer)?;
            }
            timer.attempt += 1;
            let sql = "UPDATE timers SET firing = id, attempts = $5, due_at = coalesce($6, due_at)
                       WHERE owner = $1 AND key = $2 AND firing = $3 AND id = $4";
            let again_at = after_crash(&timer).map(|at| at.0);
            let params = (
                &owner.0,
                &timer.key,
                firing,
                &timer.id,
                timer.attempt,
                again_at,
            );
            Ok((db.change(sql, params)? > 0).then_some(timer))
        };
        self.db.write_unsynced(begin).await
    }

    /// Deletes a timer that has fired.
    pub async fn end_firing(&self, owner: TimerOwner, timer: Timer) -> Result<()> {
        self.db
            .write_unsynced(move |db| end(db, &owner, &timer))
            .await
    }

    /// Has a timer whose hook has failed fire again.
    pub async fn repeat_firing(&self, owner: TimerOwner, timer: Timer, at: Millis) -> Result<()> {
        let sql = "UPDATE timers SET due_at = $4 WHERE owner = $1 AND key = $2 AND firing = $3";
        self.db
            .write_unsynced(move |db| db.run(sql, (owner.0, timer.key, timer.id, at.0)))
            .await
    }

    /// Lets another node fire an owner's timers.
    pub async fn release_timers(&self, owner: TimerOwner) -> Result<()> {
        let Some(node) = self.db.node() else {
            return Ok(());
        };
        let sql = "DELETE FROM placements WHERE chat = $1 AND node = $2";
        self.db
            .write_unsynced(move |db| db.run(sql, (owner.0, node)))
            .await
    }

    /// Counts the timers of the gateway's plugins. It reads all of them.
    pub async fn plugin_timers(&self) -> Result<Vec<PluginTimers>> {
        let sql = "SELECT owner, count(*), count(nullif(firing, '')), min(due_at) FROM timers
                   WHERE owner LIKE 'plugin gateway %' GROUP BY owner ORDER BY owner";
        let read = |row: &Row| {
            let owner: String = row.get(0)?;
            let (profile, plugin) = profile_and_plugin(&owner);
            Ok(PluginTimers {
                plugin: plugin.to_owned(),
                profile: profile.to_owned(),
                count: row.get(1)?,
                unfinished: row.get(2)?,
                next_at: Millis(row.get(3)?),
            })
        };
        self.db.read(move |db| db.all(sql, (), read)).await
    }
}

/// The plugins and keys of the timers that contain `word`.
pub(crate) fn mentioning(db: &Connection, word: &str) -> Result<Vec<(String, String)>> {
    let position = db.dialect().position_function();
    let sql = format!(
        "SELECT owner, key FROM timers
         WHERE id IS NOT NULL AND ({position}(key, $1) > 0 OR {position}(value, $1) > 0) LIMIT 1000"
    );
    db.all(&sql, [word], |row| {
        let owner: String = row.get(0)?;
        Ok((profile_and_plugin(&owner).1.to_owned(), row.get(1)?))
    })
}

pub(crate) fn set(db: &Connection, owner: &TimerOwner, timer: &Timer) -> Result<()> {
    let sql = "INSERT INTO timers (owner, key, id, due_at, set_for, value)
               VALUES ($1, $2, $3, $4, $4, $5)
               ON CONFLICT (owner, key, firing)
               DO UPDATE SET id = $3, due_at = $4, set_for = $4, value = $5";
    let due_at = timer.due_at.0.max(0);
    db.run(sql, (&owner.0, &timer.key, &timer.id, due_at, &timer.json))
}

/// Takes apart the name that [`TimerOwner::plugin`] makes.
fn profile_and_plugin(owner: &str) -> (&str, &str) {
    let mut words = owner.splitn(4, ' ').skip(2);
    let profile = words.next().unwrap_or_default();
    (profile, words.next().unwrap_or_default())
}

/// Gives an owner's timers to this node, unless a living one has them. Says whether it has them.
fn holds(db: &Connection, owner: &TimerOwner, node: i64) -> Result<bool> {
    let sql = "INSERT INTO placements VALUES ($1, $2)
               ON CONFLICT (chat) DO UPDATE SET node = $2
               WHERE placements.node NOT IN (SELECT id FROM nodes)";
    db.run(sql, (&owner.0, node))?;
    let sql = "SELECT 1 FROM placements WHERE chat = $1 AND node = $2";
    db.exists(sql, (&owner.0, node))
}

/// Records that a timer has been set. Says whether that is the first time.
fn claim(db: &Connection, id: &str) -> Result<bool> {
    claim_key(db, &format!("timer {id}"), RETENTION, Millis::now())
}

fn is_waiting(db: &Connection, owner: &TimerOwner, timer: &Timer) -> Result<bool> {
    let sql = "SELECT 1 FROM timers WHERE owner = $1 AND key = $2 AND firing = '' AND id = $3";
    db.exists(sql, (&owner.0, &timer.key, &timer.id))
}

fn end(db: &Connection, owner: &TimerOwner, timer: &Timer) -> Result<()> {
    let sql = "DELETE FROM timers WHERE owner = $1 AND key = $2 AND firing = $3";
    db.run(sql, (&owner.0, &timer.key, &timer.id))
}

fn timer(row: &Row) -> Result<Timer> {
    let mut timer = Timer::new(row.get(0)?, row.get(1)?, Millis(row.get(2)?), row.get(3)?);
    timer.attempt = row.get(4)?;
    Ok(timer)
}
