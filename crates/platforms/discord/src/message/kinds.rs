//! The types of messages. People and apps write four of them, and Discord itself writes the rest.

use serde_json::Value;

const DEFAULT: u64 = 0;
pub(crate) const REPLY: u64 = 19;
const CHAT_INPUT_COMMAND: u64 = 20;
/// The first message in a thread, which points at the message that the thread was opened for.
pub(crate) const THREAD_STARTER: u64 = 21;
const CONTEXT_MENU_COMMAND: u64 = 23;

/// Says what kind of message this is, unless a person or an app wrote it.
pub(super) fn describe_system_message(raw: &Value) -> Option<String> {
    let subject = match raw["type"].as_u64()? {
        DEFAULT | REPLY | CHAT_INPUT_COMMAND | CONTEXT_MENU_COMMAND => return None,
        1 | 2 | 7 => "someone who joined or left",
        3 => "a call",
        4 | 5 => "the channel's name or icon",
        6 => "a pin",
        8..=11 => "a boost",
        12 => "a followed channel",
        14..=17 => "Server Discovery",
        18 | THREAD_STARTER => "a new thread",
        22 => "invitations",
        24 => "an action of AutoMod",
        25 | 26 | 32 | 44 | 55 => "a purchase or an upgrade",
        27..=29 | 31 => "a stage",
        36..=39 => "a security incident",
        46 => "a poll's result",
        unknown => return Some(format!("a message of the unknown type {unknown}")),
    };
    Some(format!("a system message about {subject}"))
}
