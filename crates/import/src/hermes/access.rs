//! Who may use a bot, and where. Nobody gets more here than they had in Hermes.

use lanegate_adapter::connector::UserLists;

use super::bot::BotSettings;
use super::source::Source;
use crate::values::{fields, flag, has_content, scalar};

/// Hermes's settings for all of its platforms.
pub(super) struct GatewayAccess {
    users: Vec<String>,
    allows_all: bool,
    unknown_dm: Option<String>,
}

impl GatewayAccess {
    pub(super) fn read(source: &mut Source) -> Self {
        let users = source.variables.remove("GATEWAY_ALLOWED_USERS").into();
        let allows_all = source.variables.remove("GATEWAY_ALLOW_ALL_USERS");
        Self {
            users: source.words(&users),
            allows_all: opens(allows_all),
            unknown_dm: scalar(&source.take_gateway("unauthorized_dm_behavior"))
                .filter(|word| word != "pair"),
        }
    }
}

/// A bot's own list of users in Hermes.
struct OwnUsers {
    /// `None` if it has no list. An empty list lets nobody in.
    list: Option<Vec<String>>,
    /// Whether Hermes checks only this list, and not the gateway's too.
    decides_alone: bool,
}

/// Who is allowed to use a bot.
struct Allowlists {
    users: Vec<String>,
    chats: Vec<String>,
    roles: Vec<String>,
    /// Whether Hermes has any list for the bot, even one that could not be carried over.
    exists: bool,
}

impl BotSettings<'_, '_> {
    /// Reads who may use the bot.
    pub(super) fn read_people(&mut self, gateway: &GatewayAccess) {
        let platform = self.platform;
        let lists = self.allowlists(gateway);
        let asks_for_all = opens(self.variable("ALLOW_ALL_USERS")) || gateway.allows_all;
        let dm_policy = scalar(&self.key("dm_policy")).map(|word| word.to_lowercase());
        let is_restricted = lists.exists || dm_policy.as_deref() == Some("allowlist");
        if asks_for_all && is_restricted {
            self.source.warn(format!(
                "the {platform} bot has an allowlist, so it is not opened to all users"
            ));
        }
        let allows_all = asks_for_all && !is_restricted;
        let is_open = allows_all || has_wildcard(&lists.users);
        if is_open {
            self.source
                .warn(format!("the {platform} bot is open to everyone, as it was"));
        }
        if dm_policy.as_deref() == Some("disabled")
            || flag(&self.setting("DISABLE_DMS", "disable_dms")) == Some(true)
        {
            self.unsettled.push(
                "its DMs were switched off, and here its users can write to it directly".to_owned(),
            );
        }

        self.keys.push(("allow_all", allows_all.into()));
        self.read_unknown_dm(gateway, is_restricted);
        self.read_allow_bots();
        self.read_admins(|admin| is_open || lists.users.iter().any(|user| user == admin));
        self.set_ids("allow_users", lists.users);
        self.set_ids("allow_chats", lists.chats);
        if self.hermes.has_allowed_roles {
            self.set_ids("allow_roles", lists.roles);
        }
    }

    fn allowlists(&mut self, gateway: &GatewayAccess) -> Allowlists {
        let platform = self.platform;
        let own = self.own_users();
        let has_own_list = own.list.is_some();
        let mut users = own.list.unwrap_or_default();
        if !own.decides_alone {
            // A `*` for the whole gateway does not get past a bot's own list.
            let for_gateway = gateway
                .users
                .iter()
                .filter(|user| *user != "*" || !has_own_list);
            users.extend(for_gateway.cloned());
        } else if !gateway.users.is_empty() {
            self.source.warn(format!(
                "GATEWAY_ALLOWED_USERS is not carried to {platform}, whose own list decides alone"
            ));
        }

        let mut chats = if self.hermes.has_allowed_groups {
            self.listed("GROUP_ALLOWED_CHATS", "group_allowed_chats")
        } else {
            Vec::new()
        };
        if own.decides_alone && !chats.is_empty() && !has_wildcard(&users) {
            self.source.warn(format!(
                "{platform}.allow_from also decides in groups, so group_allowed_chats ({}) let in \
                 nobody else. To let in all their members, put them in allow_chats",
                chats.join(", ")
            ));
            chats.clear();
        }
        let roles = if self.hermes.has_allowed_roles {
            self.listed("ALLOWED_ROLES", "allowed_roles")
        } else {
            Vec::new()
        };
        let in_groups = self.listed("GROUP_ALLOWED_USERS", "group_allow_from");
        if !in_groups.is_empty() {
            self.source.warn(format!(
                "{platform}.group_allow_from: nobody can be allowed in groups alone here. \
                 Use allow_users or allow_chats"
            ));
        }

        let other_lists = [&gateway.users, &chats, &roles, &in_groups];
        let exists = has_own_list || other_lists.iter().any(|list| !list.is_empty());
        Allowlists {
            users,
            chats,
            roles,
            exists,
        }
    }

