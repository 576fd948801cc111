//! Carries out a plan.
//!
//! Each item is carried over only once, so whatever the owner later changes or removes stays so.

use std::collections::BTreeMap;
use std::path::Path;

use lanegate_assembly::error::{Result, refuse};
use lanegate_config::disk::{copy_whole, replace};
use lanegate_config::storage::Storage;
use lanegate_config::{Config, ENV_FILE, Environment, FILE, edit, text_file};
use serde_json::json;
use toml_edit::DocumentMut;

use crate::Plan;
use crate::draft::Draft;
use crate::item::{Bot, Item, UNSETTLED};

const RECORD_FILE: &str = "imported.json";

/// The mark that each item had when it was carried over, by the item's name.
type Record = BTreeMap<String, String>;

/// What became of a plan's items, which are given by name.
#[derive(Default)]
pub struct Outcome {
    /// Added by this run.
    pub carried: Vec<String>,
    /// Not added, because the home folder has its own.
    pub kept: Vec<String>,
    /// Added by an earlier run, and changed in the source since then.
    pub changed: Vec<String>,
    /// How many were added by an earlier run, and have not changed.
    pub carried_before: usize,
    /// What the owner must decide before the config loads.
    pub unsettled: Vec<String>,
}

/// Adds the plan's items to `home`. A dry run gives the same outcome, but writes nothing.
pub fn apply(plan: &Plan, home: &Path, is_dry_run: bool) -> Result<Outcome> {
    let config_path = home.join(FILE);
    let mut variables = Environment::default();
    variables.add_file(&home.join(ENV_FILE))?;
    // The usual variables stop counting once a config file exists. So a first config file starts
    // with the keys of those that are in use.
    let old_config = Config::text(home, &plan.platforms)?;
    let Ok(config) = old_config.parse() else {
        return refuse(format!(
            "{} is not TOML; `lanegate check` names the line",
            config_path.display()
        ));
    };
    let mut import = Import {
        draft: Draft {
            home,
            config,
            variables,
            new_variables: Vec::new(),
        },
        record: read_record(&home.join(RECORD_FILE))?,
        outcome: Outcome::default(),
        carried: Vec::new(),
    };
    for item in &plan.items {
        import.consider(item);
    }

    let Import {
        draft,
        record,
        mut outcome,
        carried,
    } = import;
    outcome.unsettled = unsettled(plan, &draft.config);
    outcome.carried.retain(|name| !name.ends_with(UNSETTLED));
    if is_dry_run || carried.is_empty() {
        return Ok(outcome);
    }

    // The config is written after all that it refers to, and the record last. So an interrupted run
    // can simply be repeated.
    save_folders_and_pairings(home, &carried)?;
    append_variables(&home.join(ENV_FILE), &draft.new_variables)?;
    let new_config = draft.config.to_string();
    if new_config != old_config {
        replace(&config_path, &new_config)?;
    }
    replace(&home.join(RECORD_FILE), &format!("{:#}\n", json!(record)))?;
    Ok(outcome)
}

/// An import that is being worked out in memory.
struct Import<'a> {
    draft: Draft<'a>,
    record: Record,
    outcome: Outcome,
    carried: Vec<&'a Item>,
}

impl<'a> Import<'a> {
    /// Decides what becomes of an item, and of the items that depend on it.
    fn consider(&mut self, item: &'a Item) {
        let name = item.name();
        let mark = item.mark();
        if let Some(earlier) = self.record.get(&name) {
            if *earlier == mark {
                self.outcome.carried_before += 1;
            } else {
                self.outcome.changed.push(name);
            }
        } else if self.draft.add(item) {
            self.record.insert(name.clone(), mark);
            self.outcome.carried.push(name);
            self.carried.push(item);
        } else {
            self.outcome.kept.push(name);
        }

        let Item::Bot(bot) = item else {
            return;
        };
        let is_configured = self.draft.has_bot(bot);
        for dependent in &bot.dependents {
            if is_configured {
                self.consider(dependent);
            } else {
                let line = format!("{}, which is for another bot", dependent.name());
                self.outcome.kept.push(line);
            }
        }
    }
}

fn read_record(path: &Path) -> Result<Record> {
    let Some(text) = text_file::read(path)? else {
        return Ok(Record::new());
    };
    serde_json::from_str(&text).or_else(|error| {
        refuse(format!(
            "{}: {error}. Remove it to import everything again",
            path.display()
        ))
    })
}

/// Returns a line for each of the plan's tables that has the `unsettled` key in `config`.
fn unsettled(plan: &Plan, config: &DocumentMut) -> Vec<String> {
    let mut lines = Vec::new();
    for item in &plan.items {
        let (Item::Keys(path, _) | Item::Bot(Bot { table: path, .. })) = item else {
            continue;
        };
        let reason = edit::find(config, path).and_then(|table| table.get(UNSETTLED)?.as_str());
        if let Some(reason) = reason {
            let line = format!("[{}] {reason}", path.join("."));
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
    }
    lines
}

fn save_folders_and_pairings(home: &Path, items: &[&Item]) -> Result<()> {
    let store = Storage::of_home(home)?.open()?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    for item in items {
        match item {
            Item::Folder(from, to) => copy_whole(from, &home.join(to))?,
            Item::File(to, text) => {
                let path = home.join(to);
                lanegate_config::disk::private_folder(path.parent().unwrap_or(home))?;
                lanegate_config::disk::replace(&path, text)?;
            }
            Item::Pairing(user) => runtime.block_on(store.add_pairing(user.clone()))?,
            _ => {}
        }
    }
    Ok(())
}

fn append_variables(path: &Path, variables: &[(String, String)]) -> Result<()> {
    if variables.is_empty() {
        return Ok(());
    }
    let mut text = text_file::read(path)?.unwrap_or_default();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    for (name, value) in variables {
        text += &assignment(name, value);
    }
    replace(path, &text)?;
    Ok(())
}

/// A line for `.env`. That format has no escapes, so a value is put in quotes that it does not use.
fn assignment(name: &str, value: &str) -> String {
    if value.contains('\'') {
        format!("{name}=\"{value}\"\n")
    } else if value.contains([' ', '#', '"']) {
        format!("{name}='{value}'\n")
    } else {
        format!("{name}={value}\n")
    }
}
