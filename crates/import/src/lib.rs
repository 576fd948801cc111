//! Imports a Hermes home, and other tools' hook files, into a Lanegate home folder.
//!
//! `lanegate import` works in two steps:
//!
//! 1. [`Plan::of`] or [`Plan::of_usual_places`] reads the sources, and never changes them. The plan
//!    lists what can be carried over, and says what cannot.
//! 2. [`apply()`] adds the plan's items to the home folder. It keeps whatever the folder already
//!    has, and records each item in `imported.json`, so it is safe to run again.
//!
//! An import must not give anyone more access than they had, or send a key to another host. Where a
//! restriction or a model cannot be carried over, the table gets an `unsettled` key. The config
//! then does not load until the owner has dealt with it.
//!
//! This crate is internal to Lanegate, and its API is not stable.

mod apply;
mod draft;
mod hermes;
mod hook_files;
mod item;
mod values;

use std::path::{Path, PathBuf};

use lanegate_assembly::error::{Result, refuse};
use lanegate_config::Platforms;

pub use self::apply::{Outcome, apply};
use self::item::Item;

/// What an import would add to the home folder, and what it cannot carry over.
#[derive(Default)]
pub struct Plan {
    /// The platforms that this program has.
    platforms: Platforms,
    items: Vec<Item>,
    /// Differences in who may do what or in what is guarded, and files that cannot be read.
    pub warnings: Vec<String>,
    /// Everything else that cannot be carried over.
    pub left: Vec<String>,
    /// Whether some file could not be read.
    pub is_incomplete: bool,
}

impl Plan {
    fn new(platforms: &Platforms) -> Self {
        Self {
            platforms: platforms.clone(),
            ..Self::default()
        }
    }

    /// The names of the platforms whose bots can be carried from Hermes.
    fn hermes_platforms(&self) -> Vec<&'static str> {
        let descriptors = self.platforms.descriptors.iter();
        descriptors
            .filter(|descriptor| descriptor.hermes.is_some())
            .map(|descriptor| descriptor.name)
            .collect()
    }

    /// Looks in the user's home directory, in the current project and in Hermes's usual home.
    pub fn of_usual_places(platforms: &Platforms) -> Result<Self> {
        let mut plan = Self::new(platforms);
        let users_home = std::env::home_dir();
        let hermes_home = match std::env::var_os("HERMES_HOME") {
            Some(folder) => Some(PathBuf::from(folder)),
            None => users_home.as_ref().map(|home| home.join(".hermes")),
        };
        if let Some(folder) = hermes_home
            && folder.is_dir()
        {
            hermes::read(&std::path::absolute(folder)?, &mut plan);
        }
        hook_files::find_moved(&mut plan);
        if let Some(folder) = &users_home {
            hook_files::find(folder, &mut plan);
        }
        if let Ok(current) = std::env::current_dir() {
            let project = project_root(&current);
            if Some(project) != users_home.as_deref() {
                hook_files::find(project, &mut plan);
            }
        }
        Ok(plan)
    }

    /// Reads the Hermes home at `hermes`, and then `paths`. Each of those is a hook file, a Hermes
    /// home, or a folder that contains other tools' folders.
    pub fn of(platforms: &Platforms, paths: &[PathBuf], hermes: Option<&Path>) -> Result<Self> {
        let mut plan = Self::new(platforms);
        if let Some(home) = hermes {
            hermes::read(&existing(home)?, &mut plan);
        }
        for path in paths {
            let path = existing(path)?;
            if path.is_file() {
                hook_files::add(&path, &mut plan);
                continue;
            }
            if hermes::is_home(&path, &plan.hermes_platforms()) {
                hermes::read(&path, &mut plan);
            } else if path.join("config.yaml").is_file() {
                let message =
                    "it does not look like a Hermes home. If it is one, name it with --hermes";
                plan.leave(&path, message);
            }
            hook_files::find(&path, &mut plan);
        }
        Ok(plan)
    }

    /// Reports a source that cannot be read.
    fn fail(&mut self, error: impl ToString) {
        self.warnings.push(error.to_string());
        self.is_incomplete = true;
    }

    /// Reports a difference in who may do what, or in what is guarded.
    fn warn(&mut self, place: &Path, what: impl AsRef<str>) {
        self.warnings
            .push(format!("{}: {}", place.display(), what.as_ref()));
    }

    /// Reports anything else that is not carried over.
    fn leave(&mut self, place: &Path, what: impl AsRef<str>) {
        self.left
            .push(format!("{}: {}", place.display(), what.as_ref()));
    }
}

/// Checks that a path exists, and makes it absolute and free of `..`. Links after the last `..` are
/// not resolved, because a folder such as `.claude` in the path decides the file's dialect.
fn existing(path: &Path) -> Result<PathBuf> {
    if !path.exists() {
        return refuse(format!("{} does not exist", path.display()));
    }
    let absolute = std::path::absolute(path)?;
    if let Some(start) = absolute.ancestors().find(|start| start.ends_with(".."))
        && let Ok(rest) = absolute.strip_prefix(start)
    {
        return Ok(start.canonicalize()?.join(rest).components().collect());
    }
    Ok(absolute)
}

/// The root of the git repository that `folder` is in, or else `folder` itself.
fn project_root(folder: &Path) -> &Path {
    folder
        .ancestors()
        .find(|ancestor| ancestor.join(".git").exists())
        .unwrap_or(folder)
}