    fn own_users(&mut self) -> OwnUsers {
        let in_variable = self.variable_list("ALLOWED_USERS");
        let setting = self.key("allow_from");
        let written = self.source.words(&setting);
        if self.hermes.user_lists != UserLists::VariableAndKey {
            let list = first_non_empty(in_variable, written);
            let decides_alone =
                self.hermes.user_lists == UserLists::OwnElseGateway && list.is_some();
            return OwnUsers {
                list,
                decides_alone,
            };
        }
        let is_written = !setting.is_null();
        let list = if is_written && written.is_empty() {
            self.source.warn(format!(
                "{}.allow_from is empty, which lets in nobody",
                self.platform
            ));
            Some(Vec::new())
        } else {
            self.in_both("allow_from", in_variable, written)
        };
        OwnUsers {
            list,
            decides_alone: is_written,
        }
    }

    fn read_unknown_dm(&mut self, gateway: &GatewayAccess, is_restricted: bool) {
        let own = scalar(&self.key("unauthorized_dm_behavior"));
        let pairs = match own.as_ref().or(gateway.unknown_dm.as_ref()) {
            Some(word) => word.eq_ignore_ascii_case("pair"),
            None => !is_restricted,
        };
        let choice = if pairs { "pair" } else { "ignore" };
        self.keys.push(("unknown_dm", choice.into()));
    }

    fn read_allow_bots(&mut self) {
        let written = scalar(&self.setting("ALLOW_BOTS", "allow_bots")).unwrap_or_default();
        let written = written.to_lowercase();
        let choice = match written.as_str() {
            known @ ("mentions" | "all") => known,
            _ => "none",
        };
        self.keys.push(("allow_bots", choice.into()));
    }

    /// Reads the admins, and the commands that other users may use. Here an admin may use the bot
    /// anywhere, but in Hermes being an admin gives no access. So only an admin who `has_access`
    /// already is carried over.
    fn read_admins(&mut self, has_access: impl Fn(&str) -> bool) {
        let in_dms = self.list("allow_admin_from");
        let in_groups = self.list("group_allow_admin_from");
        let dm_commands = self.list("user_allowed_commands");
        let group_commands = self.list("group_user_allowed_commands");
        // Here one list applies to both DMs and groups, so it gets what both of Hermes's allow.
        let admins = if in_dms.is_empty() {
            in_groups.clone()
        } else if in_groups.is_empty() {
            in_dms.clone()
        } else {
            common(&in_dms, &in_groups)
        };
        let mut commands = if in_dms.is_empty() && in_groups.is_empty() {
            vec!["*".to_owned()]
        } else if in_dms.is_empty() || dm_commands.is_empty() {
            group_commands
        } else if in_groups.is_empty() {
            dm_commands
        } else {
            common(&dm_commands, &group_commands)
        };
        if commands != ["*"] {
            commands.push("help".to_owned());
        }
        if commands != ["*"] || self.source.profile.is_some() {
            self.keys.push(("user_commands", commands.into()));
        }
        let (admins, outsiders): (Vec<_>, Vec<_>) = admins
            .into_iter()
            .partition(|admin| admin != "*" && has_access(admin));
        if !outsiders.is_empty() {
            let outsiders = outsiders.join(", ");
            self.source.warn(format!(
                "{outsiders} in {}.admins: only the ids of allowed users are carried",
                self.platform
            ));
        }
        self.set_ids("admins", admins);
    }

