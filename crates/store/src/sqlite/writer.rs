//! Commits each group as one transaction.

use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;

use super::Sqlite;
use crate::db::{Groups, Job, OutageLog, Session};
use crate::{Result, StoreError};

/// Writes half a MiB, and leaves no row.
const TRIAL_WRITE: &str = "BEGIN IMMEDIATE;
                           INSERT INTO send_keys VALUES (hex(zeroblob(262144)), 0);
                           DELETE FROM send_keys WHERE key = hex(zeroblob(262144));
                           COMMIT";
const TRIAL_GAP: Duration = Duration::from_secs(1);

struct Writer<'a> {
    db: &'a Sqlite,
    groups: Groups,
    /// Whether the connection syncs its commits at present.
    is_synced: bool,
    outage: OutageLog,
    last_failed_trial: Option<Instant>,
}

pub(super) fn run(db: &Sqlite, groups: Groups) {
    let mut writer = Writer {
        db,
        groups,
        is_synced: true,
        outage: OutageLog::default(),
        last_failed_trial: None,
    };
    while let Some(group) = writer.groups.next() {
        writer.commit(group);
    }
    // Closing would otherwise write the log into a damaged file.
    if db.errors.damage.initialized() {
        let _ = db
            .connection
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    }
}

impl Writer<'_> {
    fn commit(&mut self, mut group: Vec<Job>) {
        let result = match self.db.errors.damage.get() {
            Some(damage) => Err(damage.clone()),
            None => self.attempt(&mut group),
        };
        self.roll_back_if_open();
        match &result {
            // One of the changes is bad, so each is run again alone. That is rare, and savepoints
            // would make every change copy its pages.
            Err(StoreError::Failed(_)) if group.len() > 1 => {
                for job in group {
                    self.commit(vec![job]);
                }
                return;
            }
            Err(StoreError::Failed(_)) => {}
            Err(_) => self.outage.note(&result),
            Ok(()) if self.outage.is_down && self.has_room() => self.outage.note(&result),
            Ok(()) => {}
        }
        self.groups.settle(group, &result);
    }

    /// Whether a large write succeeds. A commit alone does not show that an outage is over, because
    /// a full disk still takes one that changes little or nothing.
    fn has_room(&mut self) -> bool {
        let last_failure = self.last_failed_trial;
        if last_failure.is_some_and(|at| at.elapsed() < TRIAL_GAP) {
            return false;
        }
        let has_room = self.db.connection.execute_batch(TRIAL_WRITE).is_ok();
        self.roll_back_if_open();
        self.last_failed_trial = (!has_room).then(Instant::now);
        has_room
    }

    fn roll_back_if_open(&self) {
        if !self.db.connection.is_autocommit() {
            let _ = self.db.connection.execute_batch("ROLLBACK");
        }
    }

    fn attempt(&mut self, group: &mut [Job]) -> Result<()> {
        let db = self.db;
        let is_synced = group.iter().any(|job| job.is_synced);
        if is_synced != self.is_synced {
            // This pragma acts when it is prepared, so it cannot be cached.
            let level = if is_synced { "FULL" } else { "NORMAL" };
            db.connection
                .pragma_update(None, "synchronous", level)
                .map_err(|error| db.errors.classify(&error))?;
            self.is_synced = is_synced;
        }
        db.defer("BEGIN IMMEDIATE", Vec::new())?;
        for job in group {
            job.work.apply(db)?;
        }
        db.defer("COMMIT", Vec::new())
    }
}
