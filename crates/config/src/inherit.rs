//! Copies a platform's keys into its accounts, and the top level's keys into profiles.
//!
//! A copied value keeps its position in the file, so an error in it points to where it is written.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::Platforms;

/// Adds an empty table for each of these profiles that the file does not mention. A folder under
/// `profiles/` is enough to make a profile.
pub(crate) fn add_profiles(root: &mut DeTable, names: Vec<String>) {
    for name in names {
        if let Some(profiles) = ensure_table(root, "profiles".to_owned()) {
            ensure_table(profiles, name);
        }
    }
}

pub(crate) fn inherit(root: &mut DeTable, platforms: &Platforms) {
    for descriptor in &platforms.descriptors {
        if let Some(table) = table_mut(root, descriptor.name) {
            let not_inherited = descriptor.keys.iter().filter(|key| !key.is_inherited);
            fill_accounts(table, not_inherited.map(|key| key.name).collect());
        }
    }
    if let Some(adapters) = table_mut(root, "adapters") {
        for table in tables_mut(adapters) {
            fill_accounts(table, Vec::new());
        }
    }

    let top = root.clone();
    if let Some(profiles) = table_mut(root, "profiles") {
        for profile in tables_mut(profiles) {
            fill_profile(profile, &top);
        }
    }
}

fn fill_accounts(platform: &mut DeTable, mut not_inherited: Vec<&str>) {
    not_inherited.push("accounts");
    let shared = platform.clone();
    if let Some(accounts) = table_mut(platform, "accounts") {
        for account in tables_mut(accounts) {
            fill(account, &shared, &not_inherited);
        }
    }
}

fn fill_profile<'i>(profile: &mut DeTable<'i>, top: &DeTable<'i>) {
    let agent_keys = agent_keys_not_inherited(profile, top);
    let sections = [
        ("agent", agent_keys.as_slice()),
        ("approvals", &[]),
        ("sessions", &[]),
        ("plugins", &["enabled"]),
    ];
    for (section, not_inherited) in sections {
        let Some((name, value)) = top.get_key_value(section) else {
            continue;
        };
        let empty = || Spanned::new(value.span(), DeValue::Table(DeTable::new()));
        let own = profile.entry(name.clone()).or_insert_with(empty);
        if let DeValue::Table(own) = own.get_mut()
            && let DeValue::Table(inherited) = value.get_ref()
        {
            fill(own, inherited, not_inherited);
        }
    }
}

/// An API key must never be sent to a host that it was not written for. So a profile that changes
/// the provider or the URL does not inherit the keys that belong with them. Nor do its
/// conversations go to the top level's fallbacks, or its voice notes to the top level's service.
fn agent_keys_not_inherited(profile: &DeTable, top: &DeTable) -> Vec<&'static str> {
    let changes = |key: &str, default: &str| {
        let inherited = agent_value(top, key).unwrap_or_else(|| default.to_owned());
        agent_value(profile, key).is_some_and(|own| own != inherited)
    };
    let mut keys = Vec::new();
    let changes_provider = changes("provider", "openai");
    if changes_provider {
        keys.extend(["base_url", "model", "media"]);
    }
    if changes_provider || changes("base_url", "") {
        keys.extend(["api_key", "api", "extra_body", "fallback", "transcription"]);
    } else if transcription_url(profile).is_some() {
        keys.push("transcription");
    }
    keys
}

fn transcription_url<'a, 'i>(scope: &'a DeTable<'i>) -> Option<&'a Spanned<DeValue<'i>>> {
    let agent = scope.get("agent")?.get_ref();
    agent.get("transcription")?.get_ref().get("base_url")
}

/// The text of a key under `agent`, trimmed and in lower case.
fn agent_value(scope: &DeTable, key: &str) -> Option<String> {
    let agent = scope.get("agent")?.get_ref();
    let text = agent.get(key)?.get_ref().as_str()?;
    Some(text.trim().to_lowercase())
}

/// Copies what `table` lacks from `defaults`, at every depth.
fn fill<'i>(table: &mut DeTable<'i>, defaults: &DeTable<'i>, except: &[&str]) {
    for (name, default) in defaults {
        if except.contains(&name.get_ref().as_ref()) {
            continue;
        }
        let Some(own) = table.get_mut(name) else {
            table.insert(name.clone(), default.clone());
            continue;
        };
        if let DeValue::Table(own) = own.get_mut()
            && let DeValue::Table(default) = default.get_ref()
        {
            fill(own, default, &[]);
        }
    }
}

/// Returns the table called `name`, and adds it if it is missing.
fn ensure_table<'a, 'i>(parent: &'a mut DeTable<'i>, name: String) -> Option<&'a mut DeTable<'i>> {
    let entry = parent.entry(Spanned::new(0..0, name.into()));
    as_table_mut(entry.or_insert_with(|| Spanned::new(0..0, DeValue::Table(DeTable::new()))))
}

fn table_mut<'a, 'i>(parent: &'a mut DeTable<'i>, name: &str) -> Option<&'a mut DeTable<'i>> {
    parent.get_mut(name).and_then(as_table_mut)
}

fn tables_mut<'a, 'i>(parent: &'a mut DeTable<'i>) -> impl Iterator<Item = &'a mut DeTable<'i>> {
    parent
        .iter_mut()
        .filter_map(|(_, value)| as_table_mut(value))
}

fn as_table_mut<'a, 'i>(value: &'a mut Spanned<DeValue<'i>>) -> Option<&'a mut DeTable<'i>> {
    match value.get_mut() {
        DeValue::Table(table) => Some(table),
        _ => None,
    }
}
