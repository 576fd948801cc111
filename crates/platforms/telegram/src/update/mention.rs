//! Whom a message speaks to.

use lanegate_core::Addressee;
use serde_json::Value;

use super::Me;

/// The addressee, and the text without a leading `@bot` or a command's `@bot`.
pub(super) fn addressing(
    me: &Me,
    message: &Value,
    text: &str,
    replied: Option<&Value>,
) -> (Addressee, String) {
    let is_me = |name: &str| name.eq_ignore_ascii_case(&me.username);
    let text_after_mention = text
        .trim_start()
        .strip_prefix('@')
        .map(split_name)
        .filter(|(name, _)| is_me(name));
    let spoken =
        text_after_mention.map(|(_, rest)| rest.trim_start_matches([',', ':']).trim_start());
    let shown = spoken.filter(|rest| !rest.is_empty()).unwrap_or(text);

    let command = shown.strip_prefix('/').map(split_name);
    if let Some((command, (bot, args))) =
        command.and_then(|(name, rest)| Some((name, split_name(rest.strip_prefix('@')?))))
    {
        return if is_me(bot) {
            (Addressee::Bot, format!("/{command}{args}"))
        } else {
            (Addressee::Other, text.to_owned())
        };
    }
    let replies_to_me = replied.is_some_and(|replied| replied["from"]["id"] == me.id);
    let to_me = spoken.is_some() || replies_to_me || mentions(me, message, text);
    (
        if to_me {
            Addressee::Bot
        } else {
            Addressee::Anyone
        },
        shown.to_owned(),
    )
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(text.len()),
    )
}

/// Entities, unlike a search of the text, leave out e-mail addresses and code. Their offsets count UTF-16 units.
fn mentions(me: &Me, message: &Value, text: &str) -> bool {
    let units: Vec<u16> = text.encode_utf16().collect();
    let covered = |entity: &Value| {
        let number = |key: &str| usize::try_from(entity[key].as_u64()?).ok();
        String::from_utf16(units.get(number("offset")?..)?.get(..number("length")?)?).ok()
    };
    let mut entities = ["entities", "caption_entities"]
        .into_iter()
        .filter_map(|key| message[key].as_array())
        .flatten();
    entities.any(|entity| match entity["type"].as_str() {
        Some("mention") => covered(entity).is_some_and(|it| {
            it.trim_start_matches('@')
                .eq_ignore_ascii_case(&me.username)
        }),
        Some("text_mention") => entity["user"]["id"] == me.id,
        _ => false,
    })
}
