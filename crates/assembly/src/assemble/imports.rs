//! `hooks.import`: other tools' hook files, which are read where they are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lanegate_config::{Config, ConfigError, schema};
use lanegate_dialects::{DIALECTS, Dialect, HookFiles, Site};
use serde_json::{Value, json};

use super::Sections;
use super::programs::mcp_command;
use super::tools::workspace;
use super::values::{flag, items, resolve_path, text};

/// Loads a profile's hook files. Returns `None` if it imports none.
pub(super) fn hook_files(
    config: &Config,
    sections: &Sections,
) -> Result<Option<HookFiles>, ConfigError> {
    let key = sections.key("hooks.import");
    let mut sites: Vec<Site> = Vec::new();
    for entry in &sections.hooks.import.0 {
        let site = site(config, sections, entry)?;
        if sites.iter().any(|other| other.path == site.path) {
            return Err(config.fault(&key, format!("{} is listed twice", site.path.display())));
        }
        sites.push(site);
    }
    if sites.is_empty() {
        return Ok(None);
    }
    match HookFiles::load(sections.name, sites) {
        Ok(files) => Ok(Some(files)),
        Err(error) => Err(config.fault(&key, error.to_string())),
    }
}

/// Describes where one hook file is, and what its hooks run with.
pub(super) fn site(
    config: &Config,
    sections: &Sections,
    entry: &schema::Import,
) -> Result<Site, ConfigError> {
    let path: PathBuf = resolve_path(config, &entry.path.0).components().collect();
    let path = in_canonical_folder(&path).unwrap_or(path);
    let dialect = match text(&entry.dialect) {
        Some(name) => Dialect::named(&name).ok_or_else(|| {
            let known = DIALECTS.map(|dialect| dialect.name).join(", ");
            config.fault(
                &sections.key("hooks.import"),
                format!("a dialect is one of {known}"),
            )
        })?,
        None => Dialect::of_path(&path),
    };

    let pass_env = items(&entry.pass_env);
    let env: BTreeMap<_, _> = config.stripped_environment(pass_env).into_iter().collect();
    let withheld = config
        .environment
        .variables()
        .into_iter()
        .filter(|(name, _)| !env.contains_key(name))
        .collect();
    let tool_names = sections
        .hooks
        .tool_names
        .iter()
        .map(|(tool, name)| (tool.clone(), name.0.clone()))
        .collect();
    Ok(Site {
        project: workspace(config, sections)?.unwrap_or_else(|| Site::project_of(&path)),
        home: config.home.clone(),
        pass_env: pass_env.to_vec(),
        fail_closed: flag(entry.fail_closed, false),
        tool_names,
        servers: describe_servers(config),
        path,
        dialect,
        env,
        withheld,
    })
}

/// Resolves the links in a file's folder. Trust is recorded by path, so the path must not depend on
/// how the home folder was written. Returns `None` if the result would suggest another dialect.
fn in_canonical_folder(path: &Path) -> Option<PathBuf> {
    let folder = path.parent()?.canonicalize().ok()?;
    if Dialect::of_path(&folder).name != Dialect::of_path(path).name {
        return None;
    }
    Some(folder.join(path.file_name()?))
}

/// Each MCP server's URL or command, without secrets, as hooks get to see it.
fn describe_servers(config: &Config) -> BTreeMap<String, Value> {
    let secrets = config.environment.secrets([]);
    let mut servers = BTreeMap::new();
    for (name, table) in &config.file.mcp {
        let description = match &table.url {
            Some(url) => json!({ "url": secrets.redact_likely(url.0.as_str()) }),
            None => json!({ "command": secrets.redact_likely(&mcp_command(table).join(" ")) }),
        };
        servers.insert(name.clone(), description);
    }
    servers
}
