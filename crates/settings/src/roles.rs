//! Named sets of people, and the tools and commands that are kept for them.

use std::collections::HashMap;

use lanegate_core::{Platform, SessionSource};

use crate::{AccessRules, IdSet};

/// The role that every admin has.
pub const ADMIN_ROLE: &str = "admin";

/// One `[roles.NAME]`.
#[derive(Clone, Debug, Default)]
pub struct RoleRule {
    pub name: String,
    pub users: HashMap<Platform, IdSet>,
    /// The platforms' own roles, by id.
    pub platform_roles: HashMap<Platform, IdSet>,
    /// In lower case: names, or the beginnings of names followed by `*`.
    pub tools: Vec<String>,
    pub commands: IdSet,
}

/// What the roles say about someone's use of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandRight {
    /// One of their roles names it.
    Named,
    /// Only the roles of others name it.
    Reserved,
    /// No role names it, and one of theirs has `*`.
    Any,
    /// `user_commands` decides.
    Unlisted,
}

impl RoleRule {
    /// The form in which `commands` has a name, however it was written.
    pub fn command_key(name: &str) -> String {
        let name = name.trim_start_matches(['/', '!']).to_lowercase();
        match name.as_str() {
            "reset" => "new".to_owned(),
            _ => name.replace('-', "_"),
        }
    }

    fn has_member(&self, source: &SessionSource) -> bool {
        let users = self.users.get(source.platform());
        let is_listed = users
            .zip(source.user_id())
            .is_some_and(|(users, id)| users.contains(id));
        is_listed
            || source
                .roles()
                .iter()
                .any(|id| self.includes(source.platform(), id))
    }

    /// Whether the members of a platform's own role have this one.
    pub fn includes(&self, platform: &Platform, role_id: &str) -> bool {
        self.platform_roles
            .get(platform)
            .is_some_and(|ids| ids.contains(role_id))
    }

    fn lists_tool(&self, tool: &str) -> bool {
        let tool = tool.to_lowercase();
        self.tools
            .iter()
            .any(|pattern| match pattern.strip_suffix('*') {
                Some(start) => tool.starts_with(start),
                None => tool == *pattern,
            })
    }
}

impl AccessRules<'_> {
    /// The names of the sender's roles.
    pub fn roles(&self, source: &SessionSource) -> Vec<String> {
        let own = self
            .settings
            .roles
            .iter()
            .filter(|role| role.has_member(source));
        let mut names: Vec<_> = own.map(|role| role.name.clone()).collect();
        if self.is_admin(source) {
            names.push(ADMIN_ROLE.to_owned());
        }
        names
    }

    /// Whether a role keeps a tool for its members.
    pub fn reserves_tool(&self, tool: &str) -> bool {
        self.settings.roles.iter().any(|role| role.lists_tool(tool))
    }

    pub fn may_use_tool(&self, source: &SessionSource, tool: &str) -> bool {
        let grants = |role: &RoleRule| role.lists_tool(tool) && role.has_member(source);
        !self.reserves_tool(tool) || self.is_admin(source) || self.settings.roles.iter().any(grants)
    }

    pub fn command_right(&self, source: &SessionSource, command: &str) -> CommandRight {
        let roles = &self.settings.roles;
        let own = || roles.iter().filter(|role| role.has_member(source));
        let name = RoleRule::command_key(command);
        if own().any(|role| role.commands.names(&name)) {
            CommandRight::Named
        } else if roles.iter().any(|role| role.commands.names(&name)) {
            CommandRight::Reserved
        } else if own().any(|role| role.commands.names("*")) {
            CommandRight::Any
        } else {
            CommandRight::Unlisted
        }
    }
}
