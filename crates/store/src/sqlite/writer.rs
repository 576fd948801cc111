//! Commits each group as one transaction.

use rusqlite::config::DbConfig;

use super::Sqlite;
use crate::db::{Groups, Job, OutageLog, Session};
use crate::{Result, StoreError};

struct Writer<'a> {
    db: &'a Sqlite,
    /// Whether the connection syncs its commits at present.
    is_synced: bool,
    outage: OutageLog,
}

pub(super) fn run(db: &Sqlite, groups: Groups) {
    let mut writer = Writer {
        db,
        is_synced: true,
        outage: OutageLog::default(),
    };
    for group in groups {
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
        let Sqlite { connection, errors } = self.db;
        let result = match errors.damage.get() {
            Some(damage) => Err(damage.clone()),
            None => self.attempt(&mut group),
        };
        if result.is_err() && !connection.is_autocommit() {
            let _ = connection.execute_batch("ROLLBACK");
        }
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
            _ => self.outage.note(&result),
        }
        for job in group {
            job.work.settle(result.clone());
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
