//! Each account's adapter and policy.

use std::collections::HashMap;
use std::sync::Arc;

use lanegate_config::values::List;
use lanegate_config::{Config, ConfigError, did_you_mean, schema};
use lanegate_core::{Account, Adapter, HTTP_PLATFORM, Platform, Route, WEBHOOK_PLATFORM};
use lanegate_pipeline::{IdSet, Policy};
use lanegate_server::ApiChats;

use super::Assembler;
use super::http::api_policy;
use super::values::{check_name, flag, items, non_empty, refuse_unsettled, text};
use crate::connectors::Connectors;
use crate::console;
use crate::error::{Result, refuse};

/// One account's table in the file.
pub(super) struct Section<'a> {
    pub(super) account: Account,
    pub(super) key: String,
    pub(super) table: &'a schema::Platform,
}

impl Section<'_> {
    /// An error about one key of the account, or about its whole table if `key` is empty.
    pub(super) fn error(&self, config: &Config, key: &str, message: &str) -> ConfigError {
        let path = format!("{}.{key}", self.key);
        config.fault(path.trim_end_matches('.'), message)
    }
}

type Policies = HashMap<Account, Policy>;

impl Assembler<'_> {
    /// Returns the policy and the adapter of every account: those of the connectors, the API's, and
    /// the program's `own_adapters`. `streams` is the default of each account's `streaming`.
    pub(super) fn platforms(
        &mut self,
        connectors: &Connectors,
        own_adapters: Vec<Arc<dyn Adapter>>,
        streams: bool,
    ) -> Result<(Policies, Vec<Arc<dyn Adapter>>)> {
        let mut policies = HashMap::from([(Platform::CONSOLE.into(), console::policy())]);
        let mut adapters = Vec::new();
        for (descriptor, builder) in connectors.iter() {
            if descriptor.has_short_webhook_path {
                self.endpoints.short_paths.push(descriptor.name);
            }
            let Some(table) = self.config.platform_tables.get(descriptor.name) else {
                continue;
            };
            for (section, built) in self.accounts(descriptor, builder, table)? {
                let is_open = flag(section.table.allow_all, false)
                    || ids(&section.table.allow_users).contains("*");
                if is_open {
                    self.warnings.push(format!(
                        "{} is open to everyone: anyone who finds the bot can use it",
                        section.account
                    ));
                }
                let policy = policy(&section.account, section.table, streams);
                policies.insert(section.account.clone(), policy);
                adapters.push(built.adapter.clone());
                self.built.insert(section.account, built);
            }
        }

        if self.endpoints.http.is_some() {
            policies.insert(ApiChats.account(), api_policy(self.config));
            adapters.push(Arc::new(ApiChats));
        }

        self.add_own_policies(&own_adapters, streams, &mut policies)?;
        adapters.extend(own_adapters);
        Ok((policies, adapters))
    }

    /// Adds the policies of the program's own adapters, from the tables under `[adapters]`.
    fn add_own_policies(
        &mut self,
        adapters: &[Arc<dyn Adapter>],
        streams: bool,
        policies: &mut Policies,
    ) -> Result<()> {
        let accounts: Vec<_> = adapters.iter().map(|adapter| adapter.account()).collect();
        let sections = own_sections(self.config, &accounts)?;
        for account in accounts {
            let platform = account.platform();
            if is_reserved(platform) || policies.contains_key(&account) {
                return refuse(format!(
                    "two adapters serve {account}; give one of them another name"
                ));
            }
            let policy = match sections.iter().find(|section| section.account == account) {
                Some(section) => policy(&account, section.table, streams),
                None => {
                    self.warnings.push(format!(
                        "{account} admits nobody, because [adapters.{platform}] does not cover it"
                    ));
                    Policy::closed()
                }
            };
            policies.insert(account, policy);
        }
        Ok(())
    }
}

/// Whether the gateway serves this platform itself.
fn is_reserved(platform: &Platform) -> bool {
    [Platform::CONSOLE.as_str(), HTTP_PLATFORM, WEBHOOK_PLATFORM].contains(&platform.as_str())
}

/// Returns the tables under `[adapters]`. Each must be for the platform of one of `accounts`.
fn own_sections<'a>(
    config: &'a Config,
    accounts: &[Account],
) -> Result<Vec<Section<'a>>, ConfigError> {
    let known: Vec<_> = accounts
        .iter()
        .map(|account| account.platform().as_str())
        .collect();
    let mut all = Vec::new();
    for (name, table) in &config.file.adapters {
        let platform = Platform::new(name);
        let key = format!("adapters.{name}");
        if !known.contains(&platform.as_str()) {
            let hint = did_you_mean(name, known);
            return Err(config.fault(&key, format!("this program has no such adapter{hint}")));
        }
        all.extend(sections(config, platform, &key, table)?);
    }
    Ok(all)
}

/// Returns a platform's own table, and then those of its accounts.
pub(super) fn sections<'a>(
    config: &Config,
    platform: Platform,
    key: &str,
    table: &'a schema::Platform,
) -> Result<Vec<Section<'a>>, ConfigError> {
    let mut sections = vec![Section {
        account: platform.clone().into(),
        key: key.to_owned(),
        table,
    }];
    for (name, table) in &table.accounts {
        let key = format!("{key}.accounts.{name}");
        check_name(config, &key, name)?;
        if !table.accounts.is_empty() {
            let message = "an account cannot have accounts";
            return Err(config.fault(&format!("{key}.accounts"), message));
        }
        sections.push(Section {
            account: Account::new(platform.clone(), name),
            key,
            table,
        });
    }
    for section in &sections {
        refuse_unsettled(config, &section.key, &section.table.unsettled)?;
    }
    Ok(sections)
}

pub(super) fn ids(list: &Option<List>) -> IdSet {
    items(list).iter().collect()
}

pub(super) fn command_names(list: &List) -> IdSet {
    list.0
        .iter()
        .map(|name| name.trim_start_matches(['/', '!']).to_lowercase())
        .collect()
}

fn policy(account: &Account, table: &schema::Platform, streams: bool) -> Policy {
    let default = Policy::default();
    Policy {
        allow_users: ids(&table.allow_users),
        allow_chats: ids(&table.allow_chats),
        only_chats: ids(&table.only_chats),
        ignore_chats: ids(&table.ignore_chats),
        allow_roles: ids(&table.allow_roles),
        allow_all: flag(table.allow_all, default.allow_all),
        allow_bots: table
            .allow_bots
            .map_or(default.allow_bots, |choice| choice.0),
        admins: ids(&table.admins),
        user_commands: table
            .user_commands
            .as_ref()
            .map_or(default.user_commands, command_names),
        home: home(account, table),
        unknown_dm: table
            .unknown_dm
            .map_or(default.unknown_dm, |choice| choice.0),
        require_mention: flag(table.require_mention, default.require_mention),
        free_response: ids(&table.free_response),
        listen_only: ids(&table.listen_only),
        streaming: flag(table.streaming, streams),
        pace: flag(table.pace, default.pace),
    }
}

fn home(account: &Account, table: &schema::Platform) -> Option<Route> {
    let chat = non_empty(&table.home_chat)?;
    let route = Route::new(account.clone(), chat);
    Some(match text(&table.home_thread) {
        Some(thread) => route.with_thread(thread),
        None => route,
    })
}
