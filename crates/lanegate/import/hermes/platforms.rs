//! Bots, who may use them, and pairings.

use lanegate_core::internal::Millis;
use lanegate_core::{Account, Platform};
use lanegate_hooks::text_file;
use lanegate_store::PairedUser;
use serde_json::{Value, json};

use super::source::{Source, flag, is_true, scalar, words};
use crate::import::{self, Item};

/// Each with the keys of its tokens, whose variables end in `BOT_TOKEN` and `APP_TOKEN`, and its word for chats.
const PLATFORMS: [(&str, &[&str], &str); 3] = [
    ("telegram", &["token"], "chats"),
    ("discord", &["token"], "channels"),
    ("slack", &["bot_token", "app_token"], "channels"),
];

struct Reading<'a, 'b> {
    source: &'a mut Source<'b>,
    platform: &'static str,
    keys: Vec<(&'static str, Value)>,
}

/// A profile's bot becomes a further account, which needs the platform to be `running`, and a route.
pub(super) fn carry(source: &mut Source, running: &[&str]) -> Vec<&'static str> {
    let mut for_all = |name: &str| source.variables.remove(name).map(Value::from).unwrap_or_default();
    let (everywhere, all_allowed) =
        (words(&for_all("GATEWAY_ALLOWED_USERS")), scalar(&for_all("GATEWAY_ALLOW_ALL_USERS")));
    let (unknown_dm, mut carried) =
        (source.take_text("unauthorized_dm_behavior").filter(|word| word != "pair"), Vec::new());
    for (platform, token_keys, chats) in PLATFORMS {
        let mut bot = Reading { source, platform, keys: Vec::new() };
        let Some(tokens) = bot.tokens(token_keys, running) else { continue };
        bot.read_access(&everywhere, all_allowed.as_deref().is_some_and(is_true), unknown_dm.clone());
        bot.read_gates(chats);
        let (keys, mut table, mut account) =
            (bot.keys, vec![platform.to_owned()], Account::from(Platform::new(platform)));
        let mut belongings = Vec::new();
        if let Some(profile) = source.profile {
            table.extend(["accounts".to_owned(), profile.to_owned()]);
            account = Account::new(Platform::new(platform), profile);
            belongings.push(Item::Entry(
                vec!["routes".to_owned()],
                json!({ "platform": platform, "account": profile, "profile": profile }),
            ));
        }
        // An account would inherit what it leaves out, and so let in the first bot's users.
        let keys =
            keys.into_iter().filter(|(_, value)| source.profile.is_some() || *value != json!([])).collect();
        belongings.extend(pairings(source, &account));
        source.plan.items.push(Item::Bot(import::Bot { table, tokens, keys, belongings }));
        carried.push(platform);
    }
    carried
}

impl Reading<'_, '_> {
    fn variable(&mut self, ending: &str) -> Option<String> {
        self.source.variables.remove(&format!("{}_{ending}", self.platform.to_uppercase()))
    }

    /// From the three places where `config.yaml` can have it.
    fn key(&mut self, key: &str) -> Value {
        let platform = self.platform;
        let places = [
            format!("{platform}.{key}"),
            format!("platforms.{platform}.{key}"),
            format!("platforms.{platform}.extra.{key}"),
        ];
        places
            .map(|place| self.source.take(&place))
            .into_iter()
            .find(|value| !value.is_null())
            .unwrap_or_default()
    }

    fn setting(&mut self, variable: &str, key: &str) -> Value {
        let written = self.key(key);
        self.variable(variable).map_or(written, Value::from)
    }

