//! The tables of connectors: `[NAME]` and `[NAME.accounts.X]`.
//!
//! Such a table mixes two sets of keys. The connector's own are read by the kinds in its
//! descriptor. The policy keys are the same for every platform, and are read as
//! [`schema::Platform`].

use std::collections::BTreeMap;

use lanegate_adapter::connector::{Descriptor, Key, Kind};
use lanegate_core::{HTTP_PLATFORM, Platform, WEBHOOK_PLATFORM};
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::{Map, Value, json};
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use crate::document::Mistake;
use crate::fields::field_names;
use crate::values::{Flag, List, Span, Text, WebUrl};
use crate::{ConfigError, schema, suggest};

/// The first parts of the listener's own paths, which a short webhook path must not take.
const LISTENER_PATHS: [&str; 5] = ["dashboard", "healthz", "metrics", "platforms", "v1"];

/// The platforms that a program has.
#[derive(Clone, Default)]
pub struct Platforms {
    pub descriptors: Vec<Descriptor>,
    /// The built-in ones whose Cargo feature is off.
    pub not_built: Vec<&'static str>,
}

/// A connector's own keys in one table, in the form that its `Config` is deserialized from.
pub type Values = Map<String, Value>;

/// A connector's table in the file.
pub struct PlatformTable {
    pub policy: schema::Platform,
    pub values: Values,
    /// The values of `[NAME.accounts.X]`, by account.
    pub account_values: BTreeMap<String, Values>,
}

impl Platforms {
    pub fn find(&self, name: &str) -> Option<&Descriptor> {
        self.descriptors
            .iter()
            .find(|descriptor| descriptor.name == name)
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.descriptors
            .iter()
            .map(|descriptor| descriptor.name)
            .collect()
    }

    /// Reports a mistake that a connector's author has made.
    pub fn check(&self) -> Result<(), ConfigError> {
        for descriptor in &self.descriptors {
            check_descriptor(descriptor).map_err(|message| ConfigError {
                place: format!("the connector `{}`", descriptor.name),
                message,
            })?;
        }
        Ok(())
    }

    /// Takes each connector's table out of `root`, and refuses a table that belongs to nothing.
    pub(crate) fn take_tables(
        &self,
        root: &mut DeTable,
    ) -> Result<BTreeMap<&'static str, PlatformTable>, Mistake> {
        let mut known = field_names::<schema::File>().to_vec();
        known.extend(self.names());
        if let Some(unknown) = first_unknown(root, &known) {
            let name: &str = unknown.get_ref();
            let message = if self.not_built.contains(&name) {
                format!("this program was built without lanegate's `{name}` feature")
            } else {
                suggest::unknown_key(name, &known)
            };
            return Err(Mistake::new(unknown.span(), message));
        }
        if let Some(adapters) = root.get_mut("adapters") {
            for (_, table) in entries(adapters) {
                self.refuse_unknown_keys(None, table)?;
            }
        }

        let mut tables = BTreeMap::new();
        for descriptor in &self.descriptors {
            if let Some(table) = root.remove(descriptor.name) {
                tables.insert(descriptor.name, self.read_table(descriptor, table)?);
            }
        }
        Ok(tables)
    }

    fn read_table(
        &self,
        descriptor: &Descriptor,
        mut table: Spanned<DeValue>,
    ) -> Result<PlatformTable, Mistake> {
        self.refuse_unknown_keys(Some(descriptor), &mut table)?;
        let values = take_values(descriptor, &mut table)?;
        let mut account_values = BTreeMap::new();
        for (name, account) in accounts(&mut table) {
            account_values.insert(name, take_values(descriptor, account)?);
        }
        let span = table.span();
        let policy = schema::Platform::deserialize(ValueDeserializer::from(table))
            .map_err(|error| Mistake::new(error.span().unwrap_or(span), error.message()))?;
        Ok(PlatformTable {
            policy,
            values,
            account_values,
        })
    }

    /// Checks a table and its accounts. A table under `[adapters]` has no descriptor.
    fn refuse_unknown_keys(
        &self,
        descriptor: Option<&Descriptor>,
        table: &mut Spanned<DeValue>,
    ) -> Result<(), Mistake> {
        let own_keys = descriptor.map_or(&[][..], |descriptor| &descriptor.keys);
        let mut known: Vec<_> = own_keys.iter().map(|key| key.name).collect();
        known.extend(field_names::<schema::Platform>());
        if let DeValue::Table(keys) = table.get_ref()
            && let Some(unknown) = first_unknown(keys, &known)
        {
            let message = self
                .belongs_elsewhere(descriptor, unknown.get_ref())
                .unwrap_or_else(|| suggest::unknown_key(unknown.get_ref(), &known));
            return Err(Mistake::new(unknown.span(), message));
        }
        for (_, account) in accounts(table) {
            self.refuse_unknown_keys(descriptor, account)?;
        }
        Ok(())
    }

    /// What to say about a key that is another platform's.
    fn belongs_elsewhere(&self, here: Option<&Descriptor>, name: &str) -> Option<String> {
        let mut owners = Vec::new();
        let mut is_a_main_key = false;
        for descriptor in &self.descriptors {
            if descriptor.find_key(name).is_some() {
                owners.push(format!("[{}]", descriptor.name));
            }
            is_a_main_key |= descriptor.main_key().is_some_and(|key| key.name == name);
        }
        if owners.is_empty() {
            return None;
        }
        let message = format!("this key belongs to {}", owners.join(" or "));
        let Some(here) = here.filter(|_| is_a_main_key) else {
            return Some(message);
        };
        let required: Vec<_> = here
            .keys
            .iter()
            .filter(|key| key.is_required)
            .map(|key| key.name)
            .collect();
        Some(match required.as_slice() {
            [] => message,
            [only] => format!("{message}. Here it is called {only}"),
            several => format!("{message}. {} has {}", here.title, several.join(" and ")),
        })
    }
}

