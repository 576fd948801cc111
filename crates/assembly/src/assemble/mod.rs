//! From the config and a program's additions to the parts of a gateway. Nothing here connects or writes.

mod accounts;
mod agents;
mod alerts;
mod http;
mod imports;
mod inherit;
#[cfg(feature = "mcp")]
mod mcp;
mod platforms;
mod plugins;
mod programs;
mod sandbox;
mod shell;
mod timezone;
mod tools;
mod webhooks;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lanegate_config::discover::Found;
use lanegate_config::storage::Storage;
use lanegate_config::values::{Flag, Text};
use lanegate_config::{Config, ConfigError, Environment, Platforms, did_you_mean, schema};
use lanegate_core::{Account, Adapter, Agent, DEFAULT_PROFILE, KeyRules, Platform};
use lanegate_dialects::HookFiles;
use lanegate_hooks::Registry;
use lanegate_pipeline::{
    BUILTIN_COMMANDS, MediaSettings, Notice, Notices, Policy, Profile, RouteRule, Settings, Slots,
};
use lanegate_plugins::Webhooks;
use lanegate_runtime::{DataStore, Parts};
use lanegate_server::Endpoints;
use lanegate_store::{Scope, Store};
use lanegate_util::Secrets;

use crate::Extensions;
use crate::connectors::Built;
use crate::error::Result;

const TURN_TIMEOUT: Duration = Duration::from_secs(600);
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(300);
const CLARIFY_TIMEOUT: Duration = Duration::from_secs(600);
const HISTORY_CHARS: u32 = 60_000;
const CONCURRENT_TURNS: u32 = 256;
const MEDIA_MIB: u32 = 20;
/// A file is held in memory on its way.
const MAX_MEDIA_MIB: u32 = 500;
const KEEP_MEDIA: Duration = Duration::from_secs(24 * 3600);

pub struct Assembly {
    pub origin: String,
    pub storage: Storage,
    pub settings: Settings,
    pub hooks: Registry,
    /// Each profile's imported hook files, which `hooks` holds too.
    pub hook_files: Vec<Arc<HookFiles>>,
    pub adapters: Vec<Arc<dyn Adapter>>,
    /// Those of the adapters that connectors have built.
    pub built: BTreeMap<Account, Built>,
    /// Where they keep their own values, once it has been given the store.
    pub data: Arc<DataStore>,
    /// The platforms that the program has, whether the config uses them or not.
    pub platforms: Platforms,
    pub slots: Slots,
    pub endpoints: Endpoints,
    pub warnings: Vec<String>,
    /// In words, each profile's tools and whether they ask.
    pub powers: BTreeMap<String, String>,
    /// Plugins in folders that no profile enables.
    pub dormant: Vec<Found>,
}

impl Assembly {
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

/// One profile's sections of the file.
struct Sections<'a> {
    name: &'a str,
    /// What goes before their keys in an error.
    prefix: String,
    agent: &'a schema::Agent,
    approvals: &'a schema::Approvals,
    sessions: &'a schema::Sessions,
    plugins: &'a schema::Plugins,
    hooks: &'a schema::Hooks,
}

/// What the steps of assembly read, and what they gather on the way.
struct Assembler<'a> {
    config: &'a Config,
    secrets: Vec<String>,
    /// The same once all are known, for the parts that are made before that.
    all_secrets: Secrets,
    warnings: Vec<String>,
    endpoints: Endpoints,
    built: BTreeMap<Account, Built>,
    data: Arc<DataStore>,
    /// By name. Profiles share them.
    #[cfg(feature = "mcp")]
    servers: BTreeMap<String, Arc<lanegate_agent::McpServer>>,
}

pub fn assemble(gateway: Extensions, home: &Path) -> Result<Assembly> {
    let config = Config::load(
        home,
        Environment::of_process(),
        gateway.connectors.platforms(),
    )?;
    assemble_from(gateway, &config)
}

