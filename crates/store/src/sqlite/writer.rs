//! Commits each group as one transaction, with each change in a savepoint of its own.

use rusqlite::config::DbConfig;

use super::Sqlite;
use crate::db::{Groups, Job, Outage, Session};
use crate::{Result, StoreError};

pub(super) fn run(db: &Sqlite, groups: Groups) {
    let (Sqlite { connection, faults }, mut outage) = (db, Outage::default());
    for mut group in groups {
        let result = faults.damage.get().cloned().map_or_else(|| commit(db, &mut group), Err);
        if result.is_err() && !connection.is_autocommit() {
            let _ = connection.execute_batch("ROLLBACK");
        }
        outage.note(&result);
        group.into_iter().for_each(|job| job.work.settle(result.clone()));
    }
    if faults.damage.initialized() {
        let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    }
}

fn commit(db: &Sqlite, group: &mut [Job]) -> Result<()> {
    let sql = |statement| db.defer(statement, Vec::new());
    // This pragma acts when it is prepared, so it cannot be cached.
    let level = if group.iter().any(|job| job.is_synced) { "FULL" } else { "NORMAL" };
    db.connection.pragma_update(None, "synchronous", level).map_err(|error| db.faults.classify(&error))?;
    sql("BEGIN IMMEDIATE")?;
    for job in group {
        sql("SAVEPOINT change")?;
        match job.work.apply(db) {
            Ok(()) => {}
            // The fault is this change's own, so the others go on.
            Err(StoreError::Failed(_)) if !db.connection.is_autocommit() => sql("ROLLBACK TO change")?,
            Err(error) => return Err(error),
        }
        sql("RELEASE change")?;
    }
    sql("COMMIT")
}
