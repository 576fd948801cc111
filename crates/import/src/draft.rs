//! The config and the variables as they will be after the import.
//!
//! A draft accepts an item only where the home folder has nothing of its own.

use std::path::Path;

use lanegate_config::{Environment, edit, in_users_home};
use serde_json::Value;
use toml_edit::DocumentMut;

use crate::item::{Bot, Item, Keys, Token};

pub(crate) struct Draft<'a> {
    pub(crate) home: &'a Path,
    pub(crate) config: DocumentMut,
    /// The variables that `.env` already has.
    pub(crate) variables: Environment,
    pub(crate) new_variables: Vec<(String, String)>,
}

impl Draft<'_> {
    /// Accepts an item. Returns false if the home folder has its own.
    pub(crate) fn add(&mut self, item: &Item) -> bool {
        match item {
            Item::Keys(table, keys) => self.add_keys(table, keys),
            Item::Entry(list, entry) => self.add_entry(list, entry),
            Item::Variable(name, value) => self.add_variable(name, value),
            Item::Folder(_, to) | Item::File(to, _) => {
                self.home.join(to).symlink_metadata().is_err()
            }
            Item::Pairing(_) => true,
            Item::Bot(bot) => self.add_bot(bot),
        }
    }

    /// Whether the bot's table has this bot's token, rather than another bot's.
    pub(crate) fn has_bot(&self, bot: &Bot) -> bool {
        let Some(table) = edit::find(&self.config, &bot.table) else {
            return false;
        };
        let Some(token) = bot.tokens.first() else {
            return false;
        };
        let configured = match table.get(token.key).and_then(|item| item.as_str()) {
            Some(text) => self.resolve(text),
            None => self.variable(&token.variable),
        };
        configured == Some(&token.value)
    }

    fn add_keys(&mut self, table: &[String], keys: &Keys) -> bool {
        let Some(table) = edit::table(&mut self.config, table) else {
            return false;
        };
        if keys.iter().any(|(key, _)| table.contains_key(key)) {
            return false;
        }
        for (key, value) in keys {
            if !value.is_null() {
                table.insert(key, edit::to_toml(value).into());
            }
        }
        true
    }

    fn add_entry(&mut self, list: &[String], entry: &Value) -> bool {
        let name = edit::entry_name(entry);
        let existing = edit::find(&self.config, list)
            .map(edit::entry_names)
            .unwrap_or_default();
        if existing.iter().any(|existing| self.covers(existing, &name)) {
            return false;
        }
        edit::append(&mut self.config, list, entry).is_some()
    }

    /// Whether an existing entry stands for a new one, going by their names. It may be the same
    /// path in another form, or one string that lists several names.
    fn covers(&self, existing: &str, new: &str) -> bool {
        let existing = existing.strip_prefix("path=").unwrap_or(existing);
        let new = new.strip_prefix("path=").unwrap_or(new);
        let existing_file = in_users_home(existing).unwrap_or_else(|| self.home.join(existing));
        existing == new
            || existing_file == Path::new(new)
            || existing.split([',', ' ']).any(|word| word == new)
    }

    fn add_variable(&mut self, name: &str, value: &str) -> bool {
        if self.variable(name).is_some() {
            return false;
        }
        self.new_variables.push((name.to_owned(), value.to_owned()));
        true
    }

    fn add_bot(&mut self, bot: &Bot) -> bool {
        let exists = |path: &[String]| edit::find(&self.config, path).is_some();
        // A further account needs the table of the platform's first bot.
        let lacks_platform = bot.table.len() > 1 && !exists(&bot.table[..1]);
        let conflicts = |token: &Token| {
            self.variable(&token.variable)
                .is_some_and(|value| value != token.value)
        };
        if exists(&bot.table) || lacks_platform || bot.tokens.iter().any(conflicts) {
            return false;
        }
        let mut keys = Keys::new();
        for token in &bot.tokens {
            self.add_variable(&token.variable, &token.value);
            keys.push((token.key, format!("${{{}}}", token.variable).into()));
        }
        keys.extend_from_slice(&bot.keys);
        self.add_keys(&bot.table, &keys)
    }

    /// The value of the variable if `text` is `${NAME}`, and otherwise `text` itself.
    fn resolve<'a>(&'a self, text: &'a str) -> Option<&'a str> {
        match text
            .strip_prefix("${")
            .and_then(|rest| rest.strip_suffix('}'))
        {
            Some(name) => self.variable(name),
            None => Some(text),
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        if let Some(value) = self.variables.get(name) {
            return Some(value);
        }
        let (_, value) = self.new_variables.iter().find(|(new, _)| new == name)?;
        Some(value)
    }
}
