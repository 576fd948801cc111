//! Carrying a plan out. Each item is carried once, so what the user later changes or removes stays that way.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use lanegate_store::Store;
use serde_json::Value;
use toml_edit::DocumentMut;

use super::{Item, Plan, config_file};
use crate::assemble::in_users_home;
use crate::config::{Config, Environment, FILE, text_file};
use crate::error::{Result, refuse};

const RECORD: &str = "imported.json";
/// What tells one entry of a list from another. Not a webhook's URL, which may hold a secret.
const NAMING_KEYS: [&str; 11] = [
    "path",
    "event",
    "matcher",
    "command",
    "name",
    "platform",
    "account",
    "guild_id",
    "chat_id",
    "thread_id",
    "user_id",
];

#[derive(Default, serde::Serialize)]
pub(crate) struct Outcome {
    pub(crate) carried: Vec<String>,
    /// The home folder has its own.
    pub(crate) kept: Vec<String>,
    pub(crate) carried_before: usize,
}

/// The home folder as it is going to be.
struct Draft<'a> {
    home: &'a Path,
    config: DocumentMut,
    variables: Environment,
    new_variables: String,
}

pub(crate) fn apply(plan: &Plan, home: &Path, is_dry_run: bool) -> Result<Outcome> {
    let (config_path, env_path, record_path) = (home.join(FILE), home.join(".env"), home.join(RECORD));
    let mut variables = Environment::default();
    variables.add_file(&env_path)?;
    // A first config file ends the reading of the usual variables, so it takes over those that are in use.
    let before = Config::text(home)?;
    let Ok(config) = before.parse() else {
        return refuse(format!("{} is not TOML; `lanegate check` names the line", config_path.display()));
    };
    let mut record: BTreeSet<String> =
        match text_file::read(&record_path)?.map(|text| serde_json::from_str(&text)) {
            Some(Err(error)) => {
                return refuse(format!(
                    "{}: {error}. Remove it to import everything anew",
                    record_path.display()
                ));
            }
            read => read.and_then(std::result::Result::ok).unwrap_or_default(),
        };

    let (mut draft, mut outcome, mut carried) =
        (Draft { home, config, variables, new_variables: String::new() }, Outcome::default(), Vec::new());
    for item in &plan.items {
        match item.name() {
            name if record.contains(&name) => outcome.carried_before += 1,
            name if draft.take(item) => {
                record.insert(name.clone());
                outcome.carried.push(name);
                carried.push(item);
            }
            name => outcome.kept.push(name),
        }
    }
    if is_dry_run || carried.is_empty() {
        return Ok(outcome);
    }

    // The config comes after what it refers to, and the record last, so a run that is cut short can be repeated.
    let (store, runtime) = (Store::open(home)?, tokio::runtime::Builder::new_current_thread().build()?);
    for item in carried {
        match item {
            Item::Folder(from, to) => copy_whole(from, &home.join(to))?,
            Item::Pairing(user) => runtime.block_on(store.add_pairing(user.clone()))?,
            _ => {}
        }
    }
    if !draft.new_variables.is_empty() {
        let old = text_file::read(&env_path)?.unwrap_or_default();
        replace(
            &env_path,
            &format!(
                "{old}{}{}",
                if old.is_empty() || old.ends_with('\n') { "" } else { "\n" },
                draft.new_variables
            ),
        )?;
    }
    if draft.config.to_string() != before {
        replace(&config_path, &draft.config.to_string())?;
    }
    replace(&record_path, &format!("{:#}\n", Value::from_iter(record)))?;
    Ok(outcome)
}

impl Item {
    /// For the report and the record. It holds no secret.
    fn name(&self) -> String {
        match self {
            Self::Keys(table, keys) => {
                let set = keys.iter().filter(|(_, value)| !value.is_null());
                Vec::from_iter(set.map(|(key, _)| format!("{}.{key}", table.join(".")))).join(", ")
            }
            Self::Entry(list, entry) => format!("{}: {}", list.join("."), entry_name(entry)),
            Self::Variable(name, _) => format!(".env: {name}"),
            Self::Folder(_, to) => to.display().to_string(),
            Self::Pairing(user) => format!("pairing: {} {}", user.account, user.user_id),
        }
    }
}

fn entry_name(entry: &Value) -> String {
    config_file::entries(&config_file::to_toml(entry).into(), &NAMING_KEYS).concat()
}

impl Draft<'_> {
    /// False if the home folder has its own.
    fn take(&mut self, item: &Item) -> bool {
        match item {
            Item::Keys(path, keys) => {
                let is_free = |table: &&mut dyn toml_edit::TableLike| {
                    !keys.iter().any(|(key, _)| table.contains_key(key))
                };
                let Some(table) = config_file::table(&mut self.config, path).filter(is_free) else {
                    return false;
                };
                for (key, value) in keys.iter().filter(|(_, value)| !value.is_null()) {
                    table.insert(key, config_file::to_toml(value).into());
                }
                true
            }
            Item::Entry(path, entry) => {
                let name = entry_name(entry);
                let present = config_file::find(&self.config, path)
                    .map(|list| config_file::entries(list, &NAMING_KEYS))
                    .unwrap_or_default();
                let is_same = |other: &String| {
                    let file = in_users_home(other).unwrap_or_else(|| self.home.join(other));
                    file == Path::new(&name)
                        || *other == name
                        || other.split([',', ' ']).any(|word| word == name)
                };
                !present.iter().any(is_same) && config_file::append(&mut self.config, path, entry).is_some()
            }
            Item::Variable(name, _) if self.variables.get(name).is_some() => false,
            Item::Variable(name, value) => {
                let is_plain = !value.contains([' ', '#', '"', '\'']);
                let quote = if is_plain {
                    ""
                } else if value.contains('\'') {
                    "\""
                } else {
                    "'"
                };
                self.new_variables += &format!("{name}={quote}{value}{quote}\n");
                true
            }
            Item::Folder(_, to) => self.home.join(to).symlink_metadata().is_err(),
            Item::Pairing(_) => true,
        }
    }
}

/// In one step. A link stays a link, and a new file is for its owner's eyes only.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

/// It appears whole or not at all, since a later run leaves a folder that is there alone.
fn copy_whole(from: &Path, to: &Path) -> Result<()> {
    let copy = || -> io::Result<()> {
        let parent = to.parent().unwrap_or(to);
        std::fs::create_dir_all(parent)?;
        let partial = tempfile::tempdir_in(parent.parent().unwrap_or(parent))?;
        copy_into(from, &partial.path().join("copy"))?;
        std::fs::rename(partial.path().join("copy"), to)
    };
    copy().or_else(|error| refuse(format!("{} cannot be copied: {error}", from.display())))
}

fn copy_into(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::create_dir(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        let (kind, from, to) = (entry.file_type()?, entry.path(), to.join(entry.file_name()));
        match kind {
            _ if entry.file_name() == "__pycache__" => {}
            _ if kind.is_dir() => copy_into(&from, &to)?,
            #[cfg(unix)]
            _ if kind.is_symlink() => std::os::unix::fs::symlink(from.read_link()?, to)?,
            _ if from.is_file() => std::fs::copy(from, to).map(drop)?,
            _ => {}
        }
    }
    Ok(())
}
