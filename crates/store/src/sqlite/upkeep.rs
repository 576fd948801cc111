//! What takes a connection of its own, beside a gateway that may be running. All of it blocks.

use std::path::Path;

use rusqlite::OpenFlags;

use super::open::connect;
use super::{Faults, files};
use crate::{Result, Store};

impl Store {
    /// Whether a file in a home folder is the store's, and must be left to [`snapshot`](Self::snapshot).
    pub fn owns(name: &str) -> bool {
        name.starts_with(files::DATABASE) || name == files::LOCKS
    }

    /// Whether `home` holds a database, or the log of one.
    pub fn exists(home: &Path) -> bool {
        ["", "-wal"]
            .iter()
            .any(|end| home.join(format!("{}{end}", files::DATABASE)).metadata().is_ok_and(|it| it.len() > 0))
    }

    /// Makes the database of the home `to` a copy of one moment of that of `from`. No writer waits for it.
    pub fn snapshot(from: &Path, to: &Path) -> Result<()> {
        let (faults, copy) = (Faults::new(from), files::private_file(to, files::DATABASE)?);
        connect(&faults.path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .and_then(|db| db.execute("VACUUM INTO ?", [to.join(files::DATABASE).to_string_lossy()]))
            .map_err(|error| faults.classify(&error))?;
        copy.sync_all().map_err(|error| files::unusable(to, &error))?;
        Self::verify(to)
    }

    /// Empties the write-ahead log, which keeps deleted text. False if a reader has held on to it.
    pub fn clear_log(home: &Path) -> Result<bool> {
        let faults = Faults::new(home);
        connect(&faults.path, OpenFlags::SQLITE_OPEN_READ_WRITE)
            .and_then(|db| db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)))
            .map(|is_busy: bool| !is_busy)
            .map_err(|error| faults.classify(&error))
    }
}
