//! `lanegate backup` and `lanegate restore`. A backup is a home folder like any other.

use std::io;
use std::path::Path;

use lanegate_assembly::error::{Error, Result, refuse};
use lanegate_config::Platforms;
use lanegate_config::disk::{copy_file, copy_into, private_folder};
use lanegate_config::storage::Storage;
use lanegate_core::Platform;
use lanegate_store::{Scope, ScopeLock, Store};

use super::report::Report;

/// Copies that are made again when they are needed.
const PASSING: [&str; 2] = ["media", "transcripts"];

pub(crate) fn backup(home: &Path, folder: &Path) -> Result<Report> {
    if Storage::of_home(home)?.is_shared() {
        return refuse(
            "store.url is set. Back the database up with `pg_dump --schema=lanegate URL`, and copy the home folder",
        );
    }
    if !Store::exists(home) {
        return refuse(format!(
            "{} has no database: no gateway has run there. Check --home",
            home.display()
        ));
    }
    let folder = std::path::absolute(folder)?;
    let Some(parent) = folder
        .parent()
        .filter(|_| folder.symlink_metadata().is_err())
    else {
        return refuse(format!(
            "{} exists already. Name a new folder",
            folder.display()
        ));
    };
    let existing = parent
        .ancestors()
        .find_map(|above| above.canonicalize().ok())
        .unwrap_or_default();
    if existing.starts_with(home.canonicalize()?) {
        return refuse("a backup inside the home would be lost with it. Name a folder elsewhere");
    }
    // It appears whole or not at all.
    let unwritable =
        |error| Error::Refused(format!("cannot write in {}: {error}", parent.display()));
    let partial = private_folder(parent)
        .and_then(|()| tempfile::tempdir_in(parent))
        .map_err(unwritable)?;
    let copy = partial.path().join("home");
    copy_home(home, &copy)?;
    std::fs::rename(copy, &folder).map_err(unwritable)?;
    Ok(Report::line(format!(
        "Backed up to {}. It holds your secrets and transcripts.",
        folder.display()
    )))
}

pub(crate) fn restore(platforms: &Platforms, home: &Path, folder: &Path) -> Result<Report> {
    if !Store::exists(folder) {
        return refuse(format!(
            "{} has no lanegate.db. Name a folder that `lanegate backup` has made",
            folder.display()
        ));
    }
    Store::verify(folder)?;
    let _lock = ScopeLock::try_acquire(home, &Scope::gateway())?
        .ok_or_else(|| Error::AlreadyRunning(home.to_owned()))?;
    if Store::exists(home) {
        return refuse(format!(
            "{} has a database, which a restore never replaces. Move its lanegate.db* files away, or choose another --home",
            home.display()
        ));
    }
    let kept = copy_home(folder, home)?;
    Store::skip_numbers(home)?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let store = Store::open(home)?;
    let mut with_history = platforms.descriptors.clone();
    with_history.retain(|descriptor| descriptor.drops_cursors_on_restore);
    let names = with_history
        .iter()
        .map(|descriptor| Platform::new(descriptor.name));
    let unfinished = runtime.block_on(store.note_restore(names.collect()))?;
    let waiting = runtime.block_on(store.depths())?.sends_pending;
    let mut report = Report::line(format!("Restored into {}.", home.display()));
    if !with_history.is_empty() {
        let titles: Vec<_> = with_history
            .iter()
            .map(|descriptor| descriptor.title)
            .collect();
        report.push(format!(
            "Catch-up starts from the next start. What was written on {} between the backup and \
             then is skipped, answered or not.",
            titles.join(" or ")
        ));
    }
    if waiting > 0 {
        report.push(format!(
            "Sends that were waiting at the backup: {waiting}. If they have gone out since, remove them with `lanegate outbox drop --all`."
        ));
    }
    if unfinished > 0 {
        report.push(format!(
            "Messages that were unfinished at the backup: {unfinished}. They are answered again, but no tool with side effects runs for them."
        ));
    }
    if !kept.is_empty() {
        report.push(format!(
            "These were there already, and are left as they are: {}",
            kept.join(", ")
        ));
    }
    Ok(report)
}

/// Overwrites nothing, and gives the paths that it has left alone for that reason.
fn copy_home(from: &Path, to: &Path) -> Result<Vec<String>> {
    private_folder(to)?;
    let is_wanted = |name: &str| !Store::owns(name) && !PASSING.contains(&name);
    let kept = copy_missing(from, to, &is_wanted)?;
    Store::snapshot(from, to)?;
    Ok(kept)
}

/// A plugin that is there already is left whole, so that two versions of it are never mixed.
fn copy_missing(from: &Path, to: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
    let (mut kept, holds_plugins) = (
        Vec::new(),
        from.ends_with("plugins") || from.ends_with("hooks"),
    );
    for entry in from.read_dir()? {
        let name = entry?.file_name();
        let (source, target) = (from.join(&name), to.join(&name));
        let failed = |error: io::Error| {
            Error::Refused(format!("{} cannot be copied: {error}", source.display()))
        };
        match (source.is_dir(), target.exists()) {
            _ if !is_wanted(&name.to_string_lossy()) => {}
            (true, true) if !holds_plugins && target.is_dir() => {
                kept.extend(copy_missing(&source, &target, &|_| true)?)
            }
            (_, true) => kept.push(target.display().to_string()),
            (true, false) => copy_into(&source, &target).map_err(failed)?,
            (false, false) if source.is_file() => copy_file(&source, &target).map_err(failed)?,
            (false, false) => {}
        }
    }
    Ok(kept)
}
