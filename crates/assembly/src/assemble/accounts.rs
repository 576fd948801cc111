//! Builds the accounts of one connector from its tables.

use lanegate_adapter::connector::{BuildContext, Descriptor, IdKind, Key, Kind};
use lanegate_config::platforms::{PlatformTable, Values, read_text};
use lanegate_config::variables::fallback_variable;
use lanegate_config::{Config, ConfigError};
use lanegate_core::{AdapterData, Platform};
use serde_json::Value;

use super::platforms::{Section, sections};
use super::values::{misspelt_secret, non_empty};
use super::{Assembler, roles};
use crate::connectors::{Builder, Built};

/// The policy keys that list ids, which a connector may check.
const ID_LISTS: [(&str, IdKind); 6] = [
    ("allow_users", IdKind::User),
    ("admins", IdKind::User),
    ("allow_roles", IdKind::Role),
    ("allow_chats", IdKind::Chat),
    ("free_response", IdKind::Chat),
    ("listen_only", IdKind::Chat),
];

impl<'a> Assembler<'a> {
    pub(super) fn accounts(
        &mut self,
        descriptor: &Descriptor,
        builder: &dyn Builder,
        table: &'a PlatformTable,
    ) -> Result<Vec<(Section<'a>, Built)>, ConfigError> {
        let platform = Platform::new(descriptor.name);
        let mut accounts = Vec::new();
        let mut earlier = Vec::new();
        for section in sections(self.config, platform, descriptor.name, &table.policy)? {
            let written = table.account_values.get(section.account.name());
            let values = self.complete(descriptor, &section, written.unwrap_or(&table.values))?;
            let lacks_main_key = descriptor
                .main_key()
                .is_some_and(|key| !values.contains_key(key.name));
            if lacks_main_key && !section.table.accounts.is_empty() {
                // The platform's table only holds what its accounts share.
                continue;
            }
            let needs_listener = self.check_listener(descriptor, &section, &values)?;
            for key in &descriptor.keys {
                // An account that polls may have a secret left over, which protects nothing.
                let is_unused = matches!(key.kind, Kind::WebhookSecret) && !needs_listener;
                if key.is_required || !is_unused {
                    self.check_value(key, &section, &values, &earlier)?;
                }
            }
            let mut built = self.build(builder, &section, values.clone())?;
            built.needs_listener = needs_listener;
            self.check_listed_ids(descriptor, &section);
            earlier.push(values);
            accounts.push((section, built));
        }
        self.check_route_ids(descriptor);
        Ok(accounts)
    }

    /// Adds variables, defaults and copies of policy keys to what the file has. It also notes the
    /// secrets, for masking.
    fn complete(
        &mut self,
        descriptor: &Descriptor,
        section: &Section,
        written: &Values,
    ) -> Result<Values, ConfigError> {
        let mut values = Values::new();
        for key in &descriptor.keys {
            let value = match (written.get(key.name), fallback(self.config, key, section)) {
                (Some(value), _) => value.clone(),
                (None, Some(text)) => read_text(key, text)
                    .map_err(|message| section.error(self.config, key.name, &message))?,
                (None, None) => continue,
            };
            if value == "" && (key.is_required || key.kind.is_secret()) {
                continue;
            }
            if let Some(secret) = value.as_str().filter(|_| key.kind.is_secret()) {
                self.secrets.push(secret.to_owned());
                // A token may have the form ID:SECRET, and the colon may be encoded in a URL.
                if let Some((_, ending)) = secret.rsplit_once(':') {
                    self.secrets.push(ending.to_owned());
                }
            }
            values.insert(key.name.to_owned(), value);
        }
        for name in &descriptor.policy_lists {
            let mut items = section.table.list(name).unwrap_or_default().to_vec();
            // A connector uses this list to know whether members' roles are worth looking up.
            if *name == "allow_roles" {
                items.extend(roles::platform_roles(self.config, descriptor.name));
            }
            values.insert((*name).to_owned(), items.into());
        }
        Ok(values)
    }

