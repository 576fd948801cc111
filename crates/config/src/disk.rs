//! Writes files and folders so that an interrupted run leaves nothing half written.

use std::io::{self, Write};
use std::path::Path;

/// Replaces the contents of a file atomically. A symbolic link is followed, and an existing file
/// keeps its permissions. Only its owner can read a new file.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// Creates a folder and any missing parents, so that only their owner can open them.
pub fn private_folder(path: &Path) -> io::Result<()> {
    let mut folders = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(path)
}

/// Copies a file, and waits until the copy is on disk.
pub fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::copy(from, to)?;
    std::fs::File::open(to)?.sync_all()
}

/// Copies a folder so that it appears whole or not at all. A later run would take a partial copy
/// for a finished one.
pub fn copy_whole(from: &Path, to: &Path) -> io::Result<()> {
    copy_and_rename(from, to)
        .map_err(|error| io::Error::other(format!("{} cannot be copied: {error}", from.display())))
}

fn copy_and_rename(from: &Path, to: &Path) -> io::Result<()> {
    let parent = to.parent().unwrap_or(to);
    std::fs::create_dir_all(parent)?;
    let staging = tempfile::tempdir_in(parent.parent().unwrap_or(parent))?;
    let copy = staging.path().join("copy");
    copy_into(from, &copy)?;
    std::fs::rename(copy, to)
}

/// Creates the folder `to`, and copies into it all that `from` contains, except Python's caches.
pub fn copy_into(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::create_dir(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        let kind = entry.file_type()?;
        if entry.file_name() == "__pycache__" {
            continue;
        }
        let source = entry.path();
        let target = to.join(entry.file_name());
        #[cfg(unix)]
        if kind.is_symlink() {
            std::os::unix::fs::symlink(source.read_link()?, target)?;
            continue;
        }
        if kind.is_dir() {
            copy_into(&source, &target)?;
        } else if source.is_file() {
            copy_file(&source, &target)?;
        }
    }
    Ok(())
}
