//! Backups and other maintenance of the database file.
//!
//! Each function opens its own connection, so a gateway may be running. All of them block.

use std::path::Path;

use lanegate_util::Millis;
use rusqlite::OpenFlags;

use super::open::connect;
use super::{Errors, files};
use crate::{Result, Store};

impl Store {
    /// Whether a file in a home folder belongs to the store. Only [`snapshot`](Self::snapshot) can
    /// copy such a file safely.
    pub fn owns(name: &str) -> bool {
        name.starts_with(files::DATABASE) || name == files::LOCKS
    }

    /// Whether `home` holds a database, or the log of one.
    pub fn exists(home: &Path) -> bool {
        ["", "-wal"].iter().any(|suffix| {
            let path = home.join(format!("{}{suffix}", files::DATABASE));
            path.metadata().is_ok_and(|file| file.len() > 0)
        })
    }

    /// Copies the database of the home `from`, as it is at one moment, into the home `to`. No
    /// writer has to wait for it.
    pub fn snapshot(from: &Path, to: &Path) -> Result<()> {
        let errors = Errors::new(from);
        let copy = files::private_file(to, files::DATABASE)?;
        let copy_path = to.join(files::DATABASE);
        connect(&errors.path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .and_then(|db| db.execute("VACUUM INTO $1", [copy_path.to_string_lossy()]))
            .map_err(|error| errors.classify(&error))?;
        copy.sync_all()
            .map_err(|error| files::unusable(to, &error))?;
        Self::verify(to)
    }

    /// Moves the numbers of messages and sends ahead in a restored copy.
    ///
    /// The original went on giving out numbers after the backup, and plugins and file names still
    /// use them. So the copy skips a hundred numbers for each second since its last message.
    pub fn skip_numbers(home: &Path) -> Result<()> {
        let errors = Errors::new(home);
        let last_message_at = "SELECT accepted_at FROM inbox ORDER BY id DESC LIMIT 1";
        let sql = format!(
            "UPDATE sqlite_sequence
             SET seq = seq + 1000 + max(0, $1 - coalesce(({last_message_at}), $1)) / 10
             WHERE name IN ('inbox', 'outbox')"
        );
        connect(&errors.path, OpenFlags::SQLITE_OPEN_READ_WRITE)
            .and_then(|db| db.execute(&sql, [Millis::now().0]))
            .map_err(|error| errors.classify(&error))?;
        Ok(())
    }

    /// Empties the write-ahead log, which keeps deleted text. False if a reader is still using it.
    pub fn clear_log(home: &Path) -> Result<bool> {
        let errors = Errors::new(home);
        connect(&errors.path, OpenFlags::SQLITE_OPEN_READ_WRITE)
            .and_then(|db| db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)))
            .map(|is_busy: bool| !is_busy)
            .map_err(|error| errors.classify(&error))
    }
}
