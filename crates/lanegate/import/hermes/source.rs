//! The settings of one Hermes home or profile.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::config::{Environment, text_file};
use crate::error::{Result, refuse};
use crate::import::{Item, Plan};

/// Variables that set up Hermes's own gateway, and that no plugin needs.
const OF_THE_GATEWAY: [&str; 4] = ["TELEGRAM_", "DISCORD_", "SLACK_", "GATEWAY_"];

pub(super) struct Source<'a> {
    pub(super) folder: PathBuf,
    pub(super) profile: Option<&'a str>,
    pub(super) plan: &'a mut Plan,
    pub(super) variables: BTreeMap<String, String>,
    config: Value,
}

impl<'a> Source<'a> {
    pub(super) fn read(folder: &Path, profile: Option<&'a str>, plan: &'a mut Plan) -> Result<Self> {
        let (path, mut environment) = (folder.join("config.yaml"), Environment::default());
        environment.add_file(&folder.join(".env"))?;
        let text = text_file::read(&path)?.unwrap_or_default();
        // Hermes's parser lets the later of two keys win.
        let options = serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins, strict_booleans: true };
        let mut config =
            match serde_saphyr::from_str_with_options::<Option<serde_json::Map<_, _>>>(&text, options) {
                Ok(config) => config.unwrap_or_default(),
                Err(error) => {
                    return refuse(format!(
                        "{}: {}",
                        path.display(),
                        error.without_snippet().to_string().lines().next().unwrap_or_default()
                    ));
                }
            };

        let mut variables =
            BTreeMap::from_iter(environment.variables().into_iter().filter(|(_, value)| !value.is_empty()));
        // Hermes makes variables of these.
        config.retain(|key, value| {
            let as_variable = scalar(value)
                .filter(|_| key.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_'));
            as_variable.map(|value| variables.entry(key.clone()).or_insert(value).len()).is_none()
        });
        Ok(Self { folder: folder.to_owned(), profile, plan, variables, config: config.into() })
    }

    pub(super) fn peek(&self, key: &str) -> &Value {
        self.config.pointer(&format!("/{}", key.replace('.', "/"))).unwrap_or(&Value::Null)
    }

    /// Removes the value at a dotted key. Null if there is none.
    pub(super) fn take(&mut self, key: &str) -> Value {
        self.config.pointer_mut(&format!("/{}", key.replace('.', "/"))).map(Value::take).unwrap_or_default()
    }

    /// With a variable's value in place of `${NAME}`.
    pub(super) fn take_text(&mut self, key: &str) -> Option<String> {
        let text = scalar(&self.take(key))?;
        let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        name.map_or(Some(text.clone()), |name| self.variables.get(name).cloned())
    }

    /// A table's path in our config.
    pub(super) fn path(&self, table: &str) -> Vec<String> {
        let of_profile = self.profile.into_iter().flat_map(|name| ["profiles", name]);
        of_profile.chain(table.split('.')).map(str::to_owned).collect()
    }

    pub(super) fn set(&mut self, table: &str, key: &'static str, value: Option<impl Into<Value>>) {
        let path = self.path(table);
        self.plan.items.extend(value.map(|value| Item::Keys(path, vec![(key, value.into())])));
    }

    /// Profiles share `.env`, so their variables get a prefix.
    pub(super) fn variable_name(&self, name: &str) -> String {
        let prefix = self.profile.map(|profile| format!("PROFILE_{profile}_")).unwrap_or_default();
        format!("{prefix}{name}").to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    }

    /// Puts it into `.env`, and gives the reference for the config.
    pub(super) fn secret(&mut self, name: &str, value: String) -> Value {
        let name = self.variable_name(name);
        self.plan.items.push(Item::Variable(name.clone(), value));
        json!(format!("${{{name}}}"))
    }

    pub(super) fn leave(&mut self, what: impl AsRef<str>) {
        self.plan.leave(&self.folder.join("config.yaml"), what);
    }

    /// Carries the variables that plugins may need, and tells of all else that is still here.
    pub(super) fn finish(mut self) {
        let fits = |value: &str| !value.contains('\n') && (!value.contains('"') || !value.contains('\''));
        let (carried, left): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.variables).into_iter().partition(|(name, value)| {
                self.profile.is_none()
                    && fits(value)
                    && !OF_THE_GATEWAY.iter().any(|prefix| name.starts_with(prefix))
            });
        self.plan.items.extend(carried.into_iter().map(|(name, value)| Item::Variable(name, value)));
        if !left.is_empty() {
            self.plan.leave(
                &self.folder.join(".env"),
                Vec::from_iter(left.into_iter().map(|(name, _)| name)).join(", "),
            );
        }
        self.take("_config_version");
        if says_something(&self.take("approvals.deny")) {
            self.leave("approvals.deny: those commands are not refused here. A shell hook can do that");
        }
        if let Some(backend) = self.take_text("terminal.backend").filter(|backend| backend != "local") {
            self.leave(format!(
                "terminal.backend: there is no {backend} sandbox here; the terminal runs on this machine"
            ));
        }
        for (key, value) in
            self.config.take().as_object().into_iter().flatten().filter(|(_, value)| says_something(value))
        {
            let inner = value.as_object().into_iter().flatten().filter(|(_, value)| says_something(value));
            match Vec::from_iter(inner.map(|(key, _)| key.as_str())).join(", ") {
                none if none.is_empty() => self.leave(key),
                inner => self.leave(format!("{key}: {inner}")),
            }
        }
    }
}

fn says_something(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(says_something),
        Value::Array(items) => !items.is_empty(),
        plain => scalar(plain).is_some(),
    }
}

pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A list, or one string with commas.
pub(super) fn words(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or_else(|| vec![value], |items| items.iter().collect());
    let text = Vec::from_iter(items.into_iter().filter_map(scalar)).join(",");
    text.split(',').map(str::trim).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

pub(super) fn is_true(word: &str) -> bool {
    matches!(word.to_lowercase().as_str(), "true" | "1" | "yes" | "on")
}

/// YAML as Hermes reads it also has `yes` and `no`.
pub(super) fn flag(value: &Value) -> Option<bool> {
    scalar(value).map(|word| is_true(&word))
}
