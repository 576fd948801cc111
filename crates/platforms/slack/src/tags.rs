//! Reads the mentions and links in a received text. Slack writes each between `<` and `>`, as a
//! target and perhaps `|` and a label.

use crate::mrkdwn::{escape, unescape};
use crate::names::{Names, Subject};

/// Returns a text as its sender typed it, for hooks and commands.
pub(crate) fn as_typed(text: &str) -> String {
    replace_tags(text, typed_tag)
}

/// Returns a text as people saw it, with the names that are known and with links in Markdown.
pub(crate) fn as_shown(text: &str, names: &Names) -> String {
    replace_tags(text, |target, label| {
        let name = subject(target).and_then(|subject| names.profile(&subject).name);
        match name {
            Some(name) if target.starts_with('#') => format!("#{}", escape(&name)),
            Some(name) => format!("@{}", escape(&name)),
            None if target.starts_with('@') && !label.is_empty() => format!("@{label}"),
            None if hides_address(target, label) => format!("[{label}]({target})"),
            None => typed_tag(target, label),
        }
    })
}

/// What a text mentions without giving its name.
pub(crate) fn subjects(text: &str) -> Vec<Subject> {
    let mut subjects = Vec::new();
    replace_tags(text, |target, label| {
        if label.is_empty() {
            subjects.extend(subject(target));
        }
        String::new()
    });
    subjects
}

/// Writes a link. The `label` must be escaped already, and may be empty.
pub(crate) fn link(url: &str, label: &str) -> String {
    let target = escape(url).replace('|', "%7C");
    if label.contains('<') {
        // Tags cannot be nested.
        format!("{label} <{target}>")
    } else {
        format!("<{target}|{label}>")
    }
}

fn replace_tags(text: &str, mut replace: impl FnMut(&str, &str) -> String) -> String {
    let mut pieces = text.split('<');
    let mut replaced = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('>') {
            Some((tag, rest)) => {
                let (target, label) = tag.split_once('|').unwrap_or((tag, ""));
                replaced += &replace(target, label);
                replaced += rest;
            }
            None => {
                replaced.push('<');
                replaced += piece;
            }
        }
    }
    unescape(&replaced)
}

fn subject(target: &str) -> Option<Subject> {
    if let Some(id) = target.strip_prefix('@') {
        return Some(Subject::User(id.to_owned()));
    }
    if let Some(id) = target.strip_prefix('#') {
        return Some(Subject::Channel(id.to_owned()));
    }
    let id = target.strip_prefix("!subteam^")?;
    Some(Subject::Group(id.to_owned()))
}

fn typed_tag(target: &str, label: &str) -> String {
    match (target.chars().next(), label) {
        // A person's mention stays as it is, because the id is all that it reliably has.
        (Some('@'), _) | (Some('#'), "") => format!("<{target}>"),
        (Some('#'), channel) => format!("#{channel}"),
        (Some('!'), "") => target.replacen('!', "@", 1),
        (_, "") => target.to_owned(),
        (_, label) if hides_address(target, label) => format!("{label} ({target})"),
        (_, label) => label.to_owned(),
    }
}

/// Whether a tag is a link behind other words. Slack also makes a link of an address that was typed
/// without its scheme, and labels it with what was typed.
fn hides_address(target: &str, label: &str) -> bool {
    let is_typed_address = target
        .strip_suffix(label)
        .is_some_and(|scheme| ["", "http://", "https://", "mailto:", "tel:"].contains(&scheme));
    !label.is_empty() && !target.starts_with(['@', '#', '!']) && !is_typed_address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_people_type_is_given_back() {
        let sent = "a &lt; b &amp;amp; <http://x.org|x.org> <https://y.org|docs> <#C1|ops> \
            <!here> <@U1> <mailto:a@b.c|a@b.c>";
        assert_eq!(
            as_typed(sent),
            "a < b &amp; x.org docs (https://y.org) #ops @here <@U1> a@b.c"
        );
    }

    #[test]
    fn an_address_that_ends_like_its_label_is_kept() {
        let sent = "<https://y.org/issues/17|17> <!subteam^S1|@ops> <@U1>";
        assert_eq!(as_typed(sent), "17 (https://y.org/issues/17) @ops <@U1>");
        assert_eq!(
            as_shown(sent, &Names::new()),
            "[17](https://y.org/issues/17) @ops <@U1>"
        );
        assert_eq!(subjects(sent), [Subject::User("U1".to_owned())]);
    }
}
