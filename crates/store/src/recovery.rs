//! Recovery after a crash or a restore, and finding the message that causes crashes.

use lanegate_core::{Account, InboxId, Platform, WEBHOOK_PLATFORM};

use crate::db::Connection;
use crate::{Result, Scope, Store, schedules, turns};

/// One crash is bad luck. A message that was pending through this many may be their cause.
const CRASHES_TO_SUSPECT: u32 = 2;
pub(crate) const SOLO_RUNS_TO_BLAME: u32 = 2;
/// Matches the pending messages that may have caused a crash, because they did more than wait.
pub(crate) const WAS_AT_WORK: &str =
    "NOT is_idle AND NOT EXISTS (SELECT 1 FROM turns WHERE inbox_id = inbox.id AND is_parked)";
/// Takes back the solo run of each message that was only waiting for the model.
pub(crate) const ACQUIT_IDLE: &str = "UPDATE inbox SET solo_runs = solo_runs - 1
                                      WHERE outcome IS NULL AND is_idle AND solo_runs > 0";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CrashRecord {
    /// Crashes while the message was pending, and was not just waiting for a person or the model.
    pub crashes: u32,
    /// Runs that it began as the only suspect, and did not finish.
    pub solo_runs: u32,
    /// Whether its turn began something that must not happen twice.
    pub side_effects: bool,
}

impl CrashRecord {
    pub fn is_suspect(self) -> bool {
        self.crashes >= CRASHES_TO_SUSPECT
    }

    /// Whether crashes have gone on for so long that finding their cause matters more than a quick
    /// recovery.
    pub fn is_in_crash_loop(self) -> bool {
        self.crashes >= 2 * CRASHES_TO_SUSPECT
    }

    pub fn is_culprit(self) -> bool {
        self.solo_runs >= SOLO_RUNS_TO_BLAME
    }

    /// Whether even the notice about it has killed the process.
    pub fn is_untellable(self) -> bool {
        self.solo_runs >= 2 * SOLO_RUNS_TO_BLAME
    }
}

/// What was under way in a backup that has been restored.
#[derive(Clone, Copy, Debug)]
pub struct Restored {
    /// How many messages had no outcome.
    pub unfinished: usize,
    /// How many webhook requests were waiting for their adapter.
    pub deleted_requests: usize,
    /// How many timers, reminders and runs of schedules had fallen due.
    pub past_timers: usize,
}

impl Store {
    /// Marks the scope as running, and says whether its last process crashed.
    pub async fn begin_run(&self, scope: Scope) -> Result<bool> {
        self.db
            .write_unsynced(move |db| begin_run(db, scope.as_str()))
            .await
    }

    /// Records a clean stop.
    pub async fn end_run(&self, scope: Scope) -> Result<()> {
        self.db
            .write(move |db| {
                // A console may never be opened again, so the gateway takes over the webhooks that
                // it leaves.
                db.run(
                    "UPDATE outbox SET scope = $2, account = $3
                     WHERE scope = $1 AND $1 != $2 AND platform = $4
                       AND state IN ('pending', 'failed', 'held')",
                    (
                        scope.as_str(),
                        Scope::gateway().as_str(),
                        Account::DEFAULT_NAME,
                        WEBHOOK_PLATFORM,
                    ),
                )?;
                db.run("DELETE FROM running WHERE scope = $1", [scope.as_str()])
            })
            .await
    }

    pub async fn mark_solo_run(&self, id: InboxId) -> Result<()> {
        let sql = "UPDATE inbox SET solo_runs = solo_runs + 1 WHERE id = $1";
        self.db.write(move |db| db.run(sql, [id.get()])).await
    }

    /// For when suspects stop waiting for each other, so that a crash would prove nothing about any
    /// one of them.
    pub async fn clear_solo_runs(&self, scope: Scope) -> Result<()> {
        let sql = "UPDATE inbox SET solo_runs = 0
                   WHERE scope = $1 AND outcome IS NULL AND solo_runs > 0
                     AND ($2 IS NULL OR node = $2)";
        let node = self.node();
        self.db
            .write(move |db| db.run(sql, (scope.as_str(), node)))
            .await
    }

    /// Whether a message was unfinished in a backup that has been restored.
    pub async fn is_restored(&self, id: InboxId) -> Result<bool> {
        let sql = "SELECT 1 FROM inbox WHERE id = $1 AND is_restored";
        self.db.read(move |db| db.exists(sql, [id.get()])).await
    }

    /// After a restore, what has happened since the backup is unknown, and must not happen again.
    ///
    /// The cursors of the platforms `with_history` are dropped, so that their history is read from
    /// now on. Stored webhook requests are deleted, because they would run as new messages.
    /// Journals are deleted too, so that an old approval cannot be given again, and so are the
    /// timers that are due.
    pub async fn note_restore(&self, with_history: Vec<Platform>) -> Result<Restored> {
        self.db
            .write(move |db| {
                for platform in &with_history {
                    db.run(
                        "DELETE FROM cursors WHERE platform = $1",
                        [platform.as_str()],
                    )?;
                }
                turns::void_all(db)?;
                let mark = "UPDATE inbox SET is_restored = TRUE WHERE outcome IS NULL";
                Ok(Restored {
                    unfinished: db.change(mark, ())?,
                    deleted_requests: db.change("DELETE FROM relayed", ())?,
                    past_timers: schedules::void_past_timers(db)?,
                })
            })
            .await
    }

    /// Marks a turn's messages. Returns false if the turn has been cancelled or
    /// [restored](Self::is_restored), and must do nothing more.
    pub async fn mark_side_effects(&self, id: InboxId, merged: Vec<InboxId>) -> Result<bool> {
        let sql = "UPDATE inbox SET side_effects = TRUE
                   WHERE id = $1 AND finished_at IS NULL AND NOT is_restored";
        self.db
            .write(move |db| {
                if db.change(sql, [id.get()])? == 0 {
                    return Ok(false);
                }
                for id in merged {
                    db.run(sql, [id.get()])?;
                }
                Ok(true)
            })
            .await
    }
}

fn begin_run(db: &Connection, scope: &str) -> Result<bool> {
    let crashed = db.change(
        "INSERT INTO running VALUES ($1) ON CONFLICT DO NOTHING",
        [scope],
    )? == 0;
    if crashed {
        db.run(&format!("{ACQUIT_IDLE} AND scope = $1"), [scope])?;
        let sql = format!(
            "UPDATE inbox SET crashes = crashes + 1
             WHERE scope = $1 AND outcome IS NULL AND {WAS_AT_WORK}"
        );
        db.run(&sql, [scope])?;
    }
    db.run("DELETE FROM budget_holds WHERE scope = $1", [scope])?;
    let sql = "UPDATE inbox SET is_idle = FALSE WHERE scope = $1 AND outcome IS NULL AND is_idle";
    db.run(sql, [scope])?;
    // A clean stop clears every suspect. A culprit clears the others.
    let culprit = "SELECT 1 FROM inbox WHERE scope = $1 AND outcome IS NULL AND solo_runs >= $2";
    if !crashed || db.exists(culprit, (scope, SOLO_RUNS_TO_BLAME))? {
        db.run(
            "UPDATE inbox SET crashes = 0, solo_runs = 0
             WHERE scope = $1 AND outcome IS NULL AND crashes > 0 AND (solo_runs < $2 OR NOT $3)",
            (scope, SOLO_RUNS_TO_BLAME, crashed),
        )?;
    }
    Ok(crashed)
}
