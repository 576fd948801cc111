//! The settings of one Hermes home or profile.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lanegate_assembly::error::{Result, refuse};
use lanegate_config::{Environment, text_file};
use serde_json::{Value, json};

use crate::{Item, Plan};

const LEGACY_FILE: &str = "gateway.json";

pub(super) struct Source<'a> {
    pub(super) folder: PathBuf,
    pub(super) profile: Option<&'a str>,
    pub(super) plan: &'a mut Plan,
    /// Those that have not been taken yet.
    pub(super) variables: BTreeMap<String, String>,
    /// Any of them may stand in a setting as `${NAME}`.
    all_variables: BTreeMap<String, String>,
    config: Value,
    /// `gateway.json`, which holds where `config.yaml` is silent.
    legacy: Value,
}

impl<'a> Source<'a> {
    pub(super) fn read(
        folder: &Path,
        profile: Option<&'a str>,
        plan: &'a mut Plan,
    ) -> Result<Self> {
        let (path, mut environment) = (folder.join("config.yaml"), Environment::default());
        environment.add_file(&folder.join(".env"))?;
        let text = text_file::read(&path)?.unwrap_or_default();
        // Hermes's parser lets the later of two keys win.
        let options = serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins, strict_booleans: true };
        let mut config = match serde_saphyr::from_str_with_options::<Option<serde_json::Map<_, _>>>(
            &text, options,
        ) {
            Ok(config) => config.unwrap_or_default(),
            Err(error) => {
                return refuse(format!(
                    "{}: {}",
                    path.display(),
                    error
                        .without_snippet()
                        .to_string()
                        .lines()
                        .next()
                        .unwrap_or_default()
                ));
            }
        };

        let mut variables = BTreeMap::from_iter(
            environment
                .variables()
                .into_iter()
                .filter(|(_, value)| !value.is_empty()),
        );
        // Hermes makes variables of these.
        config.retain(|key, value| {
            let as_variable = scalar(value).filter(|_| {
                key.chars()
                    .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
            });
            as_variable
                .map(|value| variables.entry(key.clone()).or_insert(value).len())
                .is_none()
        });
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

    /// Removes the value at a dotted key. Null if there is none.
    pub(super) fn take(&mut self, key: &str) -> Value {
        take_from(&mut self.config, key)
    }

    /// With each `${NAME}` filled in. `None` if one of them has no value.
    pub(super) fn take_text(&mut self, key: &str) -> Option<String> {
        let value = self.take(key);
        self.text(&value)
    }

    /// Whether a top-level key has a value, and not a section.
    pub(super) fn is_plain(&self, key: &str) -> bool {
        scalar(&self.config[key]).is_some()
    }

    /// Removes one entry of a top-level table or list. A list's entries have an empty key.
    pub(super) fn take_entry(
        &mut self,
        section: &str,
        is_meant: impl Fn(&str, &Value) -> bool,
    ) -> Option<Value> {
        let entry = match self.config.get_mut(section)? {
            Value::Object(entries) => {
                entries
                    .iter_mut()
                    .find(|(key, entry)| is_meant(key, entry))?
                    .1
            }
            Value::Array(entries) => entries.iter_mut().find(|entry| is_meant("", entry))?,
            _ => return None,
        };
        Some(entry.take())
    }

    /// A gateway's setting can stand at the top level, under `gateway` and in `gateway.json`. The first one counts.
    pub(super) fn take_gateway(&mut self, key: &str) -> Value {
        let places = [
            self.take(key),
            self.take(&format!("gateway.{key}")),
            take_from(&mut self.legacy, key),
        ];
        first_set(places)
    }

    /// A platform's setting, from the place that counts most.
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

    /// A table's path in our config.
    pub(super) fn path(&self, table: &str) -> Vec<String> {
        let of_profile = self.profile.into_iter().flat_map(|name| ["profiles", name]);
        of_profile
            .chain(table.split('.'))
            .map(str::to_owned)
            .collect()
    }

