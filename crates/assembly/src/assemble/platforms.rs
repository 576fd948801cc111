//! Each account's adapter and policy.

use std::collections::HashMap;
use std::sync::Arc;

use lanegate_config::values::List;
use lanegate_config::{ConfigError, did_you_mean, schema};
use lanegate_core::{Account, Adapter, HTTP_PLATFORM, Platform, Route, WEBHOOK_PLATFORM};
use lanegate_pipeline::{IdSet, Policy};
use lanegate_server::ApiChats;

use super::{Assembler, flag, text};
use crate::connectors::Connectors;
use crate::console;
use crate::error::{Result, refuse};

/// One account's table in the file.
pub(super) struct Section<'a> {
    pub(super) account: Account,
    pub(super) key: String,
    pub(super) table: &'a schema::Platform,
}

type Platforms = (HashMap<Account, Policy>, Vec<Arc<dyn Adapter>>);

impl<'a> Assembler<'a> {
    /// `streams` is the default of each account's `streaming`.
    pub(super) fn platforms(
        &mut self,
        connectors: &Connectors,
        own_adapters: Vec<Arc<dyn Adapter>>,
        streams: bool,
    ) -> Result<Platforms> {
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
            policies.insert(ApiChats.account(), self.http_policy());
            adapters.push(Arc::new(ApiChats));
        }

        let sections = self.own_sections(&own_adapters)?;
        for adapter in own_adapters {
            let account = adapter.account();
            let section = sections.iter().find(|section| section.account == account);
            if section.is_none() {
                self.warnings.push(format!(
                    "{account} admits nobody, because [adapters.{}] does not cover it",
                    account.platform()
                ));
            }
            let policy = section.map_or_else(Policy::closed, |section| {
                policy(&account, section.table, streams)
            });
            if [Platform::CONSOLE.as_str(), HTTP_PLATFORM, WEBHOOK_PLATFORM]
                .contains(&account.platform().as_str())
                || policies.insert(account.clone(), policy).is_some()
            {
                return refuse(format!(
                    "two adapters serve {account}; give one of them another name"
                ));
            }
            adapters.push(adapter);
        }
        Ok((policies, adapters))
    }

    /// The tables under `[adapters]`, each of which must belong to an adapter that the program added.
    fn own_sections(&self, adapters: &[Arc<dyn Adapter>]) -> Result<Vec<Section<'a>>, ConfigError> {
        let accounts: Vec<_> = adapters.iter().map(|adapter| adapter.account()).collect();
        let mut sections = Vec::new();
        for (name, table) in &self.config.file.adapters {
            let (platform, key) = (Platform::new(name), format!("adapters.{name}"));
            if !accounts
                .iter()
                .any(|account| *account.platform() == platform)
            {
                let hint = did_you_mean(
                    name,
                    accounts.iter().map(|account| account.platform().as_str()),
                );
                return Err(self
                    .config
                    .fault(&key, format!("this program has no such adapter{hint}")));
            }
            sections.extend(self.sections(platform, &key, table)?);
        }
        Ok(sections)
    }

    /// A platform's own table, and then its accounts'.
    pub(super) fn sections(
        &self,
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
            self.check_name(&key, name)?;
            if !table.accounts.is_empty() {
                return Err(self.config.fault(
                    &format!("{key}.accounts"),
                    "an account cannot have accounts",
                ));
            }
            sections.push(Section {
                account: Account::new(platform.clone(), name),
                key,
                table,
            });
        }
        for section in &sections {
            self.refuse_unsettled(&section.key, &section.table.unsettled)?;
        }
        Ok(sections)
    }
}

pub(super) fn ids(list: &Option<List>) -> IdSet {
    list.iter().flat_map(|list| &list.0).collect()
}

pub(super) fn command_names(list: &List) -> IdSet {
    list.0
        .iter()
        .map(|name| name.trim_start_matches(['/', '!']).to_lowercase())
        .collect()
}

fn policy(account: &Account, table: &schema::Platform, streams: bool) -> Policy {
    let usual = Policy::default();
    Policy {
        allow_users: ids(&table.allow_users),
        allow_chats: ids(&table.allow_chats),
        only_chats: ids(&table.only_chats),
        ignore_chats: ids(&table.ignore_chats),
        allow_roles: ids(&table.allow_roles),
        allow_all: flag(table.allow_all, usual.allow_all),
        allow_bots: table.allow_bots.map_or(usual.allow_bots, |choice| choice.0),
        admins: ids(&table.admins),
        user_commands: table
            .user_commands
            .as_ref()
            .map_or(usual.user_commands, command_names),
        home: home(account, table),
        unknown_dm: table.unknown_dm.map_or(usual.unknown_dm, |choice| choice.0),
        require_mention: flag(table.require_mention, usual.require_mention),
        free_response: ids(&table.free_response),
        listen_only: ids(&table.listen_only),
        streaming: flag(table.streaming, streams),
        pace: flag(table.pace, usual.pace),
    }
}

fn home(account: &Account, table: &schema::Platform) -> Option<Route> {
    let chat = text(&table.home_chat).filter(|chat| !chat.is_empty())?;
    let route = Route::new(account.clone(), chat);
    Some(match text(&table.home_thread) {
        Some(thread) => route.with_thread(thread),
        None => route,
    })
}
