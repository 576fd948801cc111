//! Reading a chat command from the text of a message.

use lanegate_core::{MessageEvent, PRESS_COMMAND};

use crate::Services;

/// The names that no plugin may take.
pub const BUILTIN_COMMANDS: &[&str] = &[
    "new",
    "reset",
    "stop",
    "status",
    "whoami",
    "pause",
    "help",
    "start",
    "approve",
    "deny",
    "usage",
    "compress",
    PRESS_COMMAND,
];

/// Commands that give way to a plugin's command of the same name.
const BAN_COMMANDS: [&str; 2] = ["ban", "unban"];
/// These do too, and exist only if the config has `[handoff]`.
pub(crate) const HANDOFF_COMMANDS: [&str; 3] = ["human", "reply", "handback"];
const MAX_NAME_CHARS: usize = 32;

/// A command and its arguments, as someone has typed them.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Invocation<'a> {
    /// In lower case, with aliases resolved.
    pub(crate) name: String,
    pub(crate) args: &'a str,
}

impl<'a> Invocation<'a> {
    /// `/name` is a command even if it is unknown. `!name` is one only if it is known, since
    /// ordinary text can begin with `!`.
    pub(crate) fn parse(services: &Services, profile: &str, text: &'a str) -> Option<Self> {
        let mut invocation = Self::of_any_name(text)?;
        if BUILTIN_COMMANDS.contains(&invocation.name.as_str()) {
            return Some(invocation);
        }
        match services.hooks.command_name(profile, &invocation.name) {
            Some(known) => invocation.name = known,
            None if is_default(services, profile, &invocation.name) => {}
            None if text.trim_start().starts_with('!') => return None,
            None => {}
        }
        Some(invocation)
    }

    pub(crate) fn of_any_name(text: &'a str) -> Option<Self> {
        let text = text.trim().strip_prefix(['/', '!'])?;
        let (word, args) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let name = word.split_once('@').map_or(word, |(name, _bot)| name);
        let is_name = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        if !is_name || !(1..=MAX_NAME_CHARS).contains(&name.len()) {
            return None;
        }
        let name = match name.to_ascii_lowercase().as_str() {
            "reset" => "new".to_owned(),
            "start" => "help".to_owned(),
            name => name.to_owned(),
        };
        Some(Self {
            name,
            args: args.trim(),
        })
    }
}

/// The names of all commands that the gateway itself may have.
pub fn own_commands() -> impl Iterator<Item = &'static str> {
    let builtin = BUILTIN_COMMANDS.iter().copied();
    builtin.chain(BAN_COMMANDS).chain(HANDOFF_COMMANDS)
}

/// Whether this is a command that the gateway has only as long as no plugin has it.
pub(crate) fn is_default(services: &Services, profile: &str, name: &str) -> bool {
    let exists = BAN_COMMANDS.contains(&name)
        || (HANDOFF_COMMANDS.contains(&name) && services.settings.handoff.is_some());
    exists && services.hooks.command_name(profile, name).is_none()
}

/// The name of the built-in command in a message. Only a person's own words to the bot can be a
/// command.
pub(crate) fn builtin(message: &MessageEvent) -> Option<&'static str> {
    if !message.is_addressed() || message.is_internal() || message.is_change() {
        return None;
    }
    let text = message.inbound().own_text();
    let given = Invocation::of_any_name(&text)?;
    BUILTIN_COMMANDS
        .iter()
        .copied()
        .find(|name| *name == given.name)
}

pub(crate) fn is_stop(message: &MessageEvent) -> bool {
    builtin(message) == Some("stop")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_read_as_people_type_them() {
        let read = |text| Invocation::of_any_name(text).map(|command| (command.name, command.args));
        assert_eq!(read("  /Stop@some_bot "), Some(("stop".into(), "")));
        assert_eq!(
            read("!pause\u{a0} here 2h"),
            Some(("pause".into(), "here 2h"))
        );
        assert_eq!(read("/reset"), Some(("new".into(), "")));
        for prose in [
            "/etc/passwd is a file",
            "/",
            "/ stop",
            "//",
            "stop",
            "/é",
            "!!!",
        ] {
            assert_eq!(read(prose), None, "{prose}");
        }
    }

    #[test]
    fn a_fuzzed_command_has_a_plain_name_and_the_end_of_its_text() {
        lanegate_test_support::fuzz(
            &["/Stop@some_bot", " !pause here 2h", "/approve all always"],
            |text| {
                if let Some(Invocation { name, args }) = Invocation::of_any_name(text) {
                    assert!(name.len() <= MAX_NAME_CHARS);
                    assert!(name.bytes().all(|byte| byte.is_ascii_graphic()));
                    assert!(!name.bytes().any(|byte| byte.is_ascii_uppercase()));
                    assert!(text.trim_end().ends_with(args));
                }
            },
        );
    }
}
