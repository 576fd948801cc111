//! Noticing that a plugin's files or settings have changed, so that a reload restarts it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::External;

const MAX_ENTRIES: usize = 2000;
/// The endings of names that are ignored: caches, installed packages, and files that a running
/// plugin writes.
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

/// A hash of the plugin's settings and files. This blocks.
pub(super) fn fingerprint(external: &External) -> u64 {
    let mut hasher = DefaultHasher::new();
    external.hash(&mut hasher);
    hash_files(&external.folder, &mut hasher);
    hasher.finish()
}

/// Hashes the path, size and modification time of each watched file under `root`.
fn hash_files(root: &Path, hasher: &mut DefaultHasher) {
    let mut pending = vec![root.to_owned()];
    for _ in 0..MAX_ENTRIES {
        let Some(path) = pending.pop() else { return };
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => pending.extend(watched_entries(&path)),
            Ok(metadata) => (path, metadata.len(), metadata.modified().ok()).hash(hasher),
            Err(_) => path.hash(hasher),
        }
    }
}

/// The watched entries of a directory, sorted so that the hash does not depend on their order.
fn watched_entries(directory: &Path) -> Vec<PathBuf> {
    let Ok(entries) = directory.read_dir() else {
        return Vec::new();
    };
    let mut paths: Vec<_> = entries
        .filter_map(Result::ok)
        .filter(|entry| is_watched(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

fn is_watched(name: &str) -> bool {
    !name.starts_with('.') && !UNWATCHED.iter().any(|ending| name.ends_with(ending))
}