    fn tokens(
        &mut self,
        keys: &[&'static str],
        running: &[&str],
    ) -> Option<Vec<(&'static str, String, String)>> {
        let platform = self.platform;
        let written = self.source.take_text(&format!("platforms.{platform}.token"));
        let tokens = [Some(self.variable("BOT_TOKEN").or(written)?), self.variable("APP_TOKEN")];
        let is_same = |item: &Item| matches!(item, Item::Bot(bot) if bot.tokens.first().map(|(.., token)| token) == tokens[0].as_ref());
        let fault = match flag(&self.key("enabled")) {
            _ if keys.len() > tokens.iter().flatten().count() => "it has no app token",
            _ if self.source.profile.is_some() && !running.contains(&platform) => {
                "the top level has no bot there to add it to"
            }
            _ if tokens[0].as_ref().is_some_and(|token| token.contains(',')) => {
                "it has several tokens; give each an account"
            }
            Some(false) => "it is switched off",
            _ if self.source.plan.items.iter().any(is_same) => {
                "another profile has its token; send chats here with a route"
            }
            _ => {
                let named = keys.iter().zip(["BOT_TOKEN", "APP_TOKEN"]).zip(tokens.into_iter().flatten());
                return Some(
                    named
                        .map(|((key, name), token)| {
                            (*key, self.source.variable_name(&format!("{platform}_{name}")), token)
                        })
                        .collect(),
                );
            }
        };
        self.source.leave(format!("the {platform} bot: {fault}"));
        None
    }

    fn ids(&mut self, key: &'static str, listed: Vec<String>) {
        let is_id = |id: &String| {
            id == "*" || id.parse::<i64>().is_ok() || (self.platform == "slack" && *id == id.to_uppercase())
        };
        let (ids, names): (Vec<_>, Vec<_>) = listed.into_iter().partition(is_id);
        if !names.is_empty() {
            self.source.leave(format!(
                "{} in {}.{key}: only ids count here",
                names.join(", "),
                self.platform
            ));
        }
        self.keys.push((key, ids.into()));
    }

    fn read_access(&mut self, everywhere: &[String], all_allowed: bool, unknown_dm: Option<String>) {
        let users = [words(&self.setting("ALLOWED_USERS", "allow_from")), everywhere.to_vec()].concat();
        let chats = words(&self.setting("GROUP_ALLOWED_CHATS", "group_allowed_chats"));
        let (roles, admins) =
            (words(&self.setting("ALLOWED_ROLES", "allowed_roles")), words(&self.key("allow_admin_from")));
        let for_groups = self
            .source
            .variables
            .contains_key(&format!("{}_GROUP_ALLOWED_USERS", self.platform.to_uppercase()));
        let for_groups =
            for_groups || !words(self.source.peek(&format!("{}.group_allow_from", self.platform))).is_empty();
        let has_list = for_groups || !users.is_empty() || !chats.is_empty() || !roles.is_empty();

        let allow_all =
            self.variable("ALLOW_ALL_USERS").as_deref().is_some_and(is_true) || (all_allowed && !has_list);
        let behaviour = scalar(&self.key("unauthorized_dm_behavior")).or(unknown_dm);
        let pairs = behaviour.map_or(!has_list, |word| word == "pair");
        self.keys.extend([
            ("allow_all", allow_all.into()),
            ("unknown_dm", if pairs { "pair" } else { "ignore" }.into()),
        ]);
        if !admins.is_empty() {
            let commands = words(&self.key("user_allowed_commands"));
            self.keys.push(("user_commands", [commands, vec!["help".to_owned()]].concat().into()));
        }
        self.ids("allow_users", users);
        self.ids("allow_chats", chats);
        self.ids("admins", admins);
        if self.platform == "discord" {
            self.ids("allow_roles", roles);
        }
        let bots = scalar(&self.setting("ALLOW_BOTS", "allow_bots")).map(|word| word.to_lowercase());
        self.keys.extend(
            bots.filter(|word| matches!(word.as_str(), "mentions" | "all"))
                .map(|word| ("allow_bots", word.into())),
        );
    }

    fn read_gates(&mut self, chats: &str) {
        let (written, variable) = (scalar(&self.key("require_mention")), self.variable("REQUIRE_MENTION"));
        // Hermes's Telegram bot needs no mention unless it is told to.
        let needs_mention = written.or(variable).map_or(self.platform != "telegram", |word| is_true(&word));
        self.keys.push(("require_mention", needs_mention.into()));
        let free = format!("free_response_{chats}");
        let free = words(&self.setting(&free.to_uppercase(), &free));
        self.ids("free_response", free);

        let home = self.setting("HOME_CHANNEL", "home_channel");
        self.variable("HOME_CHANNEL_NAME");
        let thread = self.variable("HOME_CHANNEL_THREAD_ID").or(scalar(&home["thread_id"]));
        self.keys.extend(scalar(home.get("chat_id").unwrap_or(&home)).map(|chat| ("home_chat", chat.into())));
        self.keys.extend(thread.map(|thread| ("home_thread", thread.into())));
        if self.platform == "discord" {
            let threads = scalar(&self.setting("AUTO_THREAD", "auto_thread"));
            self.keys.extend(threads.map(|word| ("auto_thread", is_true(&word).into())));
        }
        for gate in [format!("allowed_{chats}"), format!("ignored_{chats}"), "allowed_topics".to_owned()] {
            if !words(&self.setting(&gate.to_uppercase(), &gate)).is_empty() {
                self.source.leave(format!(
                    "{}.{gate}: here, allowed users are answered in every chat that the bot is in",
                    self.platform
                ));
            }
        }
    }
}

fn pairings(source: &mut Source, account: &Account) -> Vec<Item> {
    let mut approved = serde_json::Map::new();
    for folder in ["pairing", "platforms/pairing"] {
        let path = source.folder.join(folder).join(format!("{}-approved.json", account.platform()));
        let parse = |text: String| {
            serde_json::from_str::<serde_json::Map<_, _>>(&text).map_err(|error| error.to_string())
        };
        match text_file::read(&path).and_then(|text| text.map(parse).transpose()) {
            Ok(more) => approved.extend(more.unwrap_or_default()),
            Err(fault) => source.plan.leave(&path, fault),
        }
    }
    let pairing = |(user_id, about): (String, Value)| {
        let at = about["approved_at"]
            .as_f64()
            .map_or_else(Millis::now, |seconds| Millis((seconds * 1000.0) as i64));
        Item::Pairing(PairedUser {
            account: account.clone(),
            user_id,
            user_name: scalar(&about["user_name"]),
            at,
        })
    };
    approved.into_iter().map(pairing).collect()
}
