//! Builds the parts of a gateway from the config and from what a program adds.
//!
//! Each submodule reads one part of the config, supplies its defaults and checks it.
//! [`assemble_from`] calls them in order. Nothing here connects or writes.

mod accounts;
mod agents;
mod alerts;
mod budgets;
mod external;
mod handoff;
mod headers;
mod http;
mod imports;
mod inherit;
#[cfg(feature = "mcp")]
mod mcp;
mod model;
mod platforms;
mod plugins;
mod profiles;
mod programs;
mod roles;
mod routes;
mod sandbox;
mod schedules;
mod settings;
mod shell;
mod target;
mod timezone;
mod tools;
mod transcription;
mod values;
mod webhooks;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use lanegate_config::discover::Found;
use lanegate_config::storage::Storage;
use lanegate_config::{Config, Environment, Platforms};
use lanegate_core::{Account, Adapter, Platform};
use lanegate_dialects::HookFiles;
use lanegate_hooks::Registry;
use lanegate_pipeline::{BUILTIN_COMMANDS, Settings, Slots};
use lanegate_plugins::Webhooks;
use lanegate_runtime::{DataStore, Parts};
use lanegate_server::Endpoints;
use lanegate_store::{Scope, Store};
use lanegate_util::Secrets;

use self::profiles::Sections;
pub use self::timezone::timezone_of;
use self::values::flag;
use crate::Extensions;
use crate::connectors::Built;
use crate::error::Result;

/// All the parts of a gateway, built but not started.
pub struct Assembly {
    /// Where the config comes from, for messages.
    pub origin: String,
    pub storage: Storage,
    pub settings: Settings,
    pub hooks: Registry,
    /// Each profile's imported hook files, which `hooks` holds too.
    pub hook_files: Vec<Arc<HookFiles>>,
    pub adapters: Vec<Arc<dyn Adapter>>,
    /// Those of the adapters that connectors have built.
    pub built: BTreeMap<Account, Built>,
    /// Where those adapters keep their own data. It works once it has been given the store.
    pub data: Arc<DataStore>,
    /// The platforms that the program has, whether the config uses them or not.
    pub platforms: Platforms,
    pub slots: Slots,
    pub endpoints: Endpoints,
    pub warnings: Vec<String>,
    /// By profile, a phrase that names its tools and says if they run without approval.
    pub powers: BTreeMap<String, String>,
    /// Plugins in folders that no profile enables.
    pub dormant: Vec<Found>,
}

impl Assembly {
    /// Combines the parts with an open store, ready for the runtime to start.
    pub fn into_parts(self, store: Store, scope: Scope) -> Parts {
        self.data.open(&store);
        Parts {
            settings: self.settings,
            store,
            hooks: self.hooks,
            scope,
            adapters: self.adapters,
            slots: self.slots,
        }
    }
}

/// What the steps of assembly gather on the way. A step that only reads the config is a free
/// function instead of a method.
struct Assembler<'a> {
    config: &'a Config,
    /// The secrets that have been found so far.
    secrets: Vec<String>,
    /// A shared handle for the parts that mask secrets. It is filled once all of them are known.
    all_secrets: Secrets,
    warnings: Vec<String>,
    endpoints: Endpoints,
    built: BTreeMap<Account, Built>,
    data: Arc<DataStore>,
    /// The MCP servers by name. Profiles share them.
    #[cfg(feature = "mcp")]
    servers: BTreeMap<String, Arc<lanegate_agent::McpServer>>,
}

/// Reads the config in `home`, and builds the parts of a gateway from it.
pub fn assemble(extensions: Extensions, home: &Path) -> Result<Assembly> {
    let platforms = extensions.connectors.platforms();
    let config = Config::load(home, Environment::of_process(), platforms)?;
    assemble_from(extensions, &config)
}

