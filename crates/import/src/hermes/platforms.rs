//! Bots, their tokens and their pairings.

use std::path::Path;

use lanegate_adapter::connector::Descriptor;
use lanegate_config::PUBLIC_LISTEN;
use lanegate_core::{Account, Platform};
use lanegate_hooks::text_file;
use lanegate_store::PairedUser;
use lanegate_util::Millis;
use serde_json::{Map, Value, json};

use super::access::GatewayAccess;
use super::bot::BotSettings;
use super::source::Source;
use crate::item::{Bot, Item, Keys, Token, UNSETTLED, literal};
use crate::values::{flag, scalar};

/// Returns the platforms whose bots were carried over.
///
/// A profile's bot becomes a further account of its platform, with a route to that profile. So the
/// platform must be one of `top_platforms`, on which the top level has a bot.
pub(super) fn carry(source: &mut Source, top_platforms: &[&str]) -> Vec<&'static str> {
    let gateway = GatewayAccess::read(source);
    let streaming = flag(&source.take_gateway("streaming.enabled"));
    let mut carried = Vec::new();
    for descriptor in source.plan.platforms.descriptors.clone() {
        let Some(hermes) = &descriptor.hermes else {
            continue;
        };
        let platform = descriptor.name;
        let mut bot = BotSettings {
            source,
            platform,
            hermes,
            keys: Vec::new(),
            unsettled: Vec::new(),
        };
        let Some(tokens) = bot.tokens(&descriptor, top_platforms) else {
            continue;
        };
        bot.read_people(&gateway);
        bot.read_places();
        bot.read_behaviour(streaming);
        let name_in_hermes = bot.name_in_hermes();
        let keys = bot.into_keys();
        add_bot(source, platform, name_in_hermes, tokens, keys);
        if descriptor.needs_listener {
            add_listener(source, &descriptor);
        }
        carried.push(platform);
    }
    carried
}

/// Hermes has a port and a path for each platform, and Lanegate one listener for all.
fn add_listener(source: &mut Source, descriptor: &Descriptor) {
    let keys = vec![("public_listen", PUBLIC_LISTEN.into())];
    let listener = Item::Keys(vec!["http".to_owned()], keys);
    if source
        .plan
        .items
        .iter()
        .all(|item| item.name() != listener.name())
    {
        source.add(listener);
    }
    let mut path = format!("/platforms/{}", descriptor.name);
    if let Some(profile) = source.profile {
        path += &format!("/{profile}");
    }
    source.warn(format!(
        "give {} an address that leads to {path} on http.public_listen",
        descriptor.title
    ));
}

fn add_bot(
    source: &mut Source,
    platform: &'static str,
    name_in_hermes: &str,
    tokens: Vec<Token>,
    keys: Keys,
) {
    let mut table = vec![platform.to_owned()];
    let mut account = Account::from(Platform::new(platform));
    let mut dependents = Vec::new();
    if let Some(profile) = source.profile {
        table.extend(["accounts".to_owned(), profile.to_owned()]);
        account = Account::new(Platform::new(platform), profile);
        let route = json!({ "platform": platform, "account": profile, "profile": profile });
        dependents.push(Item::Entry(vec!["routes".to_owned()], route));
    }
    dependents.extend(pairings(source, &account, name_in_hermes));
    source.add(Item::Bot(Bot {
        table,
        tokens,
        keys,
        dependents,
    }));
}

impl BotSettings<'_, '_> {
    fn into_keys(self) -> Keys {
        let mut keys = self.keys;
        if !self.unsettled.is_empty() {
            let reason = format!("In Hermes, {}", self.unsettled.join("; "));
            keys.insert(0, (UNSETTLED, literal(&reason)));
        }
        // A further account keeps its empty lists. Without them it would inherit the first bot's
        // lists, and so let in that bot's users.
        if self.source.profile.is_none() {
            keys.retain(|(_, value)| *value != json!([]));
        }
        keys
    }

    /// Takes the values of the required keys. Returns `None` if there is no bot, or if it cannot
    /// be carried over.
    fn tokens(&mut self, descriptor: &Descriptor, top_platforms: &[&str]) -> Option<Vec<Token>> {
        let platform = self.platform;
        // The main key can also be in the file, where Hermes always calls it `token`.
        let written = self.key("token");
        let mut written = self.source.text(&written);
        let mut tokens = Vec::new();
        let mut missing = None;
        for key in &descriptor.keys {
            let usual_name = format!("{platform}_{}", key.name).to_uppercase();
            let variable = key.variable.unwrap_or(&usual_name);
            let renamed = self
                .hermes
                .credentials
                .iter()
                .find(|(_, ours)| *ours == key.name);
            let value = match renamed {
                Some((theirs, _)) => {
                    let setting = self.setting(theirs, theirs);
                    self.source.text(&setting)
                }
                None if !key.is_required => continue,
                None => self.source.variables.remove(variable).or(written.take()),
            };
            match value {
                Some(value) => tokens.push(Token {
                    key: key.name,
                    variable: self.source.variable_name(variable),
                    value,
                }),
                None if !key.is_required => {}
                None if tokens.is_empty() => return None,
                None => missing = Some(key.name.replace('_', " ")),
            }
        }

        let main_token = &tokens.first()?.value;
        let is_switched_off = flag(&self.key("enabled")) == Some(false);
        let has_same_token = |item: &Item| match item {
            Item::Bot(bot) => bot
                .tokens
                .first()
                .is_some_and(|token| token.value == *main_token),
            _ => false,
        };
        let reason = if let Some(missing) = &missing {
            &format!("it has no {missing}")
        } else if self.source.profile.is_some() && !top_platforms.contains(&platform) {
            "the top level has no bot there to add it to"
        } else if main_token.contains(',') {
            "it has several tokens; give each an account"
        } else if is_switched_off {
            "it is switched off"
        } else if self.source.plan.items.iter().any(has_same_token) {
            "another profile has its token; send chats here with a route"
        } else {
            return Some(tokens);
        };
        self.source
            .warn(format!("the {platform} bot is not carried: {reason}"));
        None
    }
}

/// The users whom the owner has approved by pairing. Hermes has kept them in two places.
fn pairings(source: &mut Source, account: &Account, name_in_hermes: &str) -> Vec<Item> {
    let file = format!("{name_in_hermes}-approved.json");
    let mut approved = Map::new();
    for folder in ["pairing", "platforms/pairing"] {
        let path = source.folder.join(folder).join(&file);
        match read_approved(&path) {
            Ok(users) => approved.extend(users),
            Err(problem) => source.plan.leave(&path, problem),
        }
    }

    let mut pairings = Vec::new();
    for (user_id, details) in approved {
        let at = match details["approved_at"].as_f64() {
            Some(seconds) => Millis((seconds * 1000.0) as i64),
            None => Millis::now(),
        };
        pairings.push(Item::Pairing(PairedUser {
            account: account.clone(),
            user_id,
            user_name: scalar(&details["user_name"]),
            at,
        }));
    }
    pairings
}

fn read_approved(path: &Path) -> Result<Map<String, Value>, String> {
    match text_file::read(path)? {
        Some(text) => serde_json::from_str(&text).map_err(|error| error.to_string()),
        None => Ok(Map::new()),
    }
}
