//! Bringing hook files and a Hermes home along. Sources are only read, into a [`Plan`], which [`apply`] carries out.

mod apply;
mod config_file;
mod hermes;
mod hook_files;

use std::path::{Path, PathBuf};

use lanegate_store::PairedUser;
use serde_json::Value;

pub(crate) use self::apply::{Outcome, apply};
use crate::error::{Result, refuse};

enum Item {
    /// Keys of one table, which are set together, and only if it has none of them. A null sets nothing.
    Keys(Vec<String>, Vec<(&'static str, Value)>),
    /// One more entry of a list.
    Entry(Vec<String>, Value),
    Variable(String, String),
    /// From where, and to where in the home folder.
    Folder(PathBuf, PathBuf),
    Pairing(PairedUser),
}

#[derive(Default)]
pub(crate) struct Plan {
    items: Vec<Item>,
    /// What cannot be carried, or will not be as it was.
    pub(crate) left: Vec<String>,
}

impl Plan {
    /// From the user's home, the current folder and Hermes's usual home.
    pub(crate) fn of_usual_places() -> Result<Self> {
        let (mut plan, users_home) = (Self::default(), std::env::home_dir());
        let hermes = std::env::var_os("HERMES_HOME")
            .map(PathBuf::from)
            .or(users_home.as_ref().map(|home| home.join(".hermes")));
        if let Some(hermes) = hermes.filter(|folder| folder.is_dir()) {
            hermes::read(&std::path::absolute(hermes)?, &mut plan)?;
        }
        let here = std::env::current_dir().ok().filter(|here| Some(here) != users_home.as_ref());
        users_home.iter().chain(&here).for_each(|folder| hook_files::find(folder, &mut plan));
        Ok(plan)
    }

    /// Each is a hook file, a Hermes home, or a folder with other tools' folders in it.
    pub(crate) fn of(paths: &[PathBuf]) -> Result<Self> {
        let mut plan = Self::default();
        for path in paths {
            match std::path::absolute(path)? {
                file if file.is_file() => hook_files::add(&file, &mut plan),
                folder if hermes::is_home(&folder) => hermes::read(&folder, &mut plan)?,
                folder if folder.is_dir() => hook_files::find(&folder, &mut plan),
                _ => return refuse(format!("{} does not exist", path.display())),
            }
        }
        Ok(plan)
    }

    fn leave(&mut self, place: &Path, what: impl AsRef<str>) {
        self.left.push(format!("{}: {}", place.display(), what.as_ref()));
    }
}

/// Text that the config is to take as it stands.
fn literal(text: &str) -> Value {
    text.replace("${", "$${").into()
}
