//! `[roles.NAME]` and `approvals.approvers`: which people may do what.

use std::collections::{BTreeMap, HashMap};

use lanegate_adapter::connector::IdKind;
use lanegate_config::values::List;
use lanegate_config::{Config, ConfigError, Platforms, did_you_mean};
use lanegate_core::{Account, BUILTIN_TOOLS, Platform};
use lanegate_pipeline::{ADMIN_ROLE, Approvers, IdSet, Policy, RoleRule, own_commands};

use super::target::configured_platform;
use super::values::check_plain_name;
use super::{Assembler, Sections};

impl Assembler<'_> {
    pub(super) fn roles(
        &mut self,
        platforms: &Platforms,
        policies: &HashMap<Account, Policy>,
    ) -> Result<Vec<RoleRule>, ConfigError> {
        let config = self.config;
        let mut roles: Vec<RoleRule> = Vec::new();
        for (written, table) in &config.file.roles {
            let key = format!("roles.{written}");
            check_plain_name(config, &key, written)?;
            let name = written.to_lowercase();
            if name == ADMIN_ROLE {
                let message = "every admin has this role already; choose another name";
                return Err(config.fault(&key, message));
            }
            if roles.iter().any(|role| role.name == name) {
                return Err(config.fault(&key, "another role has this name"));
            }

            let mut ids = |name: &str, kind, lists| {
                self.ids_by_platform(&format!("{key}.{name}"), kind, lists, platforms, policies)
            };
            roles.push(RoleRule {
                name,
                users: ids("users", IdKind::User, &table.users)?,
                platform_roles: ids("platform_roles", IdKind::Role, &table.platform_roles)?,
                tools: self.role_tools(&format!("{key}.tools"), &table.tools)?,
                commands: self.role_commands(&format!("{key}.commands"), &table.commands),
            });
        }
        Ok(roles)
    }

    fn ids_by_platform(
        &mut self,
        key: &str,
        kind: IdKind,
        lists: &BTreeMap<String, List>,
        platforms: &Platforms,
        policies: &HashMap<Account, Policy>,
    ) -> Result<HashMap<Platform, IdSet>, ConfigError> {
        let mut by_platform = HashMap::new();
        for (name, List(ids)) in lists {
            let key = format!("{key}.{name}");
            let platform = configured_platform(self.config, &key, name, policies)?;
            if let Some(descriptor) = platforms.find(platform.as_str()) {
                for id in ids.iter().filter(|id| *id != "*") {
                    self.check_id(descriptor, &key, kind, id);
                }
            }
            by_platform.insert(platform, ids.iter().collect());
        }
        Ok(by_platform)
    }

    /// A mistyped name would leave the real tool open to everyone.
    fn role_tools(&mut self, key: &str, List(names): &List) -> Result<Vec<String>, ConfigError> {
        for name in names {
            if name.trim_end_matches('*').contains('*') {
                return Err(self
                    .config
                    .fault(key, format!("`{name}` may have * only at its end")));
            }
            let hint = did_you_mean(name, BUILTIN_TOOLS);
            let is_known = BUILTIN_TOOLS
                .iter()
                .any(|tool| tool.eq_ignore_ascii_case(name));
            if !is_known && !name.ends_with('*') && !hint.is_empty() {
                self.warn(key, format!("`{name}` is not a built-in tool{hint}"));
            }
        }
        Ok(names.iter().map(|name| name.to_lowercase()).collect())
    }

    /// A name that is not built in may be a plugin's, so only a near miss is reported.
    fn role_commands(&mut self, key: &str, List(names): &List) -> IdSet {
        let names: Vec<_> = names
            .iter()
            .map(|name| RoleRule::command_key(name))
            .collect();
        for name in &names {
            let hint = did_you_mean(name, own_commands());
            if !hint.is_empty() && !own_commands().any(|known| known == name) {
                self.warn(key, format!("`{name}` is not a built-in command{hint}"));
            }
        }
        names.iter().collect()
    }

    pub(super) fn check_approvers(
        &mut self,
        top: &Sections,
        named: &[Sections],
        policies: &HashMap<Account, Policy>,
    ) {
        let mut chats = policies
            .iter()
            .filter(|(account, _)| *account.platform() != Platform::CONSOLE);
        if chats.any(|(_, policy)| !policy.admins.is_empty()) {
            return;
        }
        let needs_admin =
            |sections: &&Sections| sections.approvals.approvers.0 != Approvers::Requester;
        if let Some(sections) = std::iter::once(top).chain(named).find(needs_admin) {
            let message = "no account has admins, so nobody can approve a call in a chat";
            self.warn(&sections.key("approvals.approvers"), message);
        }
    }
}

/// The ids of a platform's own roles that any of the config's roles includes.
pub(super) fn platform_roles(config: &Config, platform: &str) -> Vec<String> {
    let lists = config
        .file
        .roles
        .values()
        .flat_map(|role| &role.platform_roles);
    let own = lists.filter(|(name, _)| name.trim().eq_ignore_ascii_case(platform));
    own.flat_map(|(_, List(ids))| ids.clone()).collect()
}
