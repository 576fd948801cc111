//! Putting a changed config in force in a running gateway.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use lanegate_config::{Config, Environment};
use lanegate_core::{Account, Adapter, DEFAULT_PROFILE};
use lanegate_pipeline::Settings;
use lanegate_util::Secrets;
use toml::{Table, Value};

use crate::assemble::{Assembly, assemble_from};
use crate::connectors::Built;
use crate::error::{Result, refuse};
use crate::{Extensions, Running};

/// The keys that are read only at the start.
const NEED_A_RESTART: [[&str; 2]; 5] = [
    ["http", "listen"],
    ["http", "public_listen"],
    ["limits", "concurrent_turns"],
    ["store", "url"],
    ["store", "lease"],
];

pub struct Reloader {
    gateway: Extensions,
    at_start: Arc<Config>,
    in_force: Arc<Config>,
    /// The accounts that connectors have built, as they run now.
    built: BTreeMap<Account, Built>,
    /// The program's own adapters and the API's, which no reload changes.
    fixed_adapters: Vec<Arc<dyn Adapter>>,
    /// The logger's. A secret that has left the file may still be in use, or valid.
    secrets: Secrets,
}

impl Reloader {
    pub fn load(gateway: Extensions, home: &Path, secrets: Secrets) -> Result<(Self, Assembly)> {
        let (config, assembly) = read(gateway.clone(), home, &secrets)?;
        let mut fixed_adapters = assembly.adapters.clone();
        fixed_adapters.retain(|adapter| !assembly.built.contains_key(&adapter.account()));
        let reloader = Self {
            gateway,
            at_start: config.clone(),
            in_force: config,
            built: assembly.built.clone(),
            fixed_adapters,
            secrets,
        };
        Ok((reloader, assembly))
    }

    /// Returns the keys that have changed but need a restart. After an error, nothing has changed.
    pub async fn reload(&mut self, running: &Running) -> Result<Vec<String>> {
        let gateway = self.gateway.clone();
        let home = self.in_force.home.clone();
        let secrets = self.secrets.clone();
        let reading = tokio::task::spawn_blocking(move || read(gateway, &home, &secrets));
        let (config, mut assembly) = reading.await.map_err(std::io::Error::other)??;
        // A file that a deployment is replacing would read as a config with no access rules and no
        // guards.
        if self.in_force.is_written() && !config.is_written() {
            return refuse(format!("{} is missing or empty", self.in_force.origin()));
        }

        let runtime = &running.runtime;
        self.keep_unchanged_agents(
            &config,
            &runtime.services().settings,
            &mut assembly.settings,
        );
        let account_changes = self.keep_unchanged_accounts(&mut assembly.built);
        let mut adapters = self.fixed_adapters.clone();
        adapters.extend(assembly.built.values().map(|built| built.adapter.clone()));
        assembly.data.open(runtime.store());
        runtime
            .reload(assembly.settings, assembly.hooks, adapters)
            .await?;
        if let Some(server) = &running.server {
            server.reconfigure(assembly.endpoints);
        }

        for change in account_changes {
            tracing::info!("{change}");
        }
        for warning in assembly.warnings {
            tracing::warn!("{warning}");
        }
        self.built = assembly.built;
        self.in_force = config;
        Ok(self.keys_that_need_a_restart())
    }

    /// An agent holds processes: an external agent with its sessions, and MCP servers.
    fn keep_unchanged_agents(&self, config: &Config, earlier: &Settings, settings: &mut Settings) {
        for profile in settings
            .profiles
            .values_mut()
            .chain([&mut settings.default_profile])
        {
            if let Some(old) = earlier.all_profiles().find(|old| old.name == profile.name)
                && agent_of(config, &profile.name) == agent_of(&self.in_force, &profile.name)
            {
                profile.agent = old.agent.clone();
            }
        }
    }

    /// Puts the running adapter back wherever an account's config is the same. Returns a line for
    /// the log about each other account.
    fn keep_unchanged_accounts(&self, built: &mut BTreeMap<Account, Built>) -> Vec<String> {
        let mut changes = Vec::new();
        for (account, new) in built.iter_mut() {
            match self.built.get(account) {
                Some(old) if old.has_config_of(new) => new.adapter = old.adapter.clone(),
                Some(_) => changes.push(format!("{account}: restarted with its new settings")),
                None => changes.push(format!("{account}: added")),
            }
        }
        for account in self.built.keys() {
            if !built.contains_key(account) {
                changes.push(format!("{account}: removed"));
            }
        }
        changes
    }

    fn keys_that_need_a_restart(&self) -> Vec<String> {
        NEED_A_RESTART
            .iter()
            .filter(|path| at(&self.at_start.values, *path) != at(&self.in_force.values, *path))
            .map(|path| path.join("."))
            .collect()
    }
}

fn read(gateway: Extensions, home: &Path, secrets: &Secrets) -> Result<(Arc<Config>, Assembly)> {
    let config = Config::load(
        home,
        Environment::of_process(),
        gateway.connectors.platforms(),
    )?;
    let assembly = assemble_from(gateway, &config)?;
    secrets.absorb(&assembly.settings.secrets);
    assembly.settings.secrets.absorb(secrets);
    Ok((Arc::new(config), assembly))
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
