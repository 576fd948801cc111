//! Who may use a bot, and where. Nobody gets more here than they had in Hermes.

use lanegate_adapter::connector::UserLists;

use super::bot::BotSettings;
use super::source::{Source, flag, says_something, scalar};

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

impl BotSettings<'_, '_> {
    pub(super) fn read_people(&mut self, gateway: &GatewayAccess) {
        let platform = self.platform;
        let (own_users, is_sole_list) = self.users();
        let has_users = own_users.is_some() || !gateway.users.is_empty();
        if is_sole_list && !gateway.users.is_empty() {
            self.source.warn(format!(
                "GATEWAY_ALLOWED_USERS is not carried to {platform}, whose own list decides alone"
            ));
        }
        // A `*` for the whole gateway does not get past a bot's own list.
        let for_gateway = gateway
            .users
            .iter()
            .filter(|user| !is_sole_list && (*user != "*" || own_users.is_none()));
        let users = Vec::from_iter(own_users.iter().flatten().chain(for_gateway).cloned());
        let mut chats = if self.hermes.has_allowed_groups {
            self.listed("GROUP_ALLOWED_CHATS", "group_allowed_chats")
        } else {
            Vec::new()
        };
        if is_sole_list && !chats.is_empty() && !users.iter().any(|user| user == "*") {
            let chats = std::mem::take(&mut chats).join(", ");
            self.source.warn(format!(
                "{platform}.allow_from also decides in groups, so group_allowed_chats ({chats}) \
                 let in nobody else. To let in all their members, put them in allow_chats"
            ));
        }
        let roles = if self.hermes.has_allowed_roles {
            self.listed("ALLOWED_ROLES", "allowed_roles")
        } else {
            Vec::new()
        };
        let in_groups = self.listed("GROUP_ALLOWED_USERS", "group_allow_from");
        if !in_groups.is_empty() {
            self.source.warn(format!(
                "{platform}.group_allow_from: nobody can be allowed in groups alone here. Use allow_users or allow_chats"
            ));
        }
        let has_list = has_users
            || [&chats, &roles, &in_groups]
                .iter()
                .any(|list| !list.is_empty());

        let asks_for_all = opens(self.variable("ALLOW_ALL_USERS")) || gateway.allows_all;
        let dm_policy = scalar(&self.key("dm_policy")).map(|word| word.to_lowercase());
        let is_restricted = has_list || dm_policy.as_deref() == Some("allowlist");
        if asks_for_all && is_restricted {
            self.source.warn(format!(
                "the {platform} bot has an allowlist, so it is not opened to all users"
            ));
        }
        let allows_all = asks_for_all && !is_restricted;
        let is_open = allows_all || users.iter().any(|user| user == "*");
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

        let unknown_dm =
            scalar(&self.key("unauthorized_dm_behavior")).or(gateway.unknown_dm.clone());
        let pairs = unknown_dm.map_or(!is_restricted, |word| word.eq_ignore_ascii_case("pair"));
        let bots =
            scalar(&self.setting("ALLOW_BOTS", "allow_bots")).map(|word| word.to_lowercase());
        let bots = bots.filter(|word| matches!(word.as_str(), "mentions" | "all"));
        self.keys.extend([
            ("allow_all", allows_all.into()),
            ("unknown_dm", if pairs { "pair" } else { "ignore" }.into()),
            ("allow_bots", bots.as_deref().unwrap_or("none").into()),
        ]);
        self.read_admins(|admin| is_open || users.iter().any(|user| user == admin));
        self.set_ids("allow_users", users);
        self.set_ids("allow_chats", chats);
        if self.hermes.has_allowed_roles {
            self.set_ids("allow_roles", roles);
        }
    }

    /// Its own list, if it has one, and whether Hermes checks that without the gateway's.
    fn users(&mut self) -> (Option<Vec<String>>, bool) {
        let in_variable = self.variable_list("ALLOWED_USERS");
        let setting = self.key("allow_from");
        let written = self.source.words(&setting);
        if self.hermes.user_lists == UserLists::VariableAndKey {
            if written.is_empty() && !setting.is_null() {
                self.source.warn(format!(
                    "{}.allow_from is empty, which lets in nobody",
                    self.platform
                ));
                return (Some(written), true);
            }
            return (
                self.in_both("allow_from", in_variable, written),
                !setting.is_null(),
            );
        }
        let users = [in_variable, written]
            .into_iter()
            .find(|list| !list.is_empty());
        let is_sole_list = self.hermes.user_lists == UserLists::OwnAlone && users.is_some();
        (users, is_sole_list)
    }

