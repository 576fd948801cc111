//! Finds out whether a message is addressed to the bot.

use lanegate_core::Addressee;
use serde_json::Value;

use super::entities::Formatted;
use super::quote::replied_message;
use super::{Me, rich};

/// Whom a message with this text speaks to.
pub(super) fn addressee(me: &Me, message: &Value, text: &str) -> Addressee {
    let after_mention = strip_leading_mention(me, text);
    if let Some(command) = AddressedCommand::parse(after_mention.unwrap_or(text)) {
        return if me.is_named(command.bot) {
            Addressee::Bot
        } else {
            Addressee::Other
        };
    }
    let replies_to_me =
        replied_message(message).is_some_and(|replied| replied["from"]["id"] == me.id);
    if after_mention.is_some() || replies_to_me || mentions(me, message) {
        Addressee::Bot
    } else {
        Addressee::Anyone
    }
}

/// The text without a leading `@bot` or a command's `@bot`.
pub(super) fn without_own_name(me: &Me, text: &str) -> String {
    let rest = match strip_leading_mention(me, text) {
        // A mention that stands alone is kept, so that the message is not empty.
        None | Some("") => text,
        Some(rest) => rest,
    };
    match AddressedCommand::parse(rest) {
        Some(command) if me.is_named(command.bot) => format!("/{}{}", command.name, command.rest),
        Some(_) => text.to_owned(),
        None => rest.to_owned(),
    }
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
fn mentions(me: &Me, message: &Value) -> bool {
    Formatted::of(message).mentions(me.id, |name| me.is_named(name))
        || rich::mentions(&message["rich_message"], me)
}