pub fn assemble_from(gateway: Extensions, config: &Config) -> Result<Assembly> {
    let file = &config.file;
    let mut assembler = Assembler {
        config,
        secrets: Vec::new(),
        all_secrets: Secrets::default(),
        warnings: config.warnings(),
        endpoints: Endpoints::default(),
        built: BTreeMap::new(),
        data: Arc::default(),
        #[cfg(feature = "mcp")]
        servers: BTreeMap::new(),
    };
    assembler.mcp_servers()?;
    let top = Sections {
        name: DEFAULT_PROFILE,
        prefix: String::new(),
        agent: &file.agent,
        approvals: &file.approvals,
        sessions: &file.sessions,
        plugins: &file.plugins,
        hooks: &file.hooks,
    };
    let named = assembler.named_profiles()?;

    let default_profile = assembler.profile(&top, gateway.agent.as_ref())?;
    let mut profiles = BTreeMap::new();
    for sections in &named {
        profiles.insert(
            sections.name.to_owned(),
            assembler.profile(sections, gateway.agent.as_ref())?,
        );
    }
    assembler.endpoints.http = assembler.http()?;
    assembler.endpoints.public_listen =
        assembler.address("http.public_listen", &file.http.public_listen)?;
    // A layer may judge answers, and a streamed one would be shown before it could.
    let streams =
        gateway.slots.after_pre_dispatch.is_empty() && gateway.slots.after_lane.is_empty();
    let (policies, adapters) =
        assembler.platforms(&gateway.connectors, gateway.adapters, streams)?;
    let routes = assembler.routes(&policies)?;
    assembler.endpoints.alerts = assembler.alerts(gateway.connectors.platforms(), &policies)?;
    let mut accounts: Vec<_> = adapters.iter().map(|adapter| adapter.account()).collect();
    accounts.push(Platform::CONSOLE.into());
    let scopes: Vec<_> = std::iter::once((&top, &default_profile))
        .chain(named.iter().zip(profiles.values()))
        .collect();
    let (mut specs, dormant) = assembler.plugins(&gateway.plugins, &scopes, &accounts)?;
    let mut hook_files = Vec::new();
    for (sections, profile) in &scopes {
        hook_files.extend(assembler.imported_hooks(sections)?.map(Arc::new));
        specs.extend(assembler.shell_hooks(sections, profile)?);
    }
    let left_out = assembler.left_out(&top, &named, &specs)?;
    let powers = scopes
        .iter()
        .map(|(sections, _)| (sections.name.to_owned(), assembler.powers(sections)))
        .collect();
    let webhooks = assembler.webhooks(scopes.iter().map(|(sections, _)| *sections))?;

    let storage = Storage::of(config)?;
    assembler.secrets.extend(storage.secrets());
    let secrets = assembler.all_secrets.clone();
    secrets.absorb(
        &config
            .environment
            .secrets(std::mem::take(&mut assembler.secrets)),
    );
    let mut hooks = Registry::load(specs, BUILTIN_COMMANDS, secrets.clone())?
        .with_webhooks(Arc::new(Webhooks::new(webhooks)))
        .leaving_out(left_out);
    for files in &hook_files {
        hooks = hooks.with_imports(files.clone());
    }
    let settings = Settings {
        policies,
        routes,
        default_profile,
        profiles,
        notices: assembler.notices()?,
        notify_on_expiry: flag(file.notices.on_expiry, false),
        notify_on_shutdown: flag(file.notices.on_shutdown, true),
        concurrent_turns: file
            .limits
            .concurrent_turns
            .map_or(CONCURRENT_TURNS, |count| count.0) as usize,
        media: assembler.media()?,
        timezone: timezone::timezone(config)?,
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
        platforms: gateway.connectors.platforms().clone(),
        slots: gateway.slots,
        endpoints: assembler.endpoints,
        dormant,
        powers,
        warnings: assembler.warnings,
    })
}

impl<'a> Assembler<'a> {
    fn warn(&mut self, key: &str, message: impl AsRef<str>) {
        self.warnings
            .push(self.config.fault(key, message).to_string());
    }

    /// The error for a table that needs the Cargo feature of the same name.
    #[cfg(not(all(feature = "acp", feature = "mcp")))]
    fn not_built(&self, feature: &str) -> ConfigError {
        let message = format!("this program was built without lanegate's `{feature}` feature");
        self.config.fault(feature, message)
    }

    fn refuse_unsettled(&self, table: &str, reason: &Option<Text>) -> Result<(), ConfigError> {
        let Some(Text(reason)) = reason else {
            return Ok(());
        };
        Err(self.config.fault(
            &format!("{table}.unsettled"),
            format!("{reason}. Delete this key once that is settled"),
        ))
    }

    /// Names go into session keys and folder names, so they are kept plain.
    fn check_name(&self, key: &str, name: &str) -> Result<(), ConfigError> {
        if name == DEFAULT_PROFILE {
            return Err(self.config.fault(
                key,
                "`default` stands for the keys above; choose another name",
            ));
        }
        if name.is_empty()
            || !name
                .chars()
                .all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
        {
            return Err(self
                .config
                .fault(key, "a name may hold only letters, digits, _ and -"));
        }
        Ok(())
    }

