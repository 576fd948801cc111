//! Applies a changed config to a running gateway.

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

/// Remembers what a gateway runs with, so that a reload replaces only what has changed.
pub struct Reloader {
    extensions: Extensions,
    at_start: Arc<Config>,
    current: Arc<Config>,
    /// The accounts that connectors have built, as they run now.
    built: BTreeMap<Account, Built>,
    /// The program's own adapters and the API's, which no reload changes.
    fixed_adapters: Vec<Arc<dyn Adapter>>,
    /// The secrets that the logger masks. None is ever removed, because a secret that has left the
    /// file may still be valid.
    secrets: Secrets,
}

impl Reloader {
    /// Reads the config for the first time, and adds its secrets to `secrets`.
    pub fn load(extensions: Extensions, home: &Path, secrets: Secrets) -> Result<(Self, Assembly)> {
        let (config, assembly) = read(extensions.clone(), home, &secrets)?;
        let mut fixed_adapters = assembly.adapters.clone();
        fixed_adapters.retain(|adapter| !assembly.built.contains_key(&adapter.account()));
        let reloader = Self {
            extensions,
            at_start: config.clone(),
            current: config,
            built: assembly.built.clone(),
            fixed_adapters,
            secrets,
        };
        Ok((reloader, assembly))
    }

    /// Reads the config again and applies it. Returns the keys that have changed but need a
    /// restart. After an error, nothing has changed.
    pub async fn reload(&mut self, running: &Running) -> Result<Vec<String>> {
        let extensions = self.extensions.clone();
        let home = self.current.home.clone();
        let secrets = self.secrets.clone();
        let reading = tokio::task::spawn_blocking(move || read(extensions, &home, &secrets));
        let (config, mut assembly) = reading.await.map_err(std::io::Error::other)??;
        // A file that a deployment is replacing would read as a config with no access rules and no
        // guards.
        if self.current.is_written() && !config.is_written() {
            return refuse(format!("{} is missing or empty", self.current.origin()));
        }

        self.check_listeners(&assembly, running)?;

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
        self.current = config;
        Ok(self.keys_that_need_a_restart())
    }

    /// Refuses to start an account whose webhook would lead to a listener that is not open. It
    /// would receive nothing.
    fn check_listeners(&self, assembly: &Assembly, running: &Running) -> Result<()> {
        let wants_public = assembly.endpoints.public_listen.is_some();
        let is_open = running
            .server
            .as_ref()
            .is_some_and(|server| !wants_public || server.public_address().is_some());
        if is_open {
            return Ok(());
        }
        let key = if wants_public {
            "http.public_listen"
        } else {
            "http.listen"
        };
        for (account, new) in &assembly.built {
            let is_unchanged = self
                .built
                .get(account)
                .is_some_and(|old| old.has_config_of(new));
            if new.needs_listener && !is_unchanged {
                return refuse(format!(
                    "{account} receives by webhook, but the listener of {key} is not open yet. \
                     Restart the gateway to open it"
                ));
            }
        }
        Ok(())
    }

    /// Puts the running agent back wherever its config is the same. A new one would restart its MCP
    /// servers, and an external agent would lose its sessions.
    fn keep_unchanged_agents(&self, config: &Config, earlier: &Settings, settings: &mut Settings) {
        let named = settings.profiles.values_mut();
        for profile in named.chain([&mut settings.default_profile]) {
            if let Some(old) = earlier.all_profiles().find(|old| old.name == profile.name)
                && has_same_agent(&self.current, config, &profile.name)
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
            .filter(|path| differs(&self.at_start, &self.current, *path))
            .map(|path| path.join("."))
            .collect()
    }
}

fn read(extensions: Extensions, home: &Path, secrets: &Secrets) -> Result<(Arc<Config>, Assembly)> {
    let config = Config::load(
        home,
        Environment::of_process(),
        extensions.connectors.platforms(),
    )?;
    let assembly = assemble_from(extensions, &config)?;
    secrets.absorb(&assembly.settings.secrets);
    assembly.settings.secrets.absorb(secrets);
    assembly.settings.secrets.share_patterns(secrets);
    Ok((Arc::new(config), assembly))
}

/// Whether two configs agree on everything that a profile's agent is made from.
fn has_same_agent(old: &Config, new: &Config, profile: &str) -> bool {
    let agent_table: &[&str] = if profile == DEFAULT_PROFILE {
        &["agent"]
    } else {
        &["profiles", profile, "agent"]
    };
    let agent_keys = |config: &Config| {
        let table = value_at(&config.values, agent_table).and_then(Value::as_table);
        let mut keys = table.cloned().unwrap_or_default();
        // The transcriber is not part of the agent.
        keys.remove("transcription");
        keys
    };
    // The top level's `tool_timeout` is the default for every MCP server.
    let paths: [&[&str]; 2] = [&["mcp"], &["agent", "tool_timeout"]];
    old.environment == new.environment
        && agent_keys(old) == agent_keys(new)
        && old.file.handoff.is_some() == new.file.handoff.is_some()
        && !paths.iter().any(|path| differs(old, new, path))
}

fn differs(old: &Config, new: &Config, path: &[&str]) -> bool {
    value_at(&old.values, path) != value_at(&new.values, path)
}

fn value_at<'a>(values: &'a Table, path: &[&str]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    let mut value = values.get(*first)?;
    for key in rest {
        value = value.get(key)?;
    }
    Some(value)
}
