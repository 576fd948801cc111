//! Reads `plugin.yaml` and `HOOK.yaml`. Unknown keys are ignored, because Hermes has many more.

use std::path::Path;

use lanegate_plugins::Format;
use lanegate_util::did_you_mean;
use serde_json::{Map, Value};

use super::{Found, file_name};
use crate::text_file;

/// The files that make a folder a plugin, or a gateway hook.
pub(super) struct Kind {
    pub(super) manifest: &'static str,
    /// The Python file that goes with it.
    pub(super) code: &'static str,
    is_hook: bool,
}

pub(super) const PLUGIN: Kind = Kind {
    manifest: "plugin.yaml",
    code: "__init__.py",
    is_hook: false,
};
pub(super) const HOOK: Kind = Kind {
    manifest: "HOOK.yaml",
    code: "handler.py",
    is_hook: true,
};

impl Kind {
    pub(super) fn is_manifest(&self, file: &str) -> bool {
        file.to_lowercase().replace(".yml", ".yaml") == self.manifest.to_lowercase()
    }
}

/// Reads the manifest at `path`. Any problem with it is recorded in the result's `defect`.
pub(super) fn read(kind: &Kind, folder: &Path, path: &Path) -> Found {
    let (fields, mut defect) = match read_fields(path) {
        Ok(fields) => (fields, None),
        Err(defect) => (Map::new(), Some(defect)),
    };
    let list = |key: &str| fields.get(key).map(words).unwrap_or_default();
    let format = if kind.is_hook {
        let events: Vec<_> = list("events")
            .iter()
            .map(|event| event.to_lowercase())
            .collect();
        if events.is_empty() && defect.is_none() {
            defect = Some(missing_events(path, &fields));
        }
        Format::GatewayHook { events }
    } else {
        Format::Plugin {
            declared: list("provides_hooks"),
        }
    };
    let name = fields.get("name").and_then(scalar);
    Found {
        name: name.unwrap_or_else(|| file_name(folder)),
        folder: folder.to_owned(),
        format,
        command: command(&fields),
        requires_env: list("requires_env"),
        is_package: false,
        defect,
    }
}

/// The message for a hook without events. It names a key that may be a misspelling of `events`.
fn missing_events(path: &Path, fields: &Map<String, Value>) -> String {
    let other_keys = fields
        .keys()
        .map(String::as_str)
        .filter(|key| *key != "events");
    let hint = did_you_mean("events", other_keys)
        .replace("Did you mean", "It has")
        .replace('?', "");
    format!(
        "{}: it needs `events`, such as `events: [agent:end]`{hint}",
        path.display()
    )
}

fn command(fields: &Map<String, Value>) -> Vec<String> {
    match fields.get("command") {
        Some(Value::Array(parts)) => parts.iter().filter_map(scalar).collect(),
        Some(Value::String(line)) => line.split_whitespace().map(str::to_owned).collect(),
        _ => Vec::new(),
    }
}

/// Returns the top-level fields, with their keys in lower case.
fn read_fields(path: &Path) -> Result<Map<String, Value>, String> {
    Ok(read_yaml(path)?
        .into_iter()
        .map(|(key, value)| (key.trim().to_lowercase(), value))
        .collect())
}

pub(super) fn read_yaml(path: &Path) -> Result<Map<String, Value>, String> {
    let text = text_file::read(path)
        .map_err(|error| error.to_string())?
        .unwrap_or_default();
    let parsed = serde_saphyr::from_str::<Option<Map<String, Value>>>(&text).map_err(|error| {
        // The lines after the first one only illustrate where the error is.
        let cause = error.without_snippet().to_string();
        let cause = cause.lines().next().unwrap_or_default();
        let hint = if text.contains('\u{a0}') {
            ". Replace its no-break spaces with plain ones"
        } else {
            ""
        };
        format!("{}: {cause}{hint}", path.display())
    })?;
    Ok(parsed.unwrap_or_default())
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Reads a list, or one string with commas. An item may be a table with a `name`. It may also be
/// `agent: end`, which YAML reads as a table because of the space.
fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::Object(fields) if fields.contains_key("name") => words(&value["name"]),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| format!("{key}:{}", scalar(value).unwrap_or_default()))
            .collect(),
        _ => scalar(value)
            .unwrap_or_default()
            .split(',')
            .map(|word| word.trim().to_owned())
            .filter(|word| !word.is_empty())
            .collect(),
    }
}