    fn named_profiles(&self) -> Result<Vec<Sections<'a>>, ConfigError> {
        let sections = |(name, profile): (&'a String, &'a schema::Profile)| {
            self.check_name(&format!("profiles.{name}"), name)?;
            let schema::Profile {
                agent,
                approvals,
                sessions,
                plugins,
                hooks,
            } = profile;
            Ok(Sections {
                name,
                prefix: format!("profiles.{name}."),
                agent,
                approvals,
                sessions,
                plugins,
                hooks,
            })
        };
        self.config.file.profiles.iter().map(sections).collect()
    }

    fn profile(
        &mut self,
        sections: &Sections,
        own_agent: Option<&Arc<dyn Agent>>,
    ) -> Result<Profile, ConfigError> {
        let Sections {
            name,
            agent,
            approvals,
            sessions,
            plugins,
            ..
        } = sections;
        let (answerer, can_summarize) =
            own_agent.map_or_else(|| self.agent(sections), |own| Ok((own.clone(), true)))?;
        Ok(Profile {
            name: (*name).into(),
            agent: answerer,
            turn_timeout: agent.timeout.map_or(TURN_TIMEOUT, |span| span.0),
            history_chars: agent.history_chars.map_or(HISTORY_CHARS, |count| count.0) as usize,
            compresses: flag(agent.compress, true) && can_summarize,
            tool_timeout: tools::timeout(agent),
            approvals: approvals.mode.0,
            approval_timeout: approvals.timeout.map_or(APPROVAL_TIMEOUT, |span| span.0),
            clarify_timeout: agent.clarify_timeout.map_or(CLARIFY_TIMEOUT, |span| span.0),
            busy: sessions.busy.0,
            idle_expiry: sessions.idle_expiry.0,
            key_rules: KeyRules::default()
                .group_sessions_per_user(flag(sessions.group_sessions_per_user, true))
                .thread_sessions_per_user(flag(sessions.thread_sessions_per_user, false)),
            see_unaddressed: flag(plugins.see_unaddressed, false),
        })
    }

    fn routes(&self, policies: &HashMap<Account, Policy>) -> Result<Vec<RouteRule>, ConfigError> {
        let file = &self.config.file;
        let rule = |(number, route): (usize, &schema::Route)| {
            let require = |key: &str, name: &str, known: Vec<&str>| match known.contains(&name) {
                true => Ok(()),
                false => {
                    let message = format!(
                        "no {key} `{name}` is configured{}",
                        did_you_mean(name, known)
                    );
                    Err(self
                        .config
                        .fault(&format!("routes.{number}.{key}"), message))
                }
            };
            let platform = Platform::new(&route.platform.0);
            let accounts = policies
                .keys()
                .filter(|account| *account.platform() == platform)
                .map(Account::name);
            require(
                "platform",
                platform.as_str(),
                policies
                    .keys()
                    .map(|account| account.platform().as_str())
                    .collect(),
            )?;
            require(
                "profile",
                &route.profile.0,
                file.profiles
                    .keys()
                    .map(String::as_str)
                    .chain([DEFAULT_PROFILE])
                    .collect(),
            )?;
            if let Some(Text(account)) = &route.account {
                require("account", account, accounts.collect())?;
            }
            Ok(RouteRule {
                platform,
                account: text(&route.account),
                guild_id: text(&route.guild_id),
                chat_id: text(&route.chat_id),
                thread_id: text(&route.thread_id),
                user_id: text(&route.user_id),
                profile: route.profile.0.clone(),
            })
        };
        (1..).zip(&file.routes).map(rule).collect()
    }

    fn media(&self) -> Result<MediaSettings, ConfigError> {
        let media = &self.config.file.media;
        let max_mib = media.max_mib.map_or(MEDIA_MIB, |count| count.0);
        if max_mib > MAX_MEDIA_MIB {
            return Err(self.config.fault(
                "media.max_mib",
                format!("expected at most {MAX_MEDIA_MIB}; the unit is MiB"),
            ));
        }
        let keep = media.keep.map_or(KEEP_MEDIA, |span| span.0);
        Ok(MediaSettings {
            folder: self.config.home.join("media"),
            max_mib: max_mib as usize,
            keep,
        })
    }

    fn notices(&self) -> Result<Notices, ConfigError> {
        let mut notices = Notices::default();
        for (notice, Text(text)) in &self.config.file.notices.text {
            let (notice, key) = (notice.0, format!("notices.text.{}", <&str>::from(notice.0)));
            let known: Vec<_> = Notice::placeholders(notice.default_text()).collect();
            if let Some(unknown) = Notice::placeholders(text).find(|name| !known.contains(name)) {
                let known = if known.is_empty() {
                    "none".to_owned()
                } else {
                    format!("{{{}}}", known.join("}, {"))
                };
                return Err(self.config.fault(
                    &key,
                    format!("{{{unknown}}} is no placeholder of this line; it has {known}"),
                ));
            }
            if notice == Notice::PairingCode && !text.contains("{code}") {
                return Err(self.config.fault(&key, "it must hold {code}"));
            }
            notices.0.insert(notice, text.clone());
        }
        Ok(notices)
    }
}

fn flag(value: Option<Flag>, default: bool) -> bool {
    value.map_or(default, |flag| flag.0)
}

fn text(value: &Option<Text>) -> Option<String> {
    value.as_ref().map(|text| text.0.clone())
}

/// What is wrong with a token or a key that no service would take.
fn misspelt_secret(secret: &str) -> Option<&'static str> {
    let is_name = |name: &str| {
        name.chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    if secret.strip_prefix('$').is_some_and(is_name) {
        Some("a variable needs braces, as in ${NAME}")
    } else if secret.starts_with(['"', '\'']) {
        Some("it begins with a quotation mark. Use one pair of them")
    } else if !secret.chars().all(|c| c.is_ascii_graphic()) {
        Some("it holds a space or an unusual character. Copy it again")
    } else {
        None
    }
}
