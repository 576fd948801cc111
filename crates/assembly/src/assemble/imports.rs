//! `hooks.import`.

use std::path::PathBuf;

use lanegate_config::values::OneOrMore;
use lanegate_config::{ConfigError, in_users_home, schema};
use lanegate_dialects::{DIALECTS, Dialect, HookFiles, Site};
use serde_json::json;

use super::{Assembler, Sections, flag, text};

impl Assembler<'_> {
    /// `None` if the profile imports nothing.
    pub(super) fn imported_hooks(
        &self,
        sections: &Sections,
    ) -> Result<Option<HookFiles>, ConfigError> {
        let (key, OneOrMore(entries)) = (
            format!("{}hooks.import", sections.prefix),
            &sections.hooks.import,
        );
        let mut sites: Vec<Site> = Vec::new();
        for entry in entries {
            let site = self.site(sections, &key, entry)?;
            if sites.iter().any(|other| other.path == site.path) {
                return Err(self
                    .config
                    .fault(&key, format!("{} is listed twice", site.path.display())));
            }
            sites.push(site);
        }
        let load = |sites| {
            HookFiles::load(sections.name, sites)
                .map_err(|error| self.config.fault(&key, error.to_string()))
        };
        Some(sites)
            .filter(|sites| !sites.is_empty())
            .map(load)
            .transpose()
    }

    pub(super) fn site(
        &self,
        sections: &Sections,
        key: &str,
        entry: &schema::Import,
    ) -> Result<Site, ConfigError> {
        let (config, written) = (self.config, &entry.path.0);
        let path: PathBuf = in_users_home(written)
            .unwrap_or_else(|| config.home.join(written))
            .components()
            .collect();
        // Trust goes by the path, which must not depend on how the home folder was spelt.
        let path = path
            .parent()
            .and_then(|folder| folder.canonicalize().ok())
            .zip(path.file_name())
            .map_or(path.clone(), |(folder, name)| {
                if Dialect::of_path(&folder).name == Dialect::of_path(&path).name {
                    folder.join(name)
                } else {
                    path.clone()
                }
            });
        let unknown = || {
            config.fault(
                key,
                format!(
                    "a dialect is one of {}",
                    DIALECTS.map(|it| it.name).join(", ")
                ),
            )
        };
        let dialect = text(&entry.dialect).map_or(Ok(Dialect::of_path(&path)), |name| {
            Dialect::named(&name).ok_or_else(unknown)
        })?;

        let passed = entry.pass_env.as_ref().map_or(&[][..], |list| &list.0);
        let env = std::collections::BTreeMap::from_iter(config.stripped_environment(passed));
        let withheld = config
            .environment
            .variables()
            .into_iter()
            .filter(|(name, _)| !env.contains_key(name))
            .collect();
        let secrets = config.environment.secrets([]);
        let server = |(name, table): (&String, &schema::Mcp)| {
            let command = table
                .command
                .iter()
                .chain(&table.args)
                .flat_map(|words| words.0.clone());
            let (key, place) = table
                .url
                .as_ref()
                .map_or(("command", Vec::from_iter(command).join(" ")), |url| {
                    ("url", url.0.to_string())
                });
            (name.clone(), json!({ key: secrets.redact_likely(&place) }))
        };
        Ok(Site {
            project: self
                .workspace(sections)?
                .unwrap_or_else(|| Site::project_of(&path)),
            home: config.home.clone(),
            pass_env: passed.to_vec(),
            fail_closed: flag(entry.fail_closed, false),
            tool_names: sections
                .hooks
                .tool_names
                .iter()
                .map(|(tool, name)| (tool.clone(), name.0.clone()))
                .collect(),
            servers: config.file.mcp.iter().map(server).collect(),
            path,
            dialect,
            env,
            withheld,
        })
    }
}
