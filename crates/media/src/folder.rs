//! Writes files into the media folder, within its quota, and leaves the store room on the disk.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// This much of the disk stays free, or a quarter of a small disk.
const RESERVE: u64 = 256 << 20;
/// A newer file is never cleared, because its turn may not have read it yet.
const SAFE_AGE: Duration = Duration::from_secs(30 * 60);
/// Other processes add and remove files too, so a count is trusted only for this long.
const COUNT_LIFETIME: Duration = Duration::from_secs(60);
/// Even an empty file takes room.
const BLOCK: u64 = 4096;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SaveError {
    #[error("media/ is full; see media.quota_mib")]
    OverQuota,
    #[error("the disk is nearly full")]
    DiskFull,
    #[error("it cannot be stored: {0}")]
    Io(#[from] io::Error),
}

/// What is known of the folder's size. Its methods block.
#[derive(Default)]
pub(crate) struct Folder {
    used: u64,
    counted_at: Option<Instant>,
}

struct StoredFile {
    path: PathBuf,
    size: u64,
    age: Duration,
}

impl Folder {
    /// Writes a file that only the owner can read, after clearing the oldest files if it needs
    /// their room. It is not synced, because a replay fetches it again.
    pub(crate) fn save(&mut self, path: &Path, bytes: &[u8], quota: u64) -> Result<(), SaveError> {
        let folder = path.parent().unwrap_or(path);
        let mut folders = fs::DirBuilder::new();
        let mut options = fs::OpenOptions::new();
        #[cfg(unix)]
        {
            use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
            folders.mode(0o700);
            options.mode(0o600);
        }
        folders.recursive(true).create(folder)?;
        // A replay finds the file of its first run, which must not count against it.
        if fs::remove_file(path).is_ok() {
            self.counted_at = None;
        }
        let size = (bytes.len() as u64).max(BLOCK);
        self.make_room(folder, size, quota)?;

        let mut file = options.create(true).write(true).truncate(true).open(path)?;
        if let Err(error) = file.write_all(bytes) {
            let _ = fs::remove_file(path);
            return Err(error.into());
        }
        self.used += size;
        Ok(())
    }

    fn make_room(&mut self, folder: &Path, size: u64, quota: u64) -> Result<(), SaveError> {
        let lacking_on_disk = lacking_on_disk(folder, size);
        let is_counted = self
            .counted_at
            .is_some_and(|at| at.elapsed() < COUNT_LIFETIME);
        if is_counted && self.used + size <= quota && lacking_on_disk == 0 {
            return Ok(());
        }

        let files = oldest_first(folder)?;
        self.used = files.iter().map(|file| file.size).sum();
        self.counted_at = Some(Instant::now());
        let over_quota = (self.used + size).saturating_sub(quota);
        let mut lacking = over_quota.max(lacking_on_disk);
        for file in files {
            if lacking == 0 || file.age < SAFE_AGE {
                break;
            }
            if fs::remove_file(&file.path).is_ok() {
                self.used -= file.size;
                lacking = lacking.saturating_sub(file.size);
            }
        }
        match lacking {
            0 => Ok(()),
            _ if over_quota >= lacking_on_disk => Err(SaveError::OverQuota),
            _ => Err(SaveError::DiskFull),
        }
    }
}

fn oldest_first(folder: &Path) -> io::Result<Vec<StoredFile>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // It may have been removed meanwhile.
        if let Ok(metadata) = entry.metadata()
            && metadata.is_file()
        {
            files.push(StoredFile {
                path: entry.path(),
                size: metadata.len().max(BLOCK),
                age: metadata.modified()?.elapsed().unwrap_or_default(),
            });
        }
    }
    files.sort_by_key(|file| std::cmp::Reverse(file.age));
    Ok(files)
}

/// How many bytes must be cleared so that a file of this size leaves the reserve free.
fn lacking_on_disk(folder: &Path, size: u64) -> u64 {
    match free_and_total(folder) {
        // Some network file systems report no size.
        None | Some((_, 0)) => 0,
        Some((free, total)) => (size + RESERVE.min(total / 4)).saturating_sub(free),
    }
}

#[cfg(unix)]
fn free_and_total(folder: &Path) -> Option<(u64, u64)> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    Some((bytes(disk.f_bavail), bytes(disk.f_blocks)))
}

#[cfg(not(unix))]
fn free_and_total(_: &Path) -> Option<(u64, u64)> {
    None
}
