//! Bots, their tokens and their pairings.

use lanegate_core::{Account, Platform};
use lanegate_hooks::text_file;
use lanegate_store::PairedUser;
use lanegate_util::Millis;
use serde_json::{Value, json};

use super::access::GatewayAccess;
use super::bot::BotSettings;
use super::source::{Source, flag, scalar};
use crate::{Bot, Item, UNSETTLED, literal};

/// Each with the keys of its tokens, whose variables end in `BOT_TOKEN` and `APP_TOKEN`, and its word for chats.
const PLATFORMS: [(&str, &[&str], &str); 3] = [
    ("telegram", &["token"], "chats"),
    ("discord", &["token"], "channels"),
    ("slack", &["bot_token", "app_token"], "channels"),
];

/// A profile's bot becomes a further account, which needs the platform to be `running`, and a route.
pub(super) fn carry(source: &mut Source, running: &[&str]) -> Vec<&'static str> {
    let gateway = GatewayAccess::read(source);
    let streaming = flag(&source.take_gateway("streaming.enabled"));
    let mut carried = Vec::new();
    for (platform, token_keys, word_for_chats) in PLATFORMS {
        let mut bot = BotSettings {
            source,
            platform,
            keys: Vec::new(),
            unsettled: Vec::new(),
        };
        let Some(tokens) = bot.tokens(token_keys, running) else {
            continue;
        };
        bot.read_people(&gateway);
        bot.read_places(word_for_chats);
        bot.read_behaviour(word_for_chats, streaming);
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

impl BotSettings<'_, '_> {
    fn tokens(
        &mut self,
        keys: &[&'static str],
        running: &[&str],
    ) -> Option<Vec<(&'static str, String, String)>> {
        let platform = self.platform;
        let written = self.key("token");
        let written = self.source.text(&written);
        let tokens = [
            Some(self.variable("BOT_TOKEN").or(written)?),
            self.variable("APP_TOKEN"),
        ];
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
                let named = keys
                    .iter()
                    .zip(["BOT_TOKEN", "APP_TOKEN"])
                    .zip(tokens.into_iter().flatten());
                return Some(
                    named
                        .map(|((key, name), token)| {
                            (
                                *key,
                                self.source.variable_name(&format!("{platform}_{name}")),
                                token,
                            )
                        })
                        .collect(),
                );
            }
        };
        self.source
            .warn(format!("the {platform} bot is not carried: {fault}"));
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
