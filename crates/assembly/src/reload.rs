//! Putting a changed config in force in a running gateway.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use lanegate_config::{Config, Environment};
use lanegate_core::{Account, DEFAULT_PROFILE, HTTP_PLATFORM};
use lanegate_util::Secrets;
use toml::{Table, Value};

use crate::assemble::{Assembly, assemble_from};
use crate::error::{Result, refuse};
use crate::{Extensions, Running};

/// What an adapter is made from.
const OF_CONNECTION: &[&str] = &[
    "token",
    "bot_token",
    "app_token",
    "api_url",
    "poll_timeout",
    "webhook_url",
    "webhook_secret",
    "auto_thread",
    "reply_in_thread",
    "thread_dms",
];
/// The gateway follows these at once. Discord's adapter has a copy, for opening threads and catching up.
const ALSO_OF_DISCORD: &[&str] = &["free_response", "allow_roles"];
const OF_PROCESS: &[[&str; 2]] = &[
    ["http", "listen"],
    ["limits", "concurrent_turns"],
    ["store", "url"],
    ["store", "lease"],
];
const TOKEN_VARIABLES: &[&str] = &[
    "TELEGRAM_BOT_TOKEN",
    "DISCORD_BOT_TOKEN",
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
];

pub struct Reloader {
    gateway: Extensions,
    at_start: Arc<Config>,
    accounts_at_start: BTreeSet<Account>,
    in_force: Arc<Config>,
    /// The logger's. A secret that has left the file may still be in use, or valid.
    secrets: Secrets,
}

impl Reloader {
    pub fn load(gateway: Extensions, home: &Path, secrets: Secrets) -> Result<(Self, Assembly)> {
        let (config, assembly) = read(gateway.clone(), home, &secrets)?;
        let (at_start, accounts_at_start) = (config.clone(), accounts(&assembly));
        Ok((
            Self {
                gateway,
                at_start,
                accounts_at_start,
                in_force: config,
                secrets,
            },
            assembly,
        ))
    }

    /// Gives what has changed but takes a restart. After an error, nothing has changed.
    pub async fn reload(&mut self, running: &Running) -> Result<Vec<String>> {
        let (gateway, home, secrets) = (
            self.gateway.clone(),
            self.in_force.home.clone(),
            self.secrets.clone(),
        );
        let reading = tokio::task::spawn_blocking(move || read(gateway, &home, &secrets));
        let (config, assembly) = reading.await.map_err(std::io::Error::other)??;
        // Caught in the middle of a deployment, it would read as a config with no access rules and no guards.
        if self.in_force.is_written() && !config.is_written() {
            return refuse(format!("{} is missing or empty", self.in_force.origin()));
        }
        let held_back = self.held_back(&config, &accounts(&assembly));
        let Assembly {
            mut settings,
            hooks,
            endpoints,
            warnings,
            ..
        } = assembly;

        // An agent holds processes: an external agent with its sessions, and MCP servers.
        let earlier = running.runtime.services();
        for profile in settings
            .profiles
            .values_mut()
            .chain([&mut settings.default_profile])
        {
            let old = earlier
                .settings
                .all_profiles()
                .find(|old| old.name == profile.name);
            if let Some(old) = old.filter(|_| {
                agent_of(&config, &profile.name) == agent_of(&self.in_force, &profile.name)
            }) {
                profile.agent = old.agent.clone();
            }
        }
        running.runtime.reload(settings, hooks).await?;
        running
            .server
            .iter()
            .zip([endpoints])
            .for_each(|(server, endpoints)| server.reconfigure(endpoints));
        warnings
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        self.in_force = config;
        Ok(held_back)
    }

    fn held_back(&self, new: &Config, accounts: &BTreeSet<Account>) -> Vec<String> {
        let old = &self.at_start;
        let changed = |path: &[&str]| {
            (at(&old.values, path) != at(&new.values, path)).then(|| path.join("."))
        };
        let mut names = Vec::from_iter(OF_PROCESS.iter().filter_map(|path| changed(path)));
        for account in accounts.intersection(&self.accounts_at_start) {
            let (platform, own) = (account.platform().as_str(), ["accounts", account.name()]);
            let table = [
                &[platform][..],
                if account.is_default() { &[][..] } else { &own },
            ]
            .concat();
            let keys = OF_CONNECTION
                .iter()
                .chain(ALSO_OF_DISCORD.iter().filter(|_| platform == "discord"));
            names.extend(keys.filter_map(|key| changed(&[&table[..], &[key]].concat())));
        }
        let come_or_gone = accounts.symmetric_difference(&self.accounts_at_start);
        names.extend(come_or_gone.map(|account| format!("the account {account}")));
        let tokens = TOKEN_VARIABLES
            .iter()
            .filter(|name| old.environment.get(name) != new.environment.get(name));
        names.extend(tokens.map(ToString::to_string));
        names
    }
}

fn read(gateway: Extensions, home: &Path, secrets: &Secrets) -> Result<(Arc<Config>, Assembly)> {
    let config = Config::load(home, Environment::of_process())?;
    let assembly = assemble_from(gateway, &config)?;
    secrets.absorb(&assembly.settings.secrets);
    assembly.settings.secrets.absorb(secrets);
    Ok((Arc::new(config), assembly))
}

/// Without the API's, which comes and goes with `http.listen`.
fn accounts(assembly: &Assembly) -> BTreeSet<Account> {
    let all = assembly.adapters.iter().map(|adapter| adapter.account());
    all.filter(|account| account.platform().as_str() != HTTP_PLATFORM)
        .collect()
}

/// All that a profile's agent is made from.
fn agent_of<'a>(config: &'a Config, profile: &str) -> ([Option<&'a Value>; 3], &'a Environment) {
    let own = if profile == DEFAULT_PROFILE {
        &["agent"][..]
    } else {
        &["profiles", profile, "agent"]
    };
    (
        [own, &["mcp"], &["agent", "tool_timeout"]].map(|path| at(&config.values, path)),
        &config.environment,
    )
}

fn at<'a>(values: &'a Table, path: &[&str]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    rest.iter()
        .try_fold(values.get(*first)?, |value, key| value.get(key))
}
