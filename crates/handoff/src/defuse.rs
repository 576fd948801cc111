//! Keeps relayed text from pinging anyone, and from passing for a command.

/// It cannot be seen, but platforms do not read a name across it.
const BREAK: char = '\u{200b}';

/// For text that staff get. Telegram sends a command when it is tapped, and other bots read the
/// staff's chat too.
pub(crate) fn defuse(text: &str) -> String {
    break_after(text, &['@', '/', '!'])
}

/// For text that staff have written. They may well tell someone to tap a command.
pub(crate) fn defuse_mentions(text: &str) -> String {
    break_after(text, &['@'])
}

/// Puts a break behind each of these signs that begins a name. Addresses, paths and closing tags
/// stay as they are, so that they can be copied.
fn break_after(text: &str, signs: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        if is_address(word) {
            safe += word;
        } else {
            push_broken(&mut safe, word, signs);
        }
    }
    safe
}

fn push_broken(safe: &mut String, word: &str, signs: &[char]) {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut previous = ' ';
    let mut rest = word.chars();
    while let Some(c) = rest.next() {
        safe.push(c);
        let begins_name =
            signs.contains(&c) && !is_in_name(previous) && rest.as_str().starts_with(is_in_name);
        let is_path = || {
            matches!(previous, '/' | '<')
                || rest
                    .as_str()
                    .trim_start_matches(is_in_name)
                    .starts_with('/')
        };
        if begins_name && !(c == '/' && is_path()) {
            safe.push(BREAK);
        }
        previous = c;
    }
}

fn is_address(word: &str) -> bool {
    let address = word
        .strip_prefix("https://")
        .or(word.strip_prefix("http://"));
    let host = address.and_then(|address| address.split_once('/'));
    host.is_some_and(|(host, _)| host.contains('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_commands_are_broken_and_addresses_are_not() {
        let shown = |text| defuse(text).replace(BREAK, "|");
        assert_eq!(
            shown("@everyone, /ban (@ann)\n!reply x"),
            "@|everyone, /|ban (@|ann)\n!|reply x"
        );
        assert_eq!(shown("<@123> é@ann"), "<@|123> é@|ann");
        let harmless = "a@b.example https://x.example/@a?b=/c /etc/hosts </b> 1/2 Hi! @ /";
        assert_eq!(shown(harmless), harmless);
        assert_eq!(
            defuse_mentions("/new @ann").replace(BREAK, "|"),
            "/new @|ann"
        );
    }
}
