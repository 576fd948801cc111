//! `plugin.yaml` and `HOOK.yaml`. Keys that we have no use for are left alone, since Hermes has many.

use std::path::Path;

use lanegate_plugins::Format;
use lanegate_util::did_you_mean;
use serde_json::{Map, Value};

use super::{Found, file_name};
use crate::text_file;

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

pub(super) fn read(kind: &Kind, folder: &Path, path: &Path) -> Found {
    let (fields, mut defect) = match fields(path) {
        Ok(fields) => (fields, None),
        Err(defect) => (Map::new(), Some(defect)),
    };
    let list = |key: &str| fields.get(key).map(words).unwrap_or_default();
    let events: Vec<_> = list("events")
        .iter()
        .map(|event| event.to_lowercase())
        .collect();
    if kind.is_hook && events.is_empty() {
        let hint = did_you_mean(
            "events",
            fields
                .keys()
                .map(String::as_str)
                .filter(|key| *key != "events"),
        );
        let found = hint.replace("Did you mean", "It has").replace('?', "");
        defect.get_or_insert_with(|| {
            format!(
                "{}: it needs `events`, such as `events: [agent:end]`{found}",
                path.display()
            )
        });
    }
    Found {
        name: fields
            .get("name")
            .and_then(scalar)
            .unwrap_or_else(|| file_name(folder)),
        folder: folder.to_owned(),
        format: if kind.is_hook {
            Format::GatewayHook { events }
        } else {
            Format::Plugin {
                declared: list("provides_hooks"),
            }
        },
        command: match fields.get("command") {
            Some(Value::Array(parts)) => parts.iter().filter_map(scalar).collect(),
            line => line
                .and_then(Value::as_str)
                .unwrap_or_default()
                .split_whitespace()
                .map(str::to_owned)
                .collect(),
        },
        requires_env: list("requires_env"),
        defect,
    }
}

fn fields(path: &Path) -> Result<Map<String, Value>, String> {
    let text = text_file::read(path)
        .map_err(|error| error.to_string())?
        .unwrap_or_default();
    let parsed = serde_saphyr::from_str::<Option<Map<String, Value>>>(&text).map_err(|error| {
        // What follows the first line is a picture of the place.
        let cause = error.without_snippet().to_string();
        let hint = if text.contains('\u{a0}') {
            ". Replace its no-break spaces with plain ones"
        } else {
            ""
        };
        format!(
            "{}: {}{hint}",
            path.display(),
            cause.lines().next().unwrap_or_default()
        )
    })?;
    Ok(parsed
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.trim().to_lowercase(), value))
        .collect())
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// A list, or one string with commas. An item may be a table with a `name`, or `agent: end` typed with a space.
fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::Object(fields) if fields.contains_key("name") => words(&value["name"]),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| format!("{key}:{}", scalar(value).unwrap_or_default()))
            .collect(),
        _ => scalar(value)
            .iter()
            .flat_map(|text| text.split(','))
            .map(|word| word.trim().to_owned())
            .filter(|word| !word.is_empty())
            .collect(),
    }
}
