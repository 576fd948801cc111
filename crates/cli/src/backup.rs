//! `lanegate backup` and `lanegate restore`. A backup is a home folder like any other.

use std::io;
use std::path::Path;

use lanegate_assembly::error::{Error, Result, refuse};
use lanegate_config::Platforms;
use lanegate_config::disk::{copy_file, copy_into, private_folder};
use lanegate_config::storage::Storage;
use lanegate_core::Platform;
use lanegate_store::{Restored, Scope, ScopeLock, Store};

use crate::report::Report;

/// These folders hold copies that are made again when they are needed, so a backup skips them.
const CACHE_FOLDERS: [&str; 2] = ["media", "transcripts"];

pub(crate) fn backup(home: &Path, folder: &Path) -> Result<Report> {
    if Storage::of_home(home)?.is_shared() {
        return refuse(
            "store.url is set. Back the database up with `pg_dump --schema=lanegate URL`, \
             and copy the home folder",
        );
    }
    if !Store::exists(home) {
        return refuse(format!(
            "{} has no database: no gateway has run there. Check --home",
            home.display()
        ));
    }
    let folder = std::path::absolute(folder)?;
    let exists = folder.symlink_metadata().is_ok();
    let parent = match folder.parent() {
        Some(parent) if !exists => parent,
        _ => {
            return refuse(format!(
                "{} exists already. Name a new folder",
                folder.display()
            ));
        }
    };
    let nearest_existing = parent
        .ancestors()
        .find_map(|ancestor| ancestor.canonicalize().ok())
        .unwrap_or_default();
    if nearest_existing.starts_with(home.canonicalize()?) {
        return refuse("a backup inside the home would be lost with it. Name a folder elsewhere");
    }
    // The copy gets its name only when it is complete, so a backup is never half there.
    let unwritable =
        |error| Error::Refused(format!("cannot write in {}: {error}", parent.display()));
    private_folder(parent).map_err(unwritable)?;
    let partial = tempfile::tempdir_in(parent).map_err(unwritable)?;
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
    let Some(_lock) = ScopeLock::try_acquire(home, &Scope::gateway())? else {
        return Err(Error::AlreadyRunning(home.to_owned()));
    };
    if Store::exists(home) {
        return refuse(format!(
            "{} has a database, which a restore never replaces. \
             Move its lanegate.db* files away, or choose another --home",
            home.display()
        ));
    }
    let kept = copy_home(folder, home)?;
    Store::skip_numbers(home)?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let store = Store::open(home)?;
    // These platforms offer their history at a start. The backup's place in that history is out of
    // date, and would make the gateway answer messages twice.
    let mut with_history = Vec::new();
    let mut titles = Vec::new();
    for descriptor in &platforms.descriptors {
        if descriptor.drops_cursors_on_restore {
            with_history.push(Platform::new(descriptor.name));
            titles.push(descriptor.title);
        }
    }
    let Restored {
        unfinished,
        deleted_requests,
        past_timers,
    } = runtime.block_on(store.note_restore(with_history))?;
    let waiting = runtime.block_on(store.depths())?.sends_pending;
    let mut report = Report::line(format!("Restored into {}.", home.display()));
    if !titles.is_empty() {
        report.push(format!(
            "What was written on {} between the backup and the next start is skipped, \
             whether or not it was answered.",
            titles.join(" or ")
        ));
    }
    if waiting > 0 {
        report.push(format!(
            "Sends that were waiting at the backup: {waiting}. \
             If they have gone out since, remove them with `lanegate outbox drop --all`."
        ));
    }
    if unfinished > 0 {
        report.push(format!(
            "Messages that were unfinished at the backup: {unfinished}. \
             They are answered again, but no tool with side effects runs for them."
        ));
    }
    if deleted_requests > 0 {
        report.push(format!(
            "Webhook requests that were waiting at the backup: {deleted_requests}. \
             They are deleted, because they may have been answered since."
        ));
    }
    if past_timers > 0 {
        report.push(format!(
            "Timers, reminders and runs of schedules whose time has passed: {past_timers}. \
             They are skipped, because they may have fired since the backup."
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

/// Copies a home without overwriting anything. Returns the paths that existed already.
fn copy_home(from: &Path, to: &Path) -> Result<Vec<String>> {
    private_folder(to)?;
    let is_wanted = |name: &str| !Store::owns(name) && !CACHE_FOLDERS.contains(&name);
    let kept = copy_missing(from, to, &is_wanted)?;
    Store::snapshot(from, to)?;
    Ok(kept)
}

/// Copies the entries of `from` that `to` lacks. Returns the paths that existed already.
fn copy_missing(from: &Path, to: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
    // An existing plugin's folder is not merged with the copy, which would mix two versions of it.
    let holds_plugins = from.ends_with("plugins") || from.ends_with("hooks");
    let mut kept = Vec::new();
    for entry in from.read_dir()? {
        let name = entry?.file_name();
        if !is_wanted(&name.to_string_lossy()) {
            continue;
        }
        let source = from.join(&name);
        let target = to.join(&name);
        let failed = |error: io::Error| {
            Error::Refused(format!("{} cannot be copied: {error}", source.display()))
        };
        if source.is_dir() && target.is_dir() && !holds_plugins {
            kept.extend(copy_missing(&source, &target, &|_| true)?);
        } else if target.exists() {
            kept.push(target.display().to_string());
        } else if source.is_dir() {
            copy_into(&source, &target).map_err(failed)?;
        } else if source.is_file() {
            copy_file(&source, &target).map_err(failed)?;
        }
    }
    Ok(kept)
}
