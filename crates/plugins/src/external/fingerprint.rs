//! Noticing that a plugin's files or settings have changed, so that a reload restarts it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use super::External;

const MAX_ENTRIES: usize = 2000;
/// Caches, what package managers fill, and files that a running plugin writes.
const UNWATCHED: [&str; 10] = [
    "__pycache__",
    "node_modules",
    "venv",
    ".log",
    ".jsonl",
    ".db",
    "-wal",
    "-shm",
    ".sqlite",
    ".sqlite3",
];

/// This blocks.
pub(super) fn fingerprint(external: &External) -> u64 {
    let mut hasher = DefaultHasher::new();
    external.hash(&mut hasher);
    stamp_files(&external.folder, &mut hasher);
    hasher.finish()
}

fn stamp_files(root: &Path, hasher: &mut DefaultHasher) {
    let is_watched =
        |name: &str| !name.starts_with('.') && !UNWATCHED.iter().any(|end| name.ends_with(end));
    let mut paths = vec![root.to_owned()];
    for _ in 0..MAX_ENTRIES {
        let Some(path) = paths.pop() else { return };
        match path.metadata() {
            Ok(folder) if folder.is_dir() => {
                let entries = path.read_dir().into_iter().flatten().flatten();
                let watched =
                    entries.filter(|entry| is_watched(&entry.file_name().to_string_lossy()));
                paths.extend(std::collections::BTreeSet::from_iter(
                    watched.map(|entry| entry.path()),
                ));
            }
            file => (path, file.ok().map(|it| (it.len(), it.modified().ok()))).hash(hasher),
        }
    }
}
