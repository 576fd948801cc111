//! The settings of one Hermes home or profile.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lanegate_assembly::error::{Result, refuse};
use lanegate_config::discover::{self, HERMES_CONFIG};
use lanegate_config::{Environment, text_file};
use lanegate_core::DEFAULT_PROFILE;
use serde_json::{Map, Value, json};

use crate::Plan;
use crate::item::Item;
use crate::values::{fields, has_content, scalar, words};

const LEGACY_FILE: &str = "gateway.json";

/// The settings that have not been carried over yet, and the plan that they go into.
pub(super) struct Source<'a> {
    pub(super) folder: PathBuf,
    pub(super) profile: Option<&'a str>,
    pub(super) plan: &'a mut Plan,
    /// The variables that have not been taken yet.
    pub(super) variables: BTreeMap<String, String>,
    /// Every variable, taken or not, since a setting may refer to any of them as `${NAME}`.
    all_variables: BTreeMap<String, String>,
    config: Value,
    /// `gateway.json`, whose settings apply where `config.yaml` has none.
    legacy: Value,
}

impl<'a> Source<'a> {
    pub(super) fn read(
        folder: &Path,
        profile: Option<&'a str>,
        plan: &'a mut Plan,
    ) -> Result<Self> {
        let mut environment = Environment::default();
        environment.add_file(&folder.join(".env"))?;
        let mut variables: BTreeMap<_, _> = environment.variables().into_iter().collect();
        variables.retain(|_, value| !value.is_empty());

        let mut config = Map::new();
        for (key, value) in read_yaml(&folder.join("config.yaml"))? {
            match scalar(&value) {
                // Hermes turns a top-level key in capitals into a variable, unless `.env` has it.
                Some(text) if is_variable_name(&key) => {
                    variables.entry(key).or_insert(text);
                }
                _ => {
                    config.insert(key, value);
                }
            }
        }
        Ok(Self {
            folder: folder.to_owned(),
            profile,
            plan,
            all_variables: variables.clone(),
            variables,
            config: config.into(),
            legacy: read_legacy(&folder.join(LEGACY_FILE))?,
        })
    }

    /// Removes and returns the value at a dotted key. It is null if there is none.
    pub(super) fn take(&mut self, key: &str) -> Value {
        take_from(&mut self.config, key)
    }

    /// Removes the value at a dotted key, and returns it as [`text`](Self::text).
    pub(super) fn take_text(&mut self, key: &str) -> Option<String> {
        let value = self.take(key);
        self.text(&value)
    }

    /// Whether a top-level key has a value, and not a section.
    pub(super) fn is_plain(&self, key: &str) -> bool {
        scalar(&self.config[key]).is_some()
    }

    /// Removes the first entry of a top-level table or list that `matches` accepts. It is given
    /// each entry's key and value. In a list, the key is empty.
    pub(super) fn take_entry(
        &mut self,
        section: &str,
        matches: impl Fn(&str, &Value) -> bool,
    ) -> Option<Value> {
        let entry = match self.config.get_mut(section)? {
            Value::Object(entries) => {
                let (_, entry) = entries
                    .iter_mut()
                    .find(|(key, entry)| matches(key, entry))?;
                entry
            }
            Value::Array(entries) => entries.iter_mut().find(|entry| matches("", entry))?,
            _ => return None,
        };
        Some(entry.take())
    }

    /// Removes a gateway setting from the top level, from `gateway` and from `gateway.json`, and
    /// returns the first of those that is set.
    pub(super) fn take_gateway(&mut self, key: &str) -> Value {
        let places = [
            self.take(key),
            self.take(&format!("gateway.{key}")),
            take_from(&mut self.legacy, key),
        ];
        first_set(places)
    }

    /// Removes a platform's setting from every place where it can be, and returns the value that
    /// Hermes would use.
    pub(super) fn take_platform(&mut self, platform: &str, key: &str) -> Value {
        first_set([
            self.take(&format!("{platform}.{key}")),
            self.take(&format!("{platform}.extra.{key}")),
            self.take_gateway(&format!("platforms.{platform}.{key}")),
            self.take_gateway(&format!("platforms.{platform}.extra.{key}")),
        ])
    }

