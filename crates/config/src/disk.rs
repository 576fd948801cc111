//! Writing so that a run which is cut short leaves nothing half done.

use std::io::{self, Write};
use std::path::Path;

/// In one step. A link stays a link, and a new file is for its owner's eyes only.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

/// With any folders above it, for its owner alone.
pub fn private_folder(path: &Path) -> io::Result<()> {
    let mut folders = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(path)
}

pub fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::copy(from, to)?;
    std::fs::File::open(to)?.sync_all()
}

/// It appears whole or not at all, since a later run leaves a folder that is there alone.
pub fn copy_whole(from: &Path, to: &Path) -> io::Result<()> {
    let copy = || -> io::Result<()> {
        let parent = to.parent().unwrap_or(to);
        std::fs::create_dir_all(parent)?;
        let partial = tempfile::tempdir_in(parent.parent().unwrap_or(parent))?;
        copy_into(from, &partial.path().join("copy"))?;
        std::fs::rename(partial.path().join("copy"), to)
    };
    copy()
        .map_err(|error| io::Error::other(format!("{} cannot be copied: {error}", from.display())))
}

pub fn copy_into(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::create_dir(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        let (kind, from, to) = (entry.file_type()?, entry.path(), to.join(entry.file_name()));
        match kind {
            _ if entry.file_name() == "__pycache__" => {}
            _ if kind.is_dir() => copy_into(&from, &to)?,
            #[cfg(unix)]
            _ if kind.is_symlink() => std::os::unix::fs::symlink(from.read_link()?, to)?,
            _ if from.is_file() => copy_file(&from, &to)?,
            _ => {}
        }
    }
    Ok(())
}