    /// Returns whether the account needs a listener.
    fn check_listener(
        &self,
        descriptor: &Descriptor,
        section: &Section,
        values: &Values,
    ) -> Result<bool, ConfigError> {
        if descriptor.needs_listener {
            self.require_listener(&section.key)?;
            return Ok(true);
        }
        for key in &descriptor.keys {
            if key.needs_listener && values.get(key.name).is_some_and(|value| value != false) {
                self.require_listener(&format!("{}.{}", section.key, key.name))?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Checks the value of one key. `earlier` are the values of the platform's other accounts.
    fn check_value(
        &mut self,
        key: &Key,
        section: &Section,
        values: &Values,
        earlier: &[Values],
    ) -> Result<(), ConfigError> {
        let Some(value) = values.get(key.name) else {
            if key.is_required {
                return Err(section.error(self.config, key.name, &missing(key)));
            }
            return Ok(());
        };
        match (key.kind, value) {
            (Kind::Secret, Value::String(secret)) => {
                // Guides often show a token as it stands in the Authorization header.
                if secret.to_lowercase().starts_with("bot ") {
                    return Err(section.error(
                        self.config,
                        key.name,
                        "leave out the leading `Bot `",
                    ));
                }
                if let Some(message) = misspelt_secret(secret) {
                    return Err(section.error(self.config, key.name, message));
                }
            }
            (Kind::WebhookSecret, Value::String(secret)) => {
                self.own_secret(&format!("{}.{}", section.key, key.name), secret.clone())?;
            }
            _ => {}
        }
        let has_same_value = |other: &Values| other.get(key.name) == Some(value);
        if key.is_unique && earlier.iter().any(has_same_value) {
            let message = format!(
                "another account has this {}; each needs a bot of its own",
                key.name
            );
            return Err(section.error(self.config, key.name, &message));
        }
        Ok(())
    }

    fn build(
        &self,
        builder: &dyn Builder,
        section: &Section,
        values: Values,
    ) -> Result<Built, ConfigError> {
        let account = &section.account;
        let data = AdapterData::new(self.data.clone(), account.clone());
        let cx = BuildContext::new(account.clone(), self.config.home.clone(), data);
        let built = builder.build_from(values, &cx).map_err(|error| {
            let secrets = self.config.environment.secrets(self.secrets.clone());
            section.error(self.config, error.key(), &secrets.redact(error.message()))
        })?;
        let served = built.adapter.account();
        if served != *account {
            let message = format!("the connector has built an adapter for {served} instead");
            return Err(self.config.fault(&section.key, message));
        }
        Ok(built)
    }

    fn check_listed_ids(&mut self, descriptor: &Descriptor, section: &Section) {
        let Section { key, table, .. } = section;
        // A bot can send to a public name, though no message comes with one.
        if let Some(home) = non_empty(&table.home_chat)
            && !home.starts_with('@')
        {
            self.check_id(descriptor, &format!("{key}.home_chat"), IdKind::Chat, &home);
        }
        for (name, kind) in ID_LISTS {
            for id in table.list(name).unwrap_or_default() {
                if id != "*" {
                    self.check_id(descriptor, &format!("{key}.{name}"), kind, id);
                }
            }
        }
    }

    fn check_route_ids(&mut self, descriptor: &Descriptor) {
        for (number, route) in (1..).zip(&self.config.file.routes) {
            if !route.platform.0.eq_ignore_ascii_case(descriptor.name) {
                continue;
            }
            let ids = [
                ("chat_id", IdKind::Chat, &route.chat_id),
                ("thread_id", IdKind::Thread, &route.thread_id),
                ("user_id", IdKind::User, &route.user_id),
            ];
            for (name, kind, id) in ids {
                if let Some(id) = id {
                    self.check_id(descriptor, &format!("routes.{number}.{name}"), kind, &id.0);
                }
            }
        }
    }

    /// Warns of a value that is not an id. Names never match, because anyone can take a free name.
    pub(super) fn check_id(&mut self, descriptor: &Descriptor, key: &str, kind: IdKind, id: &str) {
        if let Err(reason) = (descriptor.check_id)(kind, id) {
            self.warn(key, format!("`{id}` matches nothing. {reason}"));
        }
    }
}

/// The text that stands for a key that the file leaves out.
fn fallback<'a>(config: &'a Config, key: &'a Key, section: &Section) -> Option<&'a str> {
    if (section.account.is_default() || key.is_inherited)
        && let Some(variable) = fallback_variable(key)
        && let Some(value) = config.environment.get(variable)
    {
        return Some(value);
    }
    key.default.as_deref()
}

fn missing(key: &Key) -> String {
    let message = key.if_missing.unwrap_or("this key needs a value");
    match key.variable {
        Some(variable) => format!(r#"{message}, as in {} = "${{{variable}}}""#, key.name),
        None => message.to_owned(),
    }
}