    /// Fills in each `${NAME}` that has a value.
    pub(super) fn expand(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, value) in &self.all_variables {
            text = text.replace(&format!("${{{name}}}"), value);
        }
        text
    }

    /// A scalar with each `${NAME}` filled in. Returns `None` if one of them has no value.
    pub(super) fn text(&self, value: &Value) -> Option<String> {
        Some(self.expand(&scalar(value)?)).filter(|text| !text.contains("${"))
    }

    /// The items of a list, with variables filled in.
    pub(super) fn words(&self, value: &Value) -> Vec<String> {
        words(value)
            .iter()
            .flat_map(|word| words(&self.expand(word).into()))
            .collect()
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        self.all_variables.get(name).cloned()
    }

    /// The path that one of this profile's tables has in Lanegate's config.
    pub(super) fn path(&self, table: &str) -> Vec<String> {
        let mut path = match self.profile {
            Some(name) => vec!["profiles".to_owned(), name.to_owned()],
            None => Vec::new(),
        };
        path.extend(table.split('.').map(str::to_owned));
        path
    }

    /// Plans to set one key of this profile, if there is a value.
    pub(super) fn set(&mut self, table: &str, key: &'static str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.add(Item::Keys(self.path(table), vec![(key, value.into())]));
        }
    }

    pub(super) fn add(&mut self, item: Item) {
        self.plan.items.push(item);
    }

    /// The name for a variable in Lanegate's `.env`. Profiles share that file, so a profile's
    /// variables get a prefix.
    pub(super) fn variable_name(&self, name: &str) -> String {
        let prefix = self
            .profile
            .map(|profile| format!("PROFILE_{profile}_"))
            .unwrap_or_default();
        format!("{prefix}{name}")
            .to_uppercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    }

    /// Plans to put a secret into `.env`, and returns the `${NAME}` that refers to it.
    pub(super) fn secret(&mut self, name: &str, value: String) -> Value {
        let name = self.variable_name(name);
        self.add(Item::Variable(name.clone(), value));
        json!(format!("${{{name}}}"))
    }

    /// Reports a setting that is not carried over.
    pub(super) fn leave(&mut self, what: impl AsRef<str>) {
        self.plan.leave(&self.folder.join("config.yaml"), what);
    }

    /// Reports a difference in who may do what, or in what is guarded.
    pub(super) fn warn(&mut self, what: impl AsRef<str>) {
        self.plan.warn(&self.folder.join("config.yaml"), what);
    }

    /// Carries over the variables that plugins may need, and reports everything else that remains.
    pub(super) fn finish(mut self) {
        self.carry_variables();
        self.take("_config_version");
        if has_content(&self.take("approvals.deny")) {
            self.warn(
                "approvals.deny: those commands are not refused here. A shell hook can do that",
            );
        }
        if let Some(backend) = self.take_text("terminal.backend")
            && backend != "local"
        {
            self.warn(format!(
                "terminal.backend: there is no {backend} sandbox here; \
                 the terminal runs on this machine"
            ));
        }
        for (file, settings) in [("config.yaml", &self.config), (LEGACY_FILE, &self.legacy)] {
            for setting in remaining(settings) {
                self.plan.leave(&self.folder.join(file), setting);
            }
        }
    }

    /// Keeps the sections that the import has not touched, because plugins read theirs from this file.
    /// They are copied as text, since YAML libraries disagree on values such as `no` and `0644`.
    pub(super) fn carry_rest_for_plugins(&mut self) {
        let text = text_file::read(&self.folder.join(HERMES_CONFIG));
        let text = text.ok().flatten().unwrap_or_default();
        let original: Value = serde_saphyr::from_str(&text).unwrap_or_default();
        let mut kept = Map::new();
        for (key, value) in fields(&original) {
            let is_untouched = self.config[key] == *value && value.is_object();
            if is_untouched || (key == "plugins" && has_content(&self.config[key])) {
                kept.insert(key.clone(), value.clone());
            }
        }
        if kept.is_empty() {
            return;
        }
        let names: Vec<_> = kept.keys().map(String::as_str).collect();
        let mut yaml = sections(&text, &names);
        self.warn(format!(
            "config.yaml keeps these sections, which only plugins read: {}",
            names.join(", ")
        ));
        // A section may use an anchor of one that is left out. JSON is YAML too.
        if serde_saphyr::from_str(&yaml).ok().as_ref() != Some(&kept) {
            yaml = format!("{:#}\n", Value::Object(kept));
        }
        let profile = self.profile.unwrap_or(DEFAULT_PROFILE);
        let path = discover::profile_folder(Path::new(""), profile).join(HERMES_CONFIG);
        let heading = "# Only plugins read this file. The gateway reads config.toml.";
        self.add(Item::File(path, format!("{heading}\n{yaml}")));
    }

    fn carry_variables(&mut self) {
        // Variables with these prefixes set up Hermes's own gateway, and no plugin needs them.
        let mut gateway_prefixes = vec!["GATEWAY_".to_owned()];
        for platform in self.plan.hermes_platforms() {
            gateway_prefixes.push(format!("{}_", platform.to_uppercase()));
        }
        let mut left = Vec::new();
        for (name, value) in std::mem::take(&mut self.variables) {
            let is_for_gateway = gateway_prefixes
                .iter()
                .any(|prefix| name.starts_with(prefix));
            if self.profile.is_none() && !is_for_gateway && fits_env_file(&value) {
                self.add(Item::Variable(name, value));
            } else {
                left.push(name);
            }
        }
        if !left.is_empty() {
            self.plan.leave(&self.folder.join(".env"), left.join(", "));
        }
    }
}

