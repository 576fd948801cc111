//! Reading a Hermes home. Each setting is taken out as it is carried, so what remains is what to tell of.

mod access;
mod agent;
mod bot;
mod hooks;
mod mcp;
mod model;
mod platforms;
mod source;

use std::path::Path;

use lanegate_assembly::error::Result;
use lanegate_config::discover;
use lanegate_core::DEFAULT_PROFILE;
use lanegate_hooks::text_file;
use serde_json::{Value, json};

use self::source::{Source, flag, scalar};
use super::{Item, Plan};

/// Hermes's own data, for which there is no place here.
const STORES: [&str; 6] = [
    "state.db",
    "sessions",
    "memories",
    "skills",
    "cron",
    "auth.json",
];

/// Many a project has a `config.yaml`, and its hooks and secrets must not be taken for Hermes's.
pub(super) fn is_home(folder: &Path, platforms: &[&str]) -> bool {
    let config = text_file::read(&folder.join("config.yaml"))
        .ok()
        .flatten()
        .unwrap_or_default();
    let has_key = |key: &&str| {
        config.lines().any(|line| {
            line.strip_prefix(key)
                .is_some_and(|rest| rest.starts_with(':'))
        })
    };
    let has_own_keys = has_key(&"model")
        && ["gateway", "approvals", "platforms"]
            .iter()
            .chain(platforms)
            .any(has_key);
    let is_named_so = folder.file_name().is_some_and(|name| {
        name.to_string_lossy()
            .trim_start_matches('.')
            .starts_with("hermes")
    });
    let has_settings = folder.join("config.yaml").is_file() || folder.join(".env").is_file();
    has_key(&"_config_version")
        || has_own_keys
        || (has_settings
            && (is_named_so
                || folder.join("SOUL.md").is_file() && folder.join("memories").is_dir()))
}

/// All of it, or nothing if a part cannot be read.
pub(super) fn read(home: &Path, plan: &mut Plan) {
    let mut own = Plan::new(&plan.platforms);
    match read_into(home, &mut own) {
        Ok(()) => {
            plan.items.append(&mut own.items);
            plan.warnings.append(&mut own.warnings);
            plan.left.append(&mut own.left);
        }
        Err(fault) => plan.fail(fault),
    }
}

fn read_into(home: &Path, plan: &mut Plan) -> Result<()> {
    let mut profiles = Vec::new();
    let mut source = Source::read(home, None, plan)?;
    let mut routes = source.take_gateway("profile_routes");
    if flag(&source.take_gateway("multiplex_profiles")) == Some(false) && routes.take().is_array() {
        source.leave("profile_routes, which multiplex_profiles switches off");
    }
    let Carried { platforms, servers } = carry(source, &[]);
    let mut servers_by_table = vec![(vec!["agent".to_owned()], servers)];

    for folder in discover::entries(&home.join("profiles"))
        .unwrap_or_default()
        .into_iter()
        .filter(|it| it.is_dir())
    {
        let name = discover::file_name(&folder);
        if name == DEFAULT_PROFILE
            || !name
                .chars()
                .all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
        {
            plan.leave(&folder, "a profile cannot have this name");
            continue;
        }
        let source = Source::read(&folder, Some(&name), plan)?;
        // It also makes the profile, if that has nothing else.
        source.plan.items.push(Item::Keys(
            source.path("plugins"),
            vec![("enabled", json!([]))],
        ));
        servers_by_table.push((source.path("agent"), carry(source, &platforms).servers));
        profiles.push(name);
    }
    // By default every profile gets every server.
    if !profiles.is_empty()
        && servers_by_table
            .iter()
            .any(|(_, servers)| !servers.is_empty())
    {
        for (table, servers) in servers_by_table {
            plan.items
                .push(Item::Keys(table, vec![("mcp", servers.into())]));
        }
    }
    for route in routes
        .as_array()
        .into_iter()
        .flatten()
        .filter(|route| flag(&route["enabled"]) != Some(false))
    {
        let text = |key: &str| scalar(&route[key]);
        let (platform, profile) = (
            text("platform").unwrap_or_default().to_lowercase(),
            text("profile").unwrap_or_default(),
        );
        if platforms.contains(&platform.as_str())
            && (profile == DEFAULT_PROFILE || profiles.contains(&profile))
        {
            let ids = ["guild_id", "chat_id", "thread_id", "user_id"].map(|key| (key, text(key)));
            let entry = Value::from_iter(
                [("platform", Some(platform))]
                    .into_iter()
                    .chain(ids)
                    .chain([("profile", Some(profile))]),
            );
            plan.items
                .push(Item::Entry(vec!["routes".to_owned()], entry));
        } else {
            plan.leave(
                &home.join("config.yaml"),
                format!("the route from {platform} to {profile}: there is no such bot or profile"),
            );
        }
    }
    Ok(())
}

struct Carried {
    /// Those that have a bot.
    platforms: Vec<&'static str>,
    servers: Vec<String>,
}

/// `running` are the platforms of the top level.
fn carry(mut source: Source, running: &[&str]) -> Carried {
    // First, because a shell hook may name a token that the others take away.
    hooks::carry(&mut source);
    let platforms = platforms::carry(&mut source, running);
    model::carry(&mut source);
    agent::carry(&mut source);
    let servers = mcp::carry(&mut source);
    let has_content = |name: &&str| {
        let path = source.folder.join(name);
        path.is_file()
            || path
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_some())
    };
    let stores = Vec::from_iter(STORES.into_iter().filter(has_content));
    if !stores.is_empty() {
        source.plan.leave(&source.folder, stores.join(", "));
    }
    source.finish();
    Carried { platforms, servers }
}
