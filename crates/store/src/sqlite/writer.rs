//! Commits each group as one transaction.

use rusqlite::config::DbConfig;

use super::Sqlite;
use crate::db::{Groups, Job, Outage, Session};
use crate::{Result, StoreError};

struct Writer<'a> {
    db: &'a Sqlite,
    /// Whether the connection syncs its commits at present.
    is_synced: bool,
    outage: Outage,
}

pub(super) fn run(db: &Sqlite, groups: Groups) {
    let mut writer = Writer {
        db,
        is_synced: true,
        outage: Outage::default(),
    };
    groups.for_each(|group| writer.commit(group));
    if db.faults.damage.initialized() {
        let _ = db
            .connection
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    }
}

impl Writer<'_> {
    fn commit(&mut self, mut group: Vec<Job>) {
        let Sqlite { connection, faults } = self.db;
        let result = faults
            .damage
            .get()
            .cloned()
            .map_or_else(|| self.attempt(&mut group), Err);
        if result.is_err() && !connection.is_autocommit() {
            let _ = connection.execute_batch("ROLLBACK");
        }
        match &result {
            // The fault is one change's own. That is rare, and savepoints would have every change copy its pages.
            Err(StoreError::Failed(_)) if group.len() > 1 => {
                return group.into_iter().for_each(|job| self.commit(vec![job]));
            }
            Err(StoreError::Failed(_)) => {}
            _ => self.outage.note(&result),
        }
        group
            .into_iter()
            .for_each(|job| job.work.settle(result.clone()));
    }

    fn attempt(&mut self, group: &mut [Job]) -> Result<()> {
        let (db, is_synced) = (self.db, group.iter().any(|job| job.is_synced));
        if is_synced != self.is_synced {
            // This pragma acts when it is prepared, so it cannot be cached.
            let level = if is_synced { "FULL" } else { "NORMAL" };
            db.connection
                .pragma_update(None, "synchronous", level)
                .map_err(|error| db.faults.classify(&error))?;
            self.is_synced = is_synced;
        }
        db.defer("BEGIN IMMEDIATE", Vec::new())?;
        group.iter_mut().try_for_each(|job| job.work.apply(db))?;
        db.defer("COMMIT", Vec::new())
    }
}
