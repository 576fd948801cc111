//! Inspecting, creating and migrating the database.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::{Faults, Sqlite, files};
use crate::{Result, StoreError};

const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/sqlite/1.sql"),
    include_str!("../../migrations/sqlite/2.sql"),
];
pub const FORMAT_VERSION: u32 = MIGRATIONS.len() as u32;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"LnGt");
/// Reading more than this would slow a restart. Damage in a larger file is found by `check`, or when it is touched.
const VERIFIED_AT_OPEN: u64 = 32 << 20;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// The writer's connection and the reader's.
pub(super) fn connections(home: &Path, faults: &Faults) -> Result<(Connection, Connection)> {
    // Processes that start together must not both migrate. The lock ends with this function.
    let lock = files::lock_file(home, "open")?;
    lock.lock().map_err(|error| files::unusable(home, &error))?;

    let version = inspect(faults, VERIFIED_AT_OPEN)?;
    // Closing a file drops the process's locks on it, SQLite's too, so only a new one is opened here.
    if !faults.path.exists() {
        files::private_file(home, files::DATABASE)?;
    }
    let open = || {
        let writer = connect(&faults.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        writer.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
             PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216;",
        )?;
        migrate(&writer, version)?;
        let reader = connect(&faults.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        reader.execute_batch("PRAGMA query_only = ON")?;
        Ok((writer, reader))
    };
    open().map_err(|error| faults.classify(&error))
}

pub(crate) fn verify(home: &Path) -> Result<()> {
    inspect(&Faults::new(home), u64::MAX).map(drop)
}

pub(crate) fn read_only(home: &Path) -> Result<impl crate::db::Session> {
    let faults = Faults::new(home);
    let connection = connect(&faults.path, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .map_err(|error| faults.classify(&error))?;
    Ok(Sqlite { connection, faults })
}

pub(super) fn connect(path: &Path, mode: OpenFlags) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    // Otherwise a statement is planned again for each new value, if a partial index or a limit could depend on it.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(100);
    Ok(db)
}

/// The file's format version, read on a connection that cannot change it.
fn inspect(faults: &Faults, verify_up_to: u64) -> Result<u32> {
    let size = faults.path.metadata().map_or(0, |file| file.len());
    if size == 0 {
        return Ok(0);
    }
    let failed = |error| faults.classify(&error);
    let db = connect(&faults.path, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(failed)?;
    let (version, application, tables): (u32, i32, i64) = db
        .query_row(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_user_version, pragma_application_id",
            [],
            |row| row.try_into(),
        )
        .map_err(failed)?;
    if application != APPLICATION_ID && tables > 0 {
        return Err(faults.damaged("it belongs to another program"));
    }
    if version > FORMAT_VERSION {
        return Err(StoreError::Newer {
            path: faults.path.clone(),
            found: version,
        });
    }
    if size <= verify_up_to {
        let verdict: String = db
            .query_row("PRAGMA quick_check(1)", [], |row| row.get(0))
            .map_err(failed)?;
        if verdict != "ok" {
            return Err(faults.damaged(verdict.replace('\n', " ")));
        }
    }
    Ok(version)
}

fn migrate(db: &Connection, from: u32) -> rusqlite::Result<()> {
    for (version, sql) in (1..).zip(MIGRATIONS).filter(|(version, _)| *version > from) {
        let transaction = db.unchecked_transaction()?;
        transaction.execute_batch(sql)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
}
