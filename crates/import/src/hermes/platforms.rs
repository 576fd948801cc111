//! Bots, their tokens and their pairings.

use lanegate_adapter::connector::Descriptor;
use lanegate_core::{Account, Platform};
use lanegate_hooks::text_file;
use lanegate_store::PairedUser;
use lanegate_util::Millis;
use serde_json::{Value, json};

use super::access::GatewayAccess;
use super::bot::BotSettings;
use super::source::{Source, flag, scalar};
use crate::{Bot, Item, UNSETTLED, literal};

/// A profile's bot becomes a further account, which needs the platform to be `running`, and a route.
pub(super) fn carry(source: &mut Source, running: &[&str]) -> Vec<&'static str> {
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
        let Some(tokens) = bot.tokens(&descriptor, running) else {
            continue;
        };
        bot.read_people(&gateway);
        bot.read_places();
        bot.read_behaviour(streaming);
        let mut keys = bot.keys;
        if !bot.unsettled.is_empty() {
            keys.insert(
                0,
                (
                    UNSETTLED,
                    literal(&format!("In Hermes, {}", bot.unsettled.join("; "))),
                ),
            );
        }
        let mut table = vec![platform.to_owned()];
        let mut account = Account::from(Platform::new(platform));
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
        let keys = keys
            .into_iter()
            .filter(|(_, value)| source.profile.is_some() || *value != json!([]))
            .collect();
        belongings.extend(pairings(source, &account));
        source.plan.items.push(Item::Bot(Bot {
            table,
            tokens,
            keys,
            belongings,
        }));
        carried.push(platform);
    }
    carried
}

/// A required key, the variable that is to hold it here, and its value.
type Token = (&'static str, String, String);

impl BotSettings<'_, '_> {
    /// The values of the required keys. `None` if there is no bot, or it cannot be carried.
    fn tokens(&mut self, descriptor: &Descriptor, running: &[&str]) -> Option<Vec<Token>> {
        let platform = self.platform;
        // The main key can also be in the file, where Hermes always calls it `token`.
        let written = self.key("token");
        let mut written = self.source.text(&written);
        let mut tokens = Vec::new();
        let mut missing = None;
        for key in descriptor.keys.iter().filter(|key| key.is_required) {
            let usual_name = format!("{platform}_{}", key.name).to_uppercase();
            let variable = key.variable.unwrap_or(&usual_name);
            match self.source.variables.remove(variable).or(written.take()) {
                Some(value) => tokens.push((key.name, self.source.variable_name(variable), value)),
                None if tokens.is_empty() => return None,
                None => missing = Some(key.name.replace('_', " ")),
            }
        }

        let (.., main_token) = tokens.first()?;
        let is_switched_off = flag(&self.key("enabled")) == Some(false);
        let has_same_token = |item: &Item| match item {
            Item::Bot(bot) => bot
                .tokens
                .first()
                .is_some_and(|(.., token)| token == main_token),
            _ => false,
        };
        let reason = if let Some(missing) = &missing {
            &format!("it has no {missing}")
        } else if self.source.profile.is_some() && !running.contains(&platform) {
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

fn pairings(source: &mut Source, account: &Account) -> Vec<Item> {
    let mut approved = serde_json::Map::new();
    for folder in ["pairing", "platforms/pairing"] {
        let path = source
            .folder
            .join(folder)
            .join(format!("{}-approved.json", account.platform()));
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