/// Builds the parts of a gateway from a config that has already been read.
pub fn assemble_from(extensions: Extensions, config: &Config) -> Result<Assembly> {
    let Extensions {
        plugins,
        connectors,
        adapters,
        agent,
        slots,
    } = extensions;
    let file = &config.file;
    let mut assembler = Assembler::new(config);

    // Profiles and their agents.
    assembler.mcp_servers()?;
    let top = Sections::top_level(config);
    let named = Sections::named_profiles(config)?;
    let default_profile = assembler.profile(&top, agent.as_ref())?;
    let mut profiles = BTreeMap::new();
    for sections in &named {
        let profile = assembler.profile(sections, agent.as_ref())?;
        profiles.insert(sections.name.to_owned(), profile);
    }

    // Where messages come from. Accounts and alerts may need a listener, so that comes first.
    assembler.listeners()?;
    // A layer may judge answers, and a streamed answer would be shown before it could.
    let streams = slots.after_pre_dispatch.is_empty() && slots.after_lane.is_empty();
    let (policies, adapters) = assembler.platforms(&connectors, adapters, streams)?;
    let routes = routes::routes(config, &policies)?;
    assembler.endpoints.alerts = assembler.alerts(connectors.platforms(), &policies)?;
    let timezone = timezone::timezone(config)?;
    let schedules = schedules::schedules(config, connectors.platforms(), &policies, &timezone)?;

    // What people may use.
    let roles = assembler.roles(connectors.platforms(), &policies)?;
    let handoff = assembler.handoff(connectors.platforms(), &policies)?;
    let prices = budgets::prices(config)?;
    let mut all_profiles = vec![&default_profile];
    all_profiles.extend(profiles.values());
    let budgets = budgets::budgets(config, &all_profiles, &policies, &prices)?;
    assembler.check_approvers(&top, &named, &policies);

    // Plugins and hooks.
    let mut accounts: Vec<_> = adapters.iter().map(|adapter| adapter.account()).collect();
    accounts.push(Platform::CONSOLE.into());
    let mut scopes = vec![(&top, &default_profile)];
    scopes.extend(named.iter().zip(profiles.values()));
    let (mut specs, dormant) = assembler.plugins(&plugins, &scopes, &accounts)?;
    let mut hook_files = Vec::new();
    for (sections, profile) in &scopes {
        if let Some(files) = imports::hook_files(config, sections)? {
            hook_files.push(Arc::new(files));
        }
        specs.extend(assembler.shell_hooks(sections, profile)?);
    }
    let left_out = inherit::left_out(config, &top, &named, &specs)?;
    let mut webhooks = Vec::new();
    let mut own_webhooks = Vec::new();
    let mut powers = BTreeMap::new();
    for (sections, _) in &scopes {
        assembler.add_webhooks(sections, &mut webhooks)?;
        own_webhooks.extend(assembler.plugins_webhooks(sections)?);
        powers.insert(sections.name.to_owned(), tools::describe(config, sections));
    }

    let storage = Storage::of(config)?;
    assembler.secrets.extend(storage.secrets());
    let secrets = assembler.all_secrets;
    secrets.absorb(&config.environment.secrets(assembler.secrets));

    let mut hooks = Registry::load(specs, BUILTIN_COMMANDS, secrets.clone())?
        .with_webhooks(Arc::new(Webhooks::new(webhooks, own_webhooks)))
        .leaving_out(left_out);
    for files in &hook_files {
        hooks = hooks.with_imports(files.clone());
    }
    let settings = Settings {
        policies,
        routes,
        default_profile,
        profiles,
        notices: settings::notices(config)?,
        notify_on_expiry: flag(file.notices.on_expiry, false),
        notify_on_shutdown: flag(file.notices.on_shutdown, true),
        concurrent_turns: settings::concurrent_turns(config),
        media: settings::media(config)?,
        timezone,
        schedules,
        reminders: settings::reminders(config),
        roles,
        budgets,
        prices,
        handoff,
        keep_records: file.records.keep.0,
        transcript_copies: config.home.join("transcripts"),
        secrets,
    };
    Ok(Assembly {
        origin: config.origin(),
        storage,
        settings,
        hooks,
        hook_files,
        adapters,
        built: assembler.built,
        data: assembler.data,
        platforms: connectors.platforms().clone(),
        slots,
        endpoints: assembler.endpoints,
        dormant,
        powers,
        warnings: assembler.warnings,
    })
}

impl<'a> Assembler<'a> {
    fn new(config: &'a Config) -> Self {
        Self {
            config,
            secrets: Vec::new(),
            all_secrets: Secrets::default(),
            warnings: config.warnings(),
            endpoints: Endpoints::default(),
            built: BTreeMap::new(),
            data: Arc::default(),
            #[cfg(feature = "mcp")]
            servers: BTreeMap::new(),
        }
    }

    /// Adds a warning that names the file, the line and `key`.
    fn warn(&mut self, key: &str, message: impl AsRef<str>) {
        let warning = self.config.fault(key, message);
        self.warnings.push(warning.to_string());
    }
}
