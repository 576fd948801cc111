//! Finds out whether a message is addressed to the bot.

use lanegate_core::Addressee;
use serde_json::Value;

use super::{Me, entities_of};

/// Returns the addressee, and the text without a leading `@bot` or a command's `@bot`.
pub(super) fn addressing(
    me: &Me,
    message: &Value,
    text: &str,
    replied: Option<&Value>,
) -> (Addressee, String) {
    let after_mention = strip_leading_mention(me, text);
    let plain_text = match after_mention {
        // A mention that stands alone is kept, so that the message is not empty.
        None | Some("") => text,
        Some(rest) => rest,
    };

    if let Some(command) = AddressedCommand::parse(plain_text) {
        if !me.is_named(command.bot) {
            return (Addressee::Other, text.to_owned());
        }
        return (Addressee::Bot, format!("/{}{}", command.name, command.rest));
    }

    let replies_to_me = replied.is_some_and(|replied| replied["from"]["id"] == me.id);
    let addressee = if after_mention.is_some() || replies_to_me || mentions(me, message, text) {
        Addressee::Bot
    } else {
        Addressee::Anyone
    };
    (addressee, plain_text.to_owned())
}

/// A command that names its bot, such as `/pause@our_bot here`.
struct AddressedCommand<'a> {
    name: &'a str,
    bot: &'a str,
    rest: &'a str,
}

impl<'a> AddressedCommand<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (name, rest) = split_name(text.strip_prefix('/')?);
        let (bot, rest) = split_name(rest.strip_prefix('@')?);
        Some(Self { name, bot, rest })
    }
}

/// Returns what follows the mention, if the text begins with the bot's `@name`.
fn strip_leading_mention<'a>(me: &Me, text: &'a str) -> Option<&'a str> {
    let (name, rest) = split_name(text.trim_start().strip_prefix('@')?);
    if !me.is_named(name) {
        return None;
    }
    Some(rest.trim_start_matches([',', ':']).trim_start())
}

/// Splits the text after the name of a user or a command that it begins with.
fn split_name(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    text.split_at(end.unwrap_or(text.len()))
}

/// This reads the entities, because a search of the text would also find e-mail addresses and code.
fn mentions(me: &Me, message: &Value, text: &str) -> bool {
    let units: Vec<u16> = text.encode_utf16().collect();
    entities_of(message).any(|entity| match entity["type"].as_str() {
        Some("mention") => entity_text(entity, &units)
            .is_some_and(|mention| me.is_named(mention.trim_start_matches('@'))),
        Some("text_mention") => entity["user"]["id"] == me.id,
        _ => false,
    })
}

/// The part of a text, given in UTF-16 units, that an entity covers.
fn entity_text(entity: &Value, units: &[u16]) -> Option<String> {
    let offset = usize::try_from(entity["offset"].as_u64()?).ok()?;
    let length = usize::try_from(entity["length"].as_u64()?).ok()?;
    String::from_utf16(units.get(offset..)?.get(..length)?).ok()
}