fn check_descriptor(descriptor: &Descriptor) -> Result<(), String> {
    let name = descriptor.name;
    if !is_plain(name) {
        return Err("its name may hold only lower-case letters, digits and _".to_owned());
    }
    let is_taken = field_names::<schema::File>().contains(&name)
        || [Platform::CONSOLE.as_str(), HTTP_PLATFORM, WEBHOOK_PLATFORM].contains(&name)
        || LISTENER_PATHS.contains(&name);
    if is_taken {
        return Err("the gateway uses this name itself. Choose another".to_owned());
    }

    let policy_keys = field_names::<schema::Platform>();
    let mut taken = policy_keys.to_vec();
    for key in &descriptor.keys {
        let name = key.name;
        if !is_plain(name) {
            return Err(format!(
                "the key `{name}` may hold only lower-case letters, digits and _"
            ));
        }
        if taken.contains(&name) {
            return Err(format!(
                "the key `{name}` is a policy key, or is described twice"
            ));
        }
        taken.push(name);
        if let Some(default) = &key.default {
            read_text(key, default).map_err(|why| format!("the default of `{name}`: {why}"))?;
        }
    }
    for (name, _) in &descriptor.policy_variables {
        if !policy_keys.contains(name) {
            return Err(format!("`{name}` is not a policy key"));
        }
    }
    for name in &descriptor.policy_lists {
        if schema::Platform::default().list(name).is_none() {
            return Err(format!("`{name}` is not a policy key that holds a list"));
        }
    }
    Ok(())
}

fn is_plain(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    !name.is_empty() && name.chars().all(is_allowed)
}

fn first_unknown<'a, 'i>(
    table: &'a DeTable<'i>,
    known: &[&str],
) -> Option<&'a Spanned<toml::de::DeString<'i>>> {
    table
        .keys()
        .find(|key| !known.contains(&key.get_ref().as_ref()))
}

/// What a table holds, by name. It is empty if the value is not a table.
fn entries<'a, 'i>(
    table: &'a mut Spanned<DeValue<'i>>,
) -> Vec<(String, &'a mut Spanned<DeValue<'i>>)> {
    let DeValue::Table(table) = table.get_mut() else {
        return Vec::new();
    };
    table
        .iter_mut()
        .map(|(name, value)| (name.get_ref().to_string(), value))
        .collect()
}

fn accounts<'a, 'i>(
    table: &'a mut Spanned<DeValue<'i>>,
) -> Vec<(String, &'a mut Spanned<DeValue<'i>>)> {
    let DeValue::Table(table) = table.get_mut() else {
        return Vec::new();
    };
    table.get_mut("accounts").map(entries).unwrap_or_default()
}

/// Takes the connector's own keys out of a table, which leaves the policy keys.
fn take_values(descriptor: &Descriptor, table: &mut Spanned<DeValue>) -> Result<Values, Mistake> {
    let mut values = Values::new();
    let DeValue::Table(table) = table.get_mut() else {
        return Ok(values);
    };
    for key in &descriptor.keys {
        let Some(written) = table.remove(key.name) else {
            continue;
        };
        let span = written.span();
        let value = toml::Value::deserialize(ValueDeserializer::from(written))
            .and_then(|value| normalize(key.kind, value))
            .map_err(|error| Mistake::new(span, error.message()))?;
        values.insert(key.name.to_owned(), value);
    }
    Ok(values)
}

/// Reads a key's default, or the value of its variable.
pub fn read_text(key: &Key, text: &str) -> Result<Value, String> {
    normalize(key.kind, text.into()).map_err(|error| error.message().to_owned())
}

/// Converts any form that the owner may write to the one form that serde reads for the kind's type.
fn normalize(kind: Kind, value: toml::Value) -> Result<Value, toml::de::Error> {
    Ok(match kind {
        Kind::Text | Kind::Secret | Kind::WebhookSecret | Kind::Password => {
            Text::deserialize(value)?.0.into()
        }
        Kind::Url => WebUrl::deserialize(value)?.0.as_str().into(),
        Kind::Flag => Flag::deserialize(value)?.0.into(),
        Kind::Duration => json!(Span::deserialize(value)?.0),
        Kind::List => List::deserialize(value)?.0.into(),
        Kind::Number => match Text::deserialize(value)?.0.parse::<i64>() {
            Ok(number) => number.into(),
            Err(_) => return Err(toml::de::Error::custom("expected a whole number")),
        },
    })
}
