//! Hermes's `fallback_providers`, and the older `fallback_model`, which it tries after them.

use serde_json::Value;

use super::{NamedProviders, Written, endpoint_keys, normalized};
use crate::hermes::source::Source;
use crate::item::Item;

/// The value for `agent.fallback`, if it needs one. A model that cannot be carried is reported.
pub(super) fn carry(source: &mut Source, named: &mut NamedProviders) -> Option<Value> {
    let mut seen = Vec::new();
    let mut tables = Vec::new();
    for setting in ["fallback_providers", "fallback_model"] {
        let entries = match source.take(setting) {
            Value::Array(entries) => entries,
            single => vec![single],
        };
        for entry in entries {
            let provider = source.text(&entry["provider"]);
            // Hermes ignores such an entry too.
            let (Some(provider), Some(model)) = (provider, source.text(&entry["model"])) else {
                continue;
            };
            let written = Written {
                provider: normalized(&provider),
                model: Some(model.clone()),
                url: source.text(&entry["base_url"]),
                key: source.text(&entry["api_key"]),
                api_mode: source.text(&entry["api_mode"]),
                extra_body: Value::Null,
            };
            let route = (written.provider.clone(), model.clone(), written.url.clone());
            if seen.contains(&route) {
                continue;
            }
            seen.push(route);
            match table(source, named, written, &entry, tables.len() + 1) {
                Ok(table) => tables.push(table),
                Err(problem) => source.leave(format!("{setting}: {model}, because {problem}")),
            }
        }
    }
    // A profile inherits the top level's fallbacks here, which in Hermes it does not.
    let would_inherit = source.plan.items.iter().any(|item| {
        matches!(item, Item::Keys(_, keys) if keys.iter().any(|(key, _)| *key == "fallback"))
    });
    (!tables.is_empty() || would_inherit).then_some(Value::Array(tables))
}

fn table(
    source: &mut Source,
    named: &mut NamedProviders,
    mut written: Written,
    entry: &Value,
    number: usize,
) -> Result<Value, String> {
    let mut key = written.key.take();
    let key_variable = source.text(&entry["key_env"]);
    if key.is_none()
        && let Some(variable) = key_variable.or(source.text(&entry["api_key_env"]))
    {
        let value = source.variable(&variable);
        key = Some(value.ok_or_else(|| format!("{variable} is not in .env"))?);
    }
    written.follow_named_provider(source, named)?;
    written.key = key.or(written.key);
    let model = written.model.clone().unwrap_or_default();
    let variable = format!("HERMES_FALLBACK_KEY_{number}");
    let keys = endpoint_keys(source, &written, model, &variable)?;
    Ok(keys.into_iter().collect())
}
