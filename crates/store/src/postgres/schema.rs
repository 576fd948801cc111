//! Creating and migrating the schema `lanegate`.

use super::link::Link;
use crate::db::Connection;
use crate::{FORMAT_VERSION, Result, StoreError};

const MIGRATIONS: [&str; FORMAT_VERSION as usize] = [
    include_str!("../../migrations/postgres/1.sql"),
    include_str!("../../migrations/postgres/2.sql"),
];

/// Brings the schema to the current format.
pub(super) fn prepare(link: &Link) -> Result<()> {
    let db: &Connection = link;
    if version(db)? == FORMAT_VERSION {
        return Ok(());
    }
    let encoding: Option<String> = db.value("SELECT current_setting('server_encoding')", ())?;
    if encoding.as_deref() != Some("UTF8") {
        return Err(StoreError::Refused(
            "the database is not in UTF-8. Make one with `createdb -E UTF8 -T template0`".into(),
        ));
    }
    // When nodes start together, the first one migrates, and the others then find nothing to do.
    link.script("BEGIN; SELECT pg_advisory_xact_lock(hashtextextended('lanegate migrates', 0))")?;
    for sql in MIGRATIONS.iter().skip(version(db)? as usize) {
        link.script(sql).map_err(|error| match error {
            StoreError::Failed(cause) => StoreError::Refused(format!(
                "cannot make the schema `lanegate`: {cause}. The user in store.url should own \
                 the database"
            )),
            other => other,
        })?;
    }
    link.script(&format!(
        "UPDATE format SET version = {FORMAT_VERSION}; COMMIT"
    ))
}

/// The schema's format version, or zero if there is no schema yet.
fn version(db: &Connection) -> Result<u32> {
    let sql = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'lanegate'";
    let tables: Vec<String> = db.all(sql, (), |row| row.get(0))?;
    if tables.is_empty() {
        return Ok(0);
    }
    let found = if tables.iter().any(|table| table == "format") {
        db.value("SELECT version FROM lanegate.format", ())?
    } else {
        None
    };
    match found {
        Some(version @ ..=FORMAT_VERSION) => Ok(version),
        Some(newer) => Err(StoreError::Refused(format!(
            "the database has format {newer}, and this release reads up to {FORMAT_VERSION}. \
             It was left untouched; upgrade lanegate"
        ))),
        None => Err(StoreError::Refused(
            "the database's schema `lanegate` is another program's. It was left untouched; \
             name another database"
                .to_owned(),
        )),
    }
}