/// The lines of a YAML text that belong to these top-level keys.
fn sections(text: &str, keys: &[&str]) -> String {
    let mut kept = String::new();
    let mut is_wanted = false;
    for line in text.lines() {
        if line.starts_with(|c: char| c.is_alphanumeric() || c == '_') {
            is_wanted = line
                .split_once(':')
                .is_some_and(|(key, _)| keys.contains(&key.trim()));
        }
        if is_wanted {
            kept += line;
            kept.push('\n');
        }
    }
    kept
}

fn is_variable_name(key: &str) -> bool {
    key.chars()
        .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// `.env` has no escapes, so a value must be one line, and must not use both kinds of quote.
fn fits_env_file(value: &str) -> bool {
    let has_both_quotes = value.contains('"') && value.contains('\'');
    !has_both_quotes && !value.contains('\n')
}

fn read_yaml(path: &Path) -> Result<Map<String, Value>> {
    let text = text_file::read(path)?.unwrap_or_default();
    let options = serde_saphyr::options! {
        // Hermes's parser lets the later of two keys win.
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        strict_booleans: true
    };
    match serde_saphyr::from_str_with_options::<Option<Map<_, _>>>(&text, options) {
        Ok(config) => Ok(config.unwrap_or_default()),
        Err(error) => {
            let cause = error.without_snippet().to_string();
            let cause = cause.lines().next().unwrap_or_default();
            refuse(format!("{}: {cause}", path.display()))
        }
    }
}

fn read_legacy(path: &Path) -> Result<Value> {
    let Some(text) = text_file::read(path)?.filter(|text| !text.trim().is_empty()) else {
        return Ok(Value::Null);
    };
    let mut legacy: Value = serde_json::from_str(&text)
        .or_else(|error| refuse(format!("{}: {error}", path.display())))?;
    if let Some(fields) = legacy.as_object_mut()
        && let Some(policy) = fields.remove("default_reset_policy")
    {
        fields.insert("session_reset".to_owned(), policy);
    }
    Ok(legacy)
}

fn take_from(settings: &mut Value, key: &str) -> Value {
    settings
        .pointer_mut(&format!("/{}", key.replace('.', "/")))
        .map(Value::take)
        .unwrap_or_default()
}

fn first_set(values: impl IntoIterator<Item = Value>) -> Value {
    values
        .into_iter()
        .find(|value| !value.is_null())
        .unwrap_or_default()
}

/// Returns a line for each section that still has a value, with the keys that remain in it.
fn remaining(settings: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, value) in fields(settings) {
        if !has_content(value) {
            continue;
        }
        if matches!(key.as_str(), "gateway" | "platforms") && value.is_object() {
            for line in remaining(value) {
                lines.push(format!("{key}.{line}"));
            }
            continue;
        }
        let inner_keys: Vec<_> = fields(value)
            .filter(|(_, value)| has_content(value))
            .map(|(key, _)| key.as_str())
            .collect();
        let inner_keys = inner_keys.join(", ");
        if inner_keys.is_empty() {
            lines.push(key.clone());
        } else {
            lines.push(format!("{key}: {inner_keys}"));
        }
    }
    lines
}
