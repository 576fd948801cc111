//! Each account's adapter and policy.

use std::collections::HashMap;
use std::sync::Arc;

use lanegate_config::values::List;
use lanegate_config::{ConfigError, did_you_mean, schema};
use lanegate_core::{Account, Adapter, HTTP_PLATFORM, Platform, Route, WEBHOOK_PLATFORM};
use lanegate_pipeline::{IdSet, Policy};
use lanegate_server::ApiChats;

use super::{Assembler, flag, text};
use crate::console;
use crate::error::{Result, refuse};

/// One account's table in the file.
pub(super) struct Section<'a> {
    pub(super) account: Account,
    pub(super) key: String,
    pub(super) table: &'a schema::Platform,
}

pub(super) type Bot<'a> = (Section<'a>, Arc<dyn Adapter>);
type Platforms = (HashMap<Account, Policy>, Vec<Arc<dyn Adapter>>);

impl<'a> Assembler<'a> {
    /// `streams` is the default of each account's `streaming`.
    pub(super) fn platforms(
        &mut self,
        own_adapters: Vec<Arc<dyn Adapter>>,
        streams: bool,
    ) -> Result<Platforms> {
        let mut policies = HashMap::from([(Platform::CONSOLE.into(), console::policy())]);
        let mut adapters = Vec::new();
        let file = &self.config.file;
        for (name, table) in [
            ("telegram", &file.telegram),
            ("discord", &file.discord),
            ("slack", &file.slack),
        ] {
            let Some(table) = table else { continue };
            for (section, adapter) in
                self.bots(name, self.sections(Platform::new(name), name, table)?)?
            {
                let is_open = flag(section.table.allow_all, false)
                    || ids(&section.table.allow_users).contains("*");
                if is_open {
                    self.warnings.push(format!(
                        "{} is open to everyone: anyone who finds the bot can use it",
                        section.account
                    ));
                }
                policies.insert(
                    section.account,
                    policy(&adapter.account(), section.table, streams),
                );
                adapters.push(adapter);
            }
        }

        if self.require_listener("http").is_ok() {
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
    fn sections(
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
            self.refuse_foreign_keys(section)?;
        }
        Ok(sections)
    }

    fn refuse_foreign_keys(&self, Section { key, table, .. }: &Section) -> Result<(), ConfigError> {
        let owners: [(_, _, &[&str]); 10] = [
            ("token", table.token.is_some(), &["telegram", "discord"]),
            ("bot_token", table.bot_token.is_some(), &["slack"]),
            ("app_token", table.app_token.is_some(), &["slack"]),
            (
                "api_url",
                table.api_url.is_some(),
                &["telegram", "discord", "slack"],
            ),
            ("poll_timeout", table.poll_timeout.is_some(), &["telegram"]),
            ("webhook_url", table.webhook_url.is_some(), &["telegram"]),
            (
                "webhook_secret",
                table.webhook_secret.is_some(),
                &["telegram"],
            ),
            ("auto_thread", table.auto_thread.is_some(), &["discord"]),
            (
                "reply_in_thread",
                table.reply_in_thread.is_some(),
                &["slack"],
            ),
            ("thread_dms", table.thread_dms.is_some(), &["slack"]),
        ];
        let top = key.split('.').next().unwrap_or_default();
        let Some((name, _, owners)) = owners
            .iter()
            .find(|(_, is_set, owners)| *is_set && !owners.contains(&top))
        else {
            return Ok(());
        };
        let hint = match (top, *name) {
            ("slack", "token") => ". Slack has bot_token and app_token",
            ("telegram" | "discord", "bot_token") => ". Here it is called token",
            _ => "",
        };
        Err(self.config.fault(
            &format!("{key}.{name}"),
            format!("this key belongs to [{}]{hint}", owners.join("] or [")),
        ))
    }

    #[cfg(not(any(feature = "telegram", feature = "discord", feature = "slack")))]
    fn bots(&self, platform: &str, _: Vec<Section<'a>>) -> Result<Vec<Bot<'a>>, ConfigError> {
        Err(self.not_built(platform))
    }

    pub(super) fn not_built(&self, platform: &str) -> ConfigError {
        self.config.fault(
            platform,
            format!("this program was built without lanegate's `{platform}` feature"),
        )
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
    let home = text(&table.home_chat)
        .filter(|chat| !chat.is_empty())
        .map(|chat| Route::new(account.clone(), chat));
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
        home: home.map(|home| {
            text(&table.home_thread)
                .into_iter()
                .fold(home, Route::with_thread)
        }),
        unknown_dm: table.unknown_dm.map_or(usual.unknown_dm, |choice| choice.0),
        require_mention: flag(table.require_mention, usual.require_mention),
        free_response: ids(&table.free_response),
        listen_only: ids(&table.listen_only),
        streaming: flag(table.streaming, streams),
        pace: flag(table.pace, usual.pace),
    }
}
