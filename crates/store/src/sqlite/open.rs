//! Inspecting, creating and migrating the database.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::{Errors, Sqlite, files};
use crate::{Result, StoreError};

const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/sqlite/1.sql"),
    include_str!("../../migrations/sqlite/2.sql"),
];
/// The version of the schema that this release writes.
pub const FORMAT_VERSION: u32 = MIGRATIONS.len() as u32;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"LnGt");
/// The size in bytes up to which a file is checked when it is opened. Reading more would slow a
/// restart. Damage in a larger file is found by `check`, or when the damaged page is used.
const VERIFIED_AT_OPEN: u64 = 32 << 20;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Creates or migrates the database, and gives the writer's connection and the reader's.
pub(super) fn connections(home: &Path, errors: &Errors) -> Result<(Connection, Connection)> {
    // Processes that start together must not both migrate. The lock ends with this function.
    let lock = files::lock_file(home, "open")?;
    lock.lock().map_err(|error| files::unusable(home, &error))?;

    let version = inspect(errors, VERIFIED_AT_OPEN)?;
    // Closing a file releases all of the process's locks on it, including SQLite's. So the file is
    // opened here only if it is new.
    if !errors.path.exists() {
        files::private_file(home, files::DATABASE)?;
    }
    let open = || {
        let writer = connect(&errors.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        writer.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
             PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216;",
        )?;
        migrate(&writer, version)?;
        let reader = connect(&errors.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        reader.execute_batch("PRAGMA query_only = ON")?;
        Ok((writer, reader))
    };
    open().map_err(|error| errors.classify(&error))
}

pub(crate) fn verify(home: &Path) -> Result<()> {
    inspect(&Errors::new(home), u64::MAX)?;
    Ok(())
}

pub(crate) fn read_only(home: &Path) -> Result<impl crate::db::Session> {
    let errors = Errors::new(home);
    let connection = connect(&errors.path, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .map_err(|error| errors.classify(&error))?;
    Ok(Sqlite { connection, errors })
}

pub(super) fn connect(path: &Path, mode: OpenFlags) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    // Without this, a statement is planned again for each new value that could affect a partial
    // index or a limit.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(100);
    Ok(db)
}

/// Checks the file on a connection that cannot change it, and gives its format version.
fn inspect(errors: &Errors, verify_up_to: u64) -> Result<u32> {
    let size = errors.path.metadata().map_or(0, |file| file.len());
    if size == 0 {
        return Ok(0);
    }
    let failed = |error| errors.classify(&error);
    let db = connect(&errors.path, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(failed)?;
    let (version, application, tables): (u32, i32, i64) = db
        .query_row(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_user_version, pragma_application_id",
            [],
            |row| row.try_into(),
        )
        .map_err(failed)?;
    if application != APPLICATION_ID && tables > 0 {
        return Err(errors.damaged("it belongs to another program"));
    }
    if version > FORMAT_VERSION {
        return Err(StoreError::Newer {
            path: errors.path.clone(),
            found: version,
        });
    }
    if size <= verify_up_to {
        let verdict: String = db
            .query_row("PRAGMA quick_check(1)", [], |row| row.get(0))
            .map_err(failed)?;
        if verdict != "ok" {
            return Err(errors.damaged(verdict.replace('\n', " ")));
        }
    }
    Ok(version)
}

fn migrate(db: &Connection, from: u32) -> rusqlite::Result<()> {
    for (index, sql) in MIGRATIONS.iter().enumerate().skip(from as usize) {
        let version = index as u32 + 1;
        let transaction = db.unchecked_transaction()?;
        transaction.execute_batch(sql)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
}
