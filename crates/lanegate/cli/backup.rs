//! `lanegate backup` and `lanegate restore`. A backup is a home folder like any other.

use std::io;
use std::path::Path;

use lanegate_store::{Scope, ScopeLock, Store};

use super::report::Report;
use crate::disk::{copy_file, copy_into, private_folder};
use crate::error::{Cause, Result, refuse};

/// Copies that are made again when they are needed.
const PASSING: [&str; 2] = ["media", "transcripts"];

pub(super) fn backup(home: &Path, folder: &Path) -> Result<Report> {
    if !Store::exists(home) {
        return refuse(format!("{} has no database: no gateway has run there. Check --home", home.display()));
    }
    let folder = std::path::absolute(folder)?;
    let Some(parent) = folder.parent().filter(|_| folder.symlink_metadata().is_err()) else {
        return refuse(format!("{} exists already. Name a new folder", folder.display()));
    };
    let existing = parent.ancestors().find_map(|above| above.canonicalize().ok()).unwrap_or_default();
    if existing.starts_with(home.canonicalize()?) {
        return refuse("a backup inside the home would be lost with it. Name a folder elsewhere");
    }
    // It appears whole or not at all.
    let unwritable = |error| Cause::Refused(format!("cannot write in {}: {error}", parent.display()));
    let partial = private_folder(parent).and_then(|()| tempfile::tempdir_in(parent)).map_err(unwritable)?;
    let copy = partial.path().join("home");
    copy_home(home, &copy)?;
    std::fs::rename(copy, &folder).map_err(unwritable)?;
    Ok(Report::line(format!("Backed up to {}. It holds your secrets and transcripts.", folder.display())))
}

pub(super) fn restore(home: &Path, folder: &Path) -> Result<Report> {
    if !Store::exists(folder) {
        return refuse(format!(
            "{} has no lanegate.db. Name a folder that `lanegate backup` has made",
            folder.display()
        ));
    }
    Store::verify(folder)?;
    let _lock = ScopeLock::try_acquire(home, &Scope::gateway())?
        .ok_or_else(|| Cause::AlreadyRunning(home.to_owned()))?;
    if Store::exists(home) {
        return refuse(format!(
            "{} has a database, which a restore never replaces. Move its lanegate.db* files away, or choose another --home",
            home.display()
        ));
    }
    let kept = copy_home(folder, home)?;
    let mut report = Report::line(format!("Restored into {}.", home.display()));
    if !kept.is_empty() {
        report.push(format!("These were there already, and are left as they are: {}", kept.join(", ")));
    }
    Ok(report)
}

/// Overwrites nothing, and gives the names that it has left alone for that reason.
fn copy_home(from: &Path, to: &Path) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    private_folder(to)?;
    for entry in from.read_dir()? {
        let name = entry?.file_name();
        let (source, target, name) = (from.join(&name), to.join(&name), name.to_string_lossy().into_owned());
        let copied: io::Result<()> = match () {
            () if Store::owns(&name) || PASSING.contains(&name.as_str()) => Ok(()),
            () if target.exists() => {
                kept.push(name);
                Ok(())
            }
            () if source.is_dir() => copy_into(&source, &target),
            () if source.is_file() => copy_file(&source, &target),
            () => Ok(()),
        };
        copied.or_else(|error| refuse(format!("{} cannot be copied: {error}", source.display())))?;
    }
    Store::snapshot(from, to)?;
    Ok(kept)
}
