//! Matrix has no buttons, so a message lists its choices by number. People react with a number, or
//! reply with a number or a label.
//!
//! The tokens travel in the message itself, so nothing about them is stored here.

use lanegate_core::Button;
use serde_json::{Value, json};

use crate::event::Event;

pub(crate) const MAX_BUTTONS: usize = NUMBERS.len();
pub(crate) const NUMBERS: [&str; 9] = ["1️⃣", "2️⃣", "3️⃣", "4️⃣", "5️⃣", "6️⃣", "7️⃣", "8️⃣", "9️⃣"];
/// The key of a message's content that has them.
pub(crate) const KEY: &str = "lanegate.buttons";
const KEYCAP: char = '\u{20e3}';
const EMOJI_STYLE: char = '\u{fe0f}';

pub(crate) fn describe(buttons: &[Button]) -> Value {
    let describe = |button: &Button| json!({ "label": button.label(), "token": button.value() });
    buttons.iter().map(describe).collect()
}

/// A line for each button.
pub(crate) fn legend(buttons: &[Button]) -> String {
    let line = |(number, button): (&&str, &Button)| format!("{number} {}", button.label());
    let lines: Vec<_> = NUMBERS.iter().zip(buttons).map(line).collect();
    lines.join("\n")
}

pub(crate) fn is_number(reaction: &str) -> bool {
    reaction.ends_with(KEYCAP)
}

/// The token of the button that an answer names, under one of the bot's own messages.
pub(crate) fn chosen<'a>(offer: &'a Event, answer: &str) -> Option<&'a str> {
    let buttons = offer.current_content()[KEY].as_array()?;
    let answer = answer.trim();
    let has_label = |button: &&Value| {
        let label = button["label"].as_str().unwrap_or_default();
        label.to_lowercase() == answer.to_lowercase()
    };
    let by_number = || {
        let number: usize = answer
            .trim_end_matches([KEYCAP, EMOJI_STYLE])
            .parse()
            .ok()?;
        buttons.get(number.checked_sub(1)?)
    };
    buttons.iter().find(has_label).or_else(by_number)?["token"].as_str()
}
