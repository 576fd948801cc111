//! Accounts take their platform's keys, and profiles the top level's. A copied value keeps its place in the file,
//! so an error in it still points to where it is written.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::Platforms;

/// A folder under `profiles/` makes a profile, even if the file has nothing to say about it.
pub(crate) fn add_profiles(root: &mut DeTable, names: Vec<String>) {
    fn ensure<'a, 'i>(parent: &'a mut DeTable<'i>, name: String) -> Option<&'a mut DeTable<'i>> {
        let entry = parent.entry(Spanned::new(0..0, name.into()));
        as_table_mut(entry.or_insert_with(|| Spanned::new(0..0, DeValue::Table(DeTable::new()))))
    }
    for name in names {
        ensure(root, "profiles".to_owned()).and_then(|profiles| ensure(profiles, name));
    }
}

pub(crate) fn inherit(root: &mut DeTable, platforms: &Platforms) {
    for descriptor in &platforms.descriptors {
        if let Some(table) = table_mut(root, descriptor.name) {
            let kept = descriptor.keys.iter().filter(|key| !key.is_inherited);
            to_accounts(table, kept.map(|key| key.name).collect());
        }
    }
    if let Some(adapters) = table_mut(root, "adapters") {
        for table in tables_mut(adapters) {
            to_accounts(table, Vec::new());
        }
    }

    let top = root.clone();
    for profile in table_mut(root, "profiles").into_iter().flat_map(tables_mut) {
        // A key must never be sent to a host that it was not written beside.
        let changes = |key, default| {
            agent_key(profile, key)
                .is_some_and(|own| own != agent_key(&top, key).as_deref().unwrap_or(default))
        };
        let own_agent_keys: &[&str] = match (changes("provider", "openai"), changes("base_url", ""))
        {
            (true, _) => &["api_key", "base_url", "model", "media", "api", "extra_body"],
            (false, true) => &["api_key", "api", "extra_body"],
            (false, false) => &[],
        };

        for (section, own_keys) in [
            ("agent", own_agent_keys),
            ("approvals", &[]),
            ("sessions", &[]),
            ("plugins", &["enabled"]),
        ] {
            let Some((name, value)) = top.get_key_value(section) else {
                continue;
            };
            let empty = || Spanned::new(value.span(), DeValue::Table(DeTable::new()));
            let own = profile.entry(name.clone()).or_insert_with(empty);
            if let (DeValue::Table(own), DeValue::Table(inherited)) =
                (own.get_mut(), value.get_ref())
            {
                fill(own, inherited, own_keys);
            }
        }
    }
}

fn agent_key(scope: &DeTable, key: &str) -> Option<String> {
    Some(
        scope
            .get("agent")?
            .get_ref()
            .get(key)?
            .get_ref()
            .as_str()?
            .trim()
            .to_lowercase(),
    )
}

fn to_accounts(platform: &mut DeTable, mut not_inherited: Vec<&str>) {
    not_inherited.push("accounts");
    let shared = platform.clone();
    if let Some(accounts) = table_mut(platform, "accounts") {
        for account in tables_mut(accounts) {
            fill(account, &shared, &not_inherited);
        }
    }
}

/// Copies what `table` lacks from `defaults`, at every depth.
fn fill<'i>(table: &mut DeTable<'i>, defaults: &DeTable<'i>, except: &[&str]) {
    for (name, default) in defaults
        .iter()
        .filter(|(name, _)| !except.contains(&name.get_ref().as_ref()))
    {
        match (table.get_mut(name).map(Spanned::get_mut), default.get_ref()) {
            (None, _) => drop(table.insert(name.clone(), default.clone())),
            (Some(DeValue::Table(own)), DeValue::Table(default)) => fill(own, default, &[]),
            _ => {}
        }
    }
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
