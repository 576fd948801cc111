//! The home folder as it is going to be. It takes an item only where it has none of its own.

use std::path::Path;

use lanegate_config::{Environment, edit, in_users_home};
use serde_json::Value;
use toml_edit::{DocumentMut, TableLike};

use super::{Bot, Item};

pub(crate) struct Draft<'a> {
    pub(crate) home: &'a Path,
    pub(crate) config: DocumentMut,
    /// Those of `.env`.
    pub(crate) variables: Environment,
    pub(crate) new_variables: Vec<(String, String)>,
}

impl Draft<'_> {
    /// False if the home folder has its own.
    pub(crate) fn take(&mut self, item: &Item) -> bool {
        match item {
            Item::Keys(table, keys) => self.set(table, keys),
            Item::Entry(path, entry) => {
                let (name, list) = (edit::entry_name(entry), edit::find(&self.config, path));
                let is_same = |other: &String| {
                    let other = other.strip_prefix("path=").unwrap_or(other);
                    let file = in_users_home(other).unwrap_or_else(|| self.home.join(other));
                    let name = name.strip_prefix("path=").unwrap_or(&name);
                    file == Path::new(name)
                        || other == name
                        || other.split([',', ' ']).any(|word| word == name)
                };
                !list
                    .map(edit::entry_names)
                    .unwrap_or_default()
                    .iter()
                    .any(is_same)
                    && edit::append(&mut self.config, path, entry).is_some()
            }
            Item::Variable(name, value) => {
                let is_new = self.variable(name).is_none();
                self.new_variables
                    .extend(is_new.then(|| (name.clone(), value.clone())));
                is_new
            }
            Item::Folder(_, to) => self.home.join(to).symlink_metadata().is_err(),
            Item::Pairing(_) => true,
            Item::Bot(bot) => self.take_bot(bot),
        }
    }

    /// Whether its table names this very bot.
    pub(crate) fn has(&self, Bot { table, tokens, .. }: &Bot) -> bool {
        let (Some(table), Some((key, variable, token))) =
            (edit::find(&self.config, table), tokens.first())
        else {
            return false;
        };
        let own = match table.get(key).and_then(|item| item.as_str()) {
            Some(text) => text
                .strip_prefix("${")
                .and_then(|rest| rest.strip_suffix('}'))
                .map_or(Some(text), |name| self.variable(name)),
            None => self.variable(variable),
        };
        own == Some(token)
    }

    fn take_bot(
        &mut self,
        Bot {
            table,
            tokens,
            keys,
            ..
        }: &Bot,
    ) -> bool {
        let is_free = |(_, name, token): &(_, String, String)| {
            self.variable(name).is_none_or(|own| own == token)
        };
        // An account needs a first bot to stand beside.
        let has_place = table.len() == 1 || edit::find(&self.config, &table[..1]).is_some();
        if edit::find(&self.config, table).is_some() || !has_place || !tokens.iter().all(is_free) {
            return false;
        }
        for (_, name, token) in tokens {
            self.take(&Item::Variable(name.clone(), token.clone()));
        }
        let references = tokens
            .iter()
            .map(|(key, name, _)| (*key, Value::from(format!("${{{name}}}"))));
        self.set(
            table,
            &Vec::from_iter(references.chain(keys.iter().cloned())),
        )
    }

    fn set(&mut self, table: &[String], keys: &[(&str, Value)]) -> bool {
        let is_free =
            |table: &&mut dyn TableLike| !keys.iter().any(|(key, _)| table.contains_key(key));
        let Some(table) = edit::table(&mut self.config, table).filter(is_free) else {
            return false;
        };
        for (key, value) in keys.iter().filter(|(_, value)| !value.is_null()) {
            table.insert(key, edit::to_toml(value).into());
        }
        true
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).or(self
            .new_variables
            .iter()
            .find(|(its, _)| its == name)
            .map(|(_, value)| value.as_str()))
    }
}