    /// Reads the settings that keep the bot in or out of some chats.
    pub(super) fn read_places(&mut self) {
        self.read_allowed_chats();
        self.read_ignored_chats();
        self.read_topics();
        self.read_overrides();
    }

    fn read_allowed_chats(&mut self) {
        let key = format!("allowed_{}", self.hermes.word_for_chats);
        let in_variable = self.variable_list(&key);
        let written = self.list(&key);
        let allowed = self.in_both(&key, in_variable, written).unwrap_or_default();
        let (ids, names) = self.split_ids(allowed.clone());
        // Without any id the list would be empty, and an empty list allows every chat.
        if ids.is_empty() && !names.is_empty() {
            self.unsettled.push(format!(
                "{key} has names ({}); put their ids in only_chats",
                names.join(", ")
            ));
        }
        self.set_ids("only_chats", allowed);
    }

    fn read_ignored_chats(&mut self) {
        let key = format!("ignored_{}", self.hermes.word_for_chats);
        let ignored = [self.variable_list(&key), self.list(&key)].concat();
        let (mut ids, names) = self.split_ids(ignored);
        if !names.is_empty() {
            self.unsettled.push(format!(
                "{key} has names ({}); put their ids in ignore_chats",
                names.join(", ")
            ));
        }
        if scalar(&self.key("group_policy"))
            .is_some_and(|word| word.eq_ignore_ascii_case("disabled"))
        {
            ids = vec!["*".to_owned()];
        }
        self.keys.push(("ignore_chats", ids.into()));
    }

    fn read_topics(&mut self) {
        for key in ["allowed_topics", "ignored_threads"] {
            let topics = [self.variable_list(key), self.list(key)].concat();
            if !topics.is_empty() {
                let topics = topics.join(", ");
                self.unsettled.push(format!(
                    "{key} ({topics}) cannot be carried, so it would answer in every topic"
                ));
            }
        }
    }

    fn read_overrides(&mut self) {
        for (chat, settings) in fields(&self.key("channel_overrides")) {
            if !has_content(settings) {
                continue;
            }
            if has_content(&settings["model"]) || has_content(&settings["provider"]) {
                self.unsettled.push(format!(
                    "the chat {chat} had a model of its own; give it a profile and a route"
                ));
            } else {
                self.source.leave(format!(
                    "{}.channel_overrides.{chat}: use a profile and a route",
                    self.platform
                ));
            }
        }
    }

    /// Returns what a variable and the file both allow, or `None` if neither has a list.
    fn in_both(
        &mut self,
        key: &str,
        in_variable: Vec<String>,
        written: Vec<String>,
    ) -> Option<Vec<String>> {
        if in_variable.is_empty() || written.is_empty() {
            return first_non_empty(in_variable, written);
        }
        let both = common(&in_variable, &written);
        if both.is_empty() {
            self.unsettled.push(format!(
                "{key} and its variable in .env have no id in common"
            ));
        } else if both.len() < in_variable.len().max(written.len()) {
            let platform = self.platform;
            self.source.warn(format!(
                "{platform}.{key} differs from its variable in .env; \
                 only the ids in both are carried"
            ));
        }
        Some(both)
    }
}

/// Reads a switch that opens a bot to everyone. Unlike other switches, it does not accept "on".
fn opens(switch: Option<String>) -> bool {
    switch.is_some_and(|word| matches!(word.trim().to_lowercase().as_str(), "true" | "1" | "yes"))
}

fn has_wildcard(list: &[String]) -> bool {
    list.iter().any(|item| item == "*")
}

fn first_non_empty(first: Vec<String>, second: Vec<String>) -> Option<Vec<String>> {
    [first, second].into_iter().find(|list| !list.is_empty())
}

/// The items that both lists allow. A `*` allows any.
fn common(first: &[String], second: &[String]) -> Vec<String> {
    if has_wildcard(first) {
        return second.to_vec();
    }
    first
        .iter()
        .filter(|item| second.contains(item) || has_wildcard(second))
        .cloned()
        .collect()
}