    pub(super) fn set(&mut self, table: &str, key: &'static str, value: Option<impl Into<Value>>) {
        let path = self.path(table);
        self.plan
            .items
            .extend(value.map(|value| Item::Keys(path, vec![(key, value.into())])));
    }

    /// Profiles share `.env`, so their variables get a prefix.
    pub(super) fn variable_name(&self, name: &str) -> String {
        let prefix = self
            .profile
            .map(|profile| format!("PROFILE_{profile}_"))
            .unwrap_or_default();
        format!("{prefix}{name}")
            .to_uppercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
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

    /// For a difference in who may do what, or in what is guarded.
    pub(super) fn warn(&mut self, what: impl AsRef<str>) {
        self.plan.warn(&self.folder.join("config.yaml"), what);
    }

    /// Carries the variables that plugins may need, and tells of all else that is still here.
    pub(super) fn finish(mut self) {
        // Such variables set up Hermes's own gateway, and no plugin needs them.
        let mut gateway_prefixes = vec!["GATEWAY_".to_owned()];
        for platform in self.plan.hermes_platforms() {
            gateway_prefixes.push(format!("{}_", platform.to_uppercase()));
        }
        let fits =
            |value: &str| !value.contains('\n') && (!value.contains('"') || !value.contains('\''));
        let (carried, left): (Vec<_>, Vec<_>) = std::mem::take(&mut self.variables)
            .into_iter()
            .partition(|(name, value)| {
                self.profile.is_none()
                    && fits(value)
                    && !gateway_prefixes
                        .iter()
                        .any(|prefix| name.starts_with(prefix))
            });
        self.plan.items.extend(
            carried
                .into_iter()
                .map(|(name, value)| Item::Variable(name, value)),
        );
        if !left.is_empty() {
            self.plan.leave(
                &self.folder.join(".env"),
                Vec::from_iter(left.into_iter().map(|(name, _)| name)).join(", "),
            );
        }
        self.take("_config_version");
        if says_something(&self.take("approvals.deny")) {
            self.warn(
                "approvals.deny: those commands are not refused here. A shell hook can do that",
            );
        }
        if let Some(backend) = self
            .take_text("terminal.backend")
            .filter(|backend| backend != "local")
        {
            self.warn(format!(
                "terminal.backend: there is no {backend} sandbox here; the terminal runs on this machine"
            ));
        }
        for (file, settings) in [
            ("config.yaml", self.config.take()),
            (LEGACY_FILE, self.legacy.take()),
        ] {
            for setting in remaining(&settings) {
                self.plan.leave(&self.folder.join(file), setting);
            }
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

/// A line for each section that still says something, with the keys in it.
fn remaining(settings: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, value) in settings
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| says_something(value))
    {
        if matches!(key.as_str(), "gateway" | "platforms") && value.is_object() {
            lines.extend(
                remaining(value)
                    .into_iter()
                    .map(|line| format!("{key}.{line}")),
            );
            continue;
        }
        let inner = value
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| says_something(value));
        match Vec::from_iter(inner.map(|(key, _)| key.as_str())).join(", ") {
            none if none.is_empty() => lines.push(key.clone()),
            inner => lines.push(format!("{key}: {inner}")),
        }
    }
    lines
}

pub(super) fn says_something(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(says_something),
        Value::Array(items) => items.iter().any(says_something),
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

/// A list, one string with commas, or a list that `hermes config set` has saved as a string.
pub(super) fn words(value: &Value) -> Vec<String> {
    let items = value
        .as_array()
        .map_or_else(|| vec![value], |items| items.iter().collect());
    let text = Vec::from_iter(items.into_iter().filter_map(scalar)).join(",");
    let is_wrapping = |c: char| c.is_whitespace() || matches!(c, '[' | ']' | '"' | '\'');
    text.split(',')
        .map(|word| word.trim_matches(is_wrapping))
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

pub(super) fn is_true(word: &str) -> bool {
    matches!(word.to_lowercase().as_str(), "true" | "1" | "yes" | "on")
}

/// YAML as Hermes reads it also has `yes` and `no`.
pub(super) fn flag(value: &Value) -> Option<bool> {
    scalar(value).map(|word| is_true(&word))
}
