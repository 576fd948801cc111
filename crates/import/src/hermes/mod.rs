//! Reads a Hermes home.
//!
//! Each submodule carries over one area of the settings, and removes from the [`Source`] what it
//! has read. Whatever remains at the end is reported as not carried over.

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

use self::source::Source;
use crate::Plan;
use crate::item::Item;
use crate::values::{flag, scalar};

/// Hermes's own data, for which there is no place here.
const STORES: [&str; 6] = [
    "state.db",
    "sessions",
    "memories",
    "skills",
    "cron",
    "auth.json",
];

/// Whether a folder looks like a Hermes home. Many projects have a `config.yaml`, and their hooks
/// and secrets must not be taken for Hermes's.
pub(super) fn is_home(folder: &Path, platforms: &[&str]) -> bool {
    let config = text_file::read(&folder.join("config.yaml"))
        .ok()
        .flatten()
        .unwrap_or_default();
    let has_key = |key: &str| {
        let start = format!("{key}:");
        config.lines().any(|line| line.starts_with(&start))
    };
    let mut gateway_keys = ["gateway", "approvals", "platforms"]
        .iter()
        .chain(platforms);
    if has_key("_config_version") || (has_key("model") && gateway_keys.any(|key| has_key(key))) {
        return true;
    }

    let has_settings = folder.join("config.yaml").is_file() || folder.join(".env").is_file();
    let has_hermes_name = discover::file_name(folder)
        .trim_start_matches('.')
        .starts_with("hermes");
    let has_hermes_files = folder.join("SOUL.md").is_file() && folder.join("memories").is_dir();
    has_settings && (has_hermes_name || has_hermes_files)
}

/// Adds a Hermes home to the plan. If any part of it cannot be read, nothing is added.
pub(super) fn read(home: &Path, plan: &mut Plan) {
    let mut own = Plan::new(&plan.platforms);
    match read_into(home, &mut own) {
        Ok(()) => {
            plan.items.append(&mut own.items);
            plan.warnings.append(&mut own.warnings);
            plan.left.append(&mut own.left);
        }
        Err(error) => plan.fail(error),
    }
}

fn read_into(home: &Path, plan: &mut Plan) -> Result<()> {
    let mut source = Source::read(home, None, plan)?;
    let routes = take_routes(&mut source);
    let top = carry(source, &[]);
    let mut servers_by_table = vec![(vec!["agent".to_owned()], top.servers)];

    let mut profiles = Vec::new();
    for folder in discover::entries(&home.join("profiles")).unwrap_or_default() {
        if !folder.is_dir() {
            continue;
        }
        let name = discover::file_name(&folder);
        if !is_valid_profile_name(&name) {
            plan.leave(&folder, "a profile cannot have this name");
            continue;
        }
        let mut source = Source::read(&folder, Some(&name), plan)?;
        // This also creates the profile, in case it has no other setting.
        source.set("plugins", "enabled", Some(json!([])));
        let agent_table = source.path("agent");
        let carried = carry(source, &top.platforms);
        servers_by_table.push((agent_table, carried.servers));
        profiles.push(name);
    }

    // Here every profile gets every server by default, so each needs a list of its own.
    let has_servers = servers_by_table
        .iter()
        .any(|(_, servers)| !servers.is_empty());
    if has_servers && !profiles.is_empty() {
        for (table, servers) in servers_by_table {
            plan.items
                .push(Item::Keys(table, vec![("mcp", servers.into())]));
        }
    }

    for route in &routes {
        let platform = scalar(&route["platform"])
            .unwrap_or_default()
            .to_lowercase();
        let profile = scalar(&route["profile"]).unwrap_or_default();
        let has_profile = profile == DEFAULT_PROFILE || profiles.contains(&profile);
        if has_profile && top.platforms.contains(&platform.as_str()) {
            plan.items.push(route_entry(route, &platform, &profile));
        } else {
            let message =
                format!("the route from {platform} to {profile}: there is no such bot or profile");
            plan.leave(&home.join("config.yaml"), message);
        }
    }
    Ok(())
}

fn is_valid_profile_name(name: &str) -> bool {
    name != DEFAULT_PROFILE
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
}

/// Returns the routes that are in effect in Hermes.
fn take_routes(source: &mut Source) -> Vec<Value> {
    let is_multiplexed = flag(&source.take_gateway("multiplex_profiles"));
    let Value::Array(mut routes) = source.take_gateway("profile_routes") else {
        return Vec::new();
    };
    if is_multiplexed == Some(false) {
        source.leave("profile_routes, which multiplex_profiles switches off");
        return Vec::new();
    }
    routes.retain(|route| flag(&route["enabled"]) != Some(false));
    routes
}

fn route_entry(route: &Value, platform: &str, profile: &str) -> Item {
    let entry = json!({
        "platform": platform,
        "guild_id": scalar(&route["guild_id"]),
        "chat_id": scalar(&route["chat_id"]),
        "thread_id": scalar(&route["thread_id"]),
        "user_id": scalar(&route["user_id"]),
        "profile": profile,
    });
    Item::Entry(vec!["routes".to_owned()], entry)
}

/// What has been carried over from the top level, or from one profile.
struct Carried {
    /// The platforms that have a bot.
    platforms: Vec<&'static str>,
    /// The names of the MCP servers.
    servers: Vec<String>,
}

/// `top_platforms` are the platforms on which the top level has a bot.
fn carry(mut source: Source, top_platforms: &[&str]) -> Carried {
    // Hooks come first, because a shell hook may name a token that a later step removes.
    let has_plugins = hooks::carry(&mut source);
    let platforms = platforms::carry(&mut source, top_platforms);
    model::carry(&mut source);
    agent::carry(&mut source);
    let servers = mcp::carry(&mut source);
    let stores: Vec<_> = STORES
        .into_iter()
        .filter(|name| has_data(&source.folder.join(name)))
        .collect();
    if !stores.is_empty() {
        source.plan.leave(&source.folder, stores.join(", "));
    }
    if has_plugins {
        source.carry_rest_for_plugins();
    }
    source.finish();
    Carried { platforms, servers }
}

/// Whether the path is a file, or a folder that is not empty.
fn has_data(path: &Path) -> bool {
    path.is_file()
        || path
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_some())
}
