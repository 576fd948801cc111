//! What takes a connection of its own, beside a gateway that may be running. All of it blocks.

use std::path::Path;

use lanegate_util::Millis;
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
        ["", "-wal"].iter().any(|end| {
            home.join(format!("{}{end}", files::DATABASE))
                .metadata()
                .is_ok_and(|it| it.len() > 0)
        })
    }

    /// Makes the database of the home `to` a copy of one moment of that of `from`. No writer waits for it.
    pub fn snapshot(from: &Path, to: &Path) -> Result<()> {
        let (faults, copy) = (Faults::new(from), files::private_file(to, files::DATABASE)?);
        connect(&faults.path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .and_then(|db| {
                db.execute(
                    "VACUUM INTO ?",
                    [to.join(files::DATABASE).to_string_lossy()],
                )
            })
            .map_err(|error| faults.classify(&error))?;
        copy.sync_all()
            .map_err(|error| files::unusable(to, &error))?;
        Self::verify(to)
    }

    /// For a restored copy. Its original went on giving out numbers, which plugins and file names still know. So it
    /// skips a hundred for each second since the copy's last message.
    pub fn skip_numbers(home: &Path) -> Result<()> {
        let faults = Faults::new(home);
        let sql = "UPDATE sqlite_sequence
                   SET seq = seq + 1000 + max(0, ?1 - coalesce((SELECT accepted_at FROM inbox ORDER BY id DESC LIMIT 1), ?1)) / 10
                   WHERE name IN ('inbox', 'outbox')";
        connect(&faults.path, OpenFlags::SQLITE_OPEN_READ_WRITE)
            .and_then(|db| db.execute(sql, [Millis::now().0]))
            .map(drop)
            .map_err(|error| faults.classify(&error))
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