    /// An admin here may use the bot anywhere, while in Hermes that list lets nobody in.
    fn read_admins(&mut self, has_access: impl Fn(&str) -> bool) {
        let (in_dms, in_groups) = (
            self.list("allow_admin_from"),
            self.list("group_allow_admin_from"),
        );
        let dm_commands = self.list("user_allowed_commands");
        let group_commands = self.list("group_user_allowed_commands");
        // One list holds for DMs and groups here, so it gets what both of Hermes's allow.
        let (admins, mut commands) = match (in_dms.is_empty(), in_groups.is_empty()) {
            (true, true) => (Vec::new(), vec!["*".to_owned()]),
            (false, true) if !dm_commands.is_empty() => (in_dms, dm_commands),
            (false, true) => (in_dms, group_commands),
            (true, false) => (in_groups, group_commands),
            (false, false) if dm_commands.is_empty() => {
                (common(&in_dms, &in_groups), group_commands)
            }
            (false, false) => (
                common(&in_dms, &in_groups),
                common(&dm_commands, &group_commands),
            ),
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

    /// The lists that keep it in or out of some chats.
    pub(super) fn read_places(&mut self) {
        let word_for_chats = self.hermes.word_for_chats;
        let allowed_key = format!("allowed_{word_for_chats}");
        let in_variable = self.variable_list(&allowed_key);
        let written = self.list(&allowed_key);
        let allowed = self
            .in_both(&allowed_key, in_variable, written)
            .unwrap_or_default();
        let (ids, names) = self.split_ids(allowed.clone());
        if ids.is_empty() && !names.is_empty() {
            self.unsettled.push(format!(
                "{allowed_key} has names ({}); put their ids in only_chats",
                names.join(", ")
            ));
        }
        self.set_ids("only_chats", allowed);

        let ignored_key = format!("ignored_{word_for_chats}");
        let ignored = [self.variable_list(&ignored_key), self.list(&ignored_key)].concat();
        let (mut ids, names) = self.split_ids(ignored);
        if !names.is_empty() {
            self.unsettled.push(format!(
                "{ignored_key} has names ({}); put their ids in ignore_chats",
                names.join(", ")
            ));
        }
        if scalar(&self.key("group_policy"))
            .is_some_and(|word| word.eq_ignore_ascii_case("disabled"))
        {
            ids = vec!["*".to_owned()];
        }
        self.keys.push(("ignore_chats", ids.into()));

        for key in ["allowed_topics", "ignored_threads"] {
            let topics = [self.variable_list(key), self.list(key)].concat();
            if !topics.is_empty() {
                let topics = topics.join(", ");
                self.unsettled.push(format!(
                    "{key} ({topics}) cannot be carried, so it would answer in every topic"
                ));
            }
        }
        let overrides = self.key("channel_overrides");
        for (chat, settings) in overrides
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, it)| says_something(it))
        {
            if says_something(&settings["model"]) || says_something(&settings["provider"]) {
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

    /// What a variable and the file both allow. `None` if neither has a list.
    fn in_both(
        &mut self,
        key: &str,
        in_variable: Vec<String>,
        written: Vec<String>,
    ) -> Option<Vec<String>> {
        if in_variable.is_empty() || written.is_empty() {
            return [in_variable, written]
                .into_iter()
                .find(|list| !list.is_empty());
        }
        let both = common(&in_variable, &written);
        if both.is_empty() {
            self.unsettled.push(format!(
                "{key} and its variable in .env have no id in common"
            ));
        } else if both.len() < in_variable.len().max(written.len()) {
            let platform = self.platform;
            self.source.warn(format!(
                "{platform}.{key} differs from its variable in .env; only the ids in both are carried"
            ));
        }
        Some(both)
    }
}

/// Hermes takes fewer words for these switches than for its others.
fn opens(switch: Option<String>) -> bool {
    switch.is_some_and(|word| matches!(word.trim().to_lowercase().as_str(), "true" | "1" | "yes"))
}

fn common(first: &[String], second: &[String]) -> Vec<String> {
    if first.iter().any(|item| item == "*") {
        return second.to_vec();
    }
    first
        .iter()
        .filter(|item| second.iter().any(|other| other == *item || other == "*"))
        .cloned()
        .collect()
}
