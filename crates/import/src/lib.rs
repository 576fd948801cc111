//! Bringing hook files and a Hermes home along. Sources are only read, into a [`Plan`], which [`apply`] carries out.

mod apply;
mod draft;
mod hermes;
mod hook_files;

use std::path::{Path, PathBuf};

use lanegate_assembly::error::{Result, refuse};
use lanegate_config::Platforms;
use lanegate_store::PairedUser;
use serde_json::Value;

pub use self::apply::{Outcome, apply};

/// A config with this key in a table does not load. Its value tells the owner what to decide first.
const UNSETTLED: &str = "unsettled";

enum Item {
    /// Keys of one table, which are set together, and only if it has none of them. A null sets nothing.
    Keys(Vec<String>, Vec<(&'static str, Value)>),
    /// One more entry of a list.
    Entry(Vec<String>, Value),
    Variable(String, String),
    /// From where, and to where in the home folder.
    Folder(PathBuf, PathBuf),
    Pairing(PairedUser),
    Bot(Bot),
}

/// Who may use a bot is carried only with that very bot.
struct Bot {
    table: Vec<String>,
    /// Its key, its variable and its value. The first is the bot's own.
    tokens: Vec<(&'static str, String, String)>,
    keys: Vec<(&'static str, Value)>,
    /// Its route and its pairings.
    belongings: Vec<Item>,
}

#[derive(Default)]
pub struct Plan {
    /// The platforms that this program has.
    platforms: Platforms,
    items: Vec<Item>,
    /// Differences in who may do what or in what is guarded, and files that cannot be read.
    pub warnings: Vec<String>,
    /// All else that cannot be carried.
    pub left: Vec<String>,
    /// Some file could not be read.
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

    /// From the user's home, the current folder and Hermes's usual home.
    pub fn of_usual_places(platforms: &Platforms) -> Result<Self> {
        let mut plan = Self::new(platforms);
        let users_home = std::env::home_dir();
        let hermes = std::env::var_os("HERMES_HOME")
            .map(PathBuf::from)
            .or(users_home.as_ref().map(|home| home.join(".hermes")));
        if let Some(hermes) = hermes.filter(|folder| folder.is_dir()) {
            hermes::read(&std::path::absolute(hermes)?, &mut plan);
        }
        hook_files::find_moved(&mut plan);
        let here = std::env::current_dir()
            .ok()
            .map(top_of_project)
            .filter(|here| Some(here) != users_home.as_ref());
        users_home
            .iter()
            .chain(&here)
            .for_each(|folder| hook_files::find(folder, &mut plan));
        Ok(plan)
    }

    /// Each is a hook file, a Hermes home, or a folder with other tools' folders in it.
    pub fn of(platforms: &Platforms, paths: &[PathBuf], hermes: Option<&Path>) -> Result<Self> {
        let mut plan = Self::new(platforms);
        if let Some(home) = hermes {
            hermes::read(&existing(home)?, &mut plan);
        }
        for path in paths {
            match existing(path)? {
                file if file.is_file() => hook_files::add(&file, &mut plan),
                folder if hermes::is_home(&folder, &plan.hermes_platforms()) => {
                    hermes::read(&folder, &mut plan);
                    hook_files::find(&folder, &mut plan);
                }
                folder => {
                    if folder.join("config.yaml").is_file() {
                        plan.leave(
                            &folder,
                            "it does not look like a Hermes home. If it is one, name it with --hermes",
                        );
                    }
                    hook_files::find(&folder, &mut plan);
                }
            }
        }
        Ok(plan)
    }

    fn fail(&mut self, fault: impl ToString) {
        self.warnings.push(fault.to_string());
        self.is_incomplete = true;
    }

    fn warn(&mut self, place: &Path, what: impl AsRef<str>) {
        self.warnings
            .push(format!("{}: {}", place.display(), what.as_ref()));
    }

    fn leave(&mut self, place: &Path, what: impl AsRef<str>) {
        self.left
            .push(format!("{}: {}", place.display(), what.as_ref()));
    }
}

/// Absolute, and without `..`. Links stay, since a tool's folder in the path tells the dialect.
fn existing(path: &Path) -> Result<PathBuf> {
    if !path.exists() {
        return refuse(format!("{} does not exist", path.display()));
    }
    let whole = std::path::absolute(path)?;
    let climb = whole.ancestors().find(|start| start.ends_with(".."));
    let Some((start, rest)) =
        climb.and_then(|start| Some((start, whole.strip_prefix(start).ok()?)))
    else {
        return Ok(whole);
    };
    Ok(start.canonicalize()?.join(rest).components().collect())
}

fn top_of_project(folder: PathBuf) -> PathBuf {
    folder
        .ancestors()
        .find(|above| above.join(".git").exists())
        .map_or(folder.clone(), Path::to_owned)
}

/// Text that the config is to take as it stands.
fn literal(text: &str) -> Value {
    text.replace("${", "$${").into()
}

/// The same for every text in a table. Null for anything that is no table.
fn literal_table(table: &Value) -> Value {
    let escaped = table.to_string().replace("${", "$${");
    serde_json::from_str(&escaped)
        .map(Value::Object)
        .unwrap_or_default()
}
