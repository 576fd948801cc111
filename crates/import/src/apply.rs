//! Carrying a plan out. Each item is carried once, so what the user later changes or removes stays that way.

use std::collections::BTreeMap;
use std::path::Path;

use lanegate_assembly::error::{Result, refuse};
use lanegate_config::disk::{copy_whole, replace};
use lanegate_config::storage::Storage;
use lanegate_config::{Config, Environment, FILE, edit, text_file};
use lanegate_util::Secrets;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::draft::Draft;
use super::{Bot, Item, Plan, UNSETTLED};

/// By name, a mark of each item as it was when it was carried.
const RECORD: &str = "imported.json";

#[derive(Default)]
pub struct Outcome {
    pub carried: Vec<String>,
    /// The home folder has its own.
    pub kept: Vec<String>,
    /// Carried before, and since changed in the source.
    pub changed: Vec<String>,
    pub carried_before: usize,
    /// What keeps the config from loading until the owner has decided it.
    pub unsettled: Vec<String>,
}

pub fn apply(plan: &Plan, home: &Path, is_dry_run: bool) -> Result<Outcome> {
    let (config_path, env_path, record_path) =
        (home.join(FILE), home.join(".env"), home.join(RECORD));
    let mut variables = Environment::default();
    variables.add_file(&env_path)?;
    // A first config file ends the reading of the usual variables, so it takes over those that are in use.
    let before = Config::text(home, &plan.platforms)?;
    let Ok(config) = before.parse() else {
        return refuse(format!(
            "{} is not TOML; `lanegate check` names the line",
            config_path.display()
        ));
    };
    let mut record: BTreeMap<String, String> = serde_json::from_str(
        text_file::read(&record_path)?.as_deref().unwrap_or("{}"),
    )
    .or_else(|error| {
        refuse(format!(
            "{}: {error}. Remove it to import everything anew",
            record_path.display()
        ))
    })?;

    let mut draft = Draft {
        home,
        config,
        variables,
        new_variables: Vec::new(),
    };
    let (mut outcome, mut carried, mut waiting) = (
        Outcome::default(),
        Vec::new(),
        Vec::from_iter(plan.items.iter().rev()),
    );
    while let Some(item) = waiting.pop() {
        let (name, mark) = (item.name(), item.mark());
        match record.get(&name) {
            Some(earlier) if *earlier == mark => outcome.carried_before += 1,
            Some(_) => outcome.changed.push(name),
            None if draft.take(item) => {
                record.insert(name.clone(), mark);
                outcome.carried.push(name);
                carried.push(item);
            }
            None => outcome.kept.push(name),
        }
        match item {
            Item::Bot(bot) if draft.has(bot) => waiting.extend(bot.belongings.iter().rev()),
            Item::Bot(bot) => outcome.kept.extend(
                bot.belongings
                    .iter()
                    .map(|it| format!("{}, which is for another bot", it.name())),
            ),
            _ => {}
        }
    }
    for item in &plan.items {
        let (Item::Keys(table, _) | Item::Bot(Bot { table, .. })) = item else {
            continue;
        };
        let reason =
            edit::find(&draft.config, table).and_then(|table| table.get(UNSETTLED)?.as_str());
        let line = reason.map(|reason| format!("[{}] {reason}", table.join(".")));
        outcome
            .unsettled
            .extend(line.filter(|line| !outcome.unsettled.contains(line)));
    }
    outcome.carried.retain(|name| !name.ends_with(UNSETTLED));
    if is_dry_run || carried.is_empty() {
        return Ok(outcome);
    }

    // The config comes after what it refers to, and the record last, so a run that is cut short can be repeated.
    let (store, runtime) = (
        Storage::of_home(home)?.open()?,
        tokio::runtime::Builder::new_current_thread().build()?,
    );
    for item in carried {
        match item {
            Item::Folder(from, to) => copy_whole(from, &home.join(to))?,
            Item::Pairing(user) => runtime.block_on(store.add_pairing(user.clone()))?,
            _ => {}
        }
    }
    if !draft.new_variables.is_empty() {
        let mut text = text_file::read(&env_path)?.unwrap_or_default();
        text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
        text.extend(
            draft
                .new_variables
                .iter()
                .map(|(name, value)| assignment(name, value)),
        );
        replace(&env_path, &text)?;
    }
    if draft.config.to_string() != before {
        replace(&config_path, &draft.config.to_string())?;
    }
    replace(&record_path, &format!("{:#}\n", json!(record)))?;
    Ok(outcome)
}

fn assignment(name: &str, value: &str) -> String {
    match (value.contains([' ', '#', '"']), value.contains('\'')) {
        (_, true) => format!("{name}=\"{value}\"\n"),
        (true, _) => format!("{name}='{value}'\n"),
        _ => format!("{name}={value}\n"),
    }
}

impl Item {
    /// For the report and the record. It holds no secret.
    fn name(&self) -> String {
        match self {
            Self::Keys(table, keys) => {
                let set = keys
                    .iter()
                    .filter(|(_, value)| !value.is_null())
                    .map(|(key, _)| *key);
                [table.as_slice(), &[Vec::from_iter(set).join(", ")]]
                    .concat()
                    .join(".")
            }
            Self::Entry(list, entry) => {
                format!(
                    "{}: {}",
                    list.join("."),
                    Secrets::default().redact_likely(&edit::entry_name(entry))
                )
            }
            Self::Variable(name, _) => format!(".env: {name}"),
            Self::Folder(_, to) => to.display().to_string(),
            Self::Pairing(user) => format!("pairing: {} {}", user.account, user.user_id),
            Self::Bot(bot) => format!("{}: its token, and who may use it", bot.table.join(".")),
        }
    }

    fn mark(&self) -> String {
        let content = match self {
            Self::Keys(_, keys) => json!(keys),
            Self::Entry(_, entry) => entry.clone(),
            Self::Variable(_, value) => json!(value),
            Self::Bot(bot) => json!([bot.tokens, bot.keys]),
            Self::Folder(..) | Self::Pairing(_) => return String::new(),
        };
        format!("{:x}", Sha256::digest(content.to_string()))
            .chars()
            .take(8)
            .collect()
    }
}
