//! Keeping secrets out of logs, traces, payloads, chats and what a model reads.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use regex_lite::Regex;

const SECRET_WORDS: [&str; 7] = [
    "KEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
];
const SECRET_ENDINGS: [&str; 2] = ["_PASS", "_PWD"];
/// Fewer characters than this say nothing of a secret, and would hold back the ends of ordinary words.
const MIN_HELD_BACK: usize = 4;
/// A shorter line of a secret, such as a key file's header, may be no secret by itself.
const MIN_LINE_LEN: usize = 32;

/// What follows a name such as `token=` or a flag such as `--token`, a password in a URL, and keys with a known start.
static LIKE_A_SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let word = "(?:key|token|secret|password|passwd|credential)";
    let before = format!(
        r#"{word}s?(?:_\w+)?["']?\s*[=:]\s*|--[\w-]*{word}\s+|bearer\s+|:\s*basic\s+|\s(?:-u|--user)\s+[^\s:]+:"#
    );
    let named = format!(r#"(?P<keep>{before})(?:"[^"]*"|'[^']*'|[^\s"']+)"#);
    let in_url = r"(?P<user>://[^\s:/@]+:)[^\s@/]+(?P<at>@)";
    let prefixed = r"\b(?:sk-|gh[pousr]_|github_pat_|xox[a-z]-|xapp-|AKIA|AIza|hf_)[\w-]{8,}";
    Regex::new(&format!("(?i){named}|{in_url}|{prefixed}")).ok()
});

pub fn is_named_like_secret(variable: &str) -> bool {
    let name = variable.to_uppercase();
    // Git fails if one of these is missing, and they hold the names of its settings.
    if name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Values that must reach no log, trace, chat or model, longest first. Clones share them.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

impl Secrets {
    /// Shorter values are placeholders, and hiding them would garble ordinary words.
    pub const MIN_LEN: usize = 8;

    pub const MASK: &str = "[secret]";

    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self::default();
        secrets.add(values.into_iter().flat_map(spellings).collect());
        secrets
    }

    /// Takes on the values of `other` too.
    pub fn absorb(&self, other: &Self) {
        let theirs = other
            .0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        self.add(theirs);
    }

    fn add(&self, more: Vec<String>) {
        let mut values = self.0.write().unwrap_or_else(PoisonError::into_inner);
        values.extend(
            more.into_iter()
                .filter(|value| value.len() >= Self::MIN_LEN),
        );
        values.sort_by(|a, b| (b.len(), a).cmp(&(a.len(), b)));
        values.dedup();
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let values = self.0.read().unwrap_or_else(PoisonError::into_inner);
        values.iter().fold(Cow::Borrowed(text), |text, secret| {
            if text.contains(secret) {
                Cow::Owned(text.replace(secret, Self::MASK))
            } else {
                text
            }
        })
    }

    /// For a text that is still being written: also leaves off an end that the next words could make a secret.
    pub fn redact_growing(&self, text: &str) -> String {
        let mut text = self.redact(text).into_owned();
        let values = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let starts = values.iter().flat_map(|secret| {
            secret
                .char_indices()
                .filter_map(|(end, _)| secret.get(..end))
        });
        let held = starts
            .filter(|start| start.len() >= MIN_HELD_BACK && text.ends_with(start))
            .map(str::len)
            .max();
        text.truncate(text.len() - held.unwrap_or(0));
        text
    }

    /// Also takes out what only looks like a secret. Not for what a person approves, of which a guess must hide nothing.
    pub fn redact_likely(&self, text: &str) -> String {
        let text = self.redact(text);
        LIKE_A_SECRET.as_ref().map_or_else(String::new, |pattern| {
            pattern
                .replace_all(&text, "${keep}${user}[secret]${at}")
                .into_owned()
        })
    }
}

/// A secret as it is, as it stands in JSON, and line by line as `read_file` shows it.
fn spellings(secret: String) -> Vec<String> {
    let quoted = serde_json::Value::from(secret.as_str()).to_string();
    let escaped = quoted
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    let lines = secret.lines().filter(|line| line.len() >= MIN_LINE_LEN);
    let is_long_enough = secret.len() >= Secrets::MIN_LEN;
    lines
        .chain(escaped)
        .chain([secret.as_str()])
        .filter(|_| is_long_enough)
        .map(str::to_owned)
        .collect()
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_inside_json_and_no_start_of_it_shows_while_a_text_grows() {
        let secrets = Secrets::new(["pä\"ss\\word-1".to_owned()]);
        assert_eq!(
            secrets.redact(&serde_json::json!(["pä\"ss\\word-1"]).to_string()),
            r#"["[secret]"]"#
        );
        assert_eq!(secrets.redact_growing("It is pä\"ss\\wo"), "It is ");
        assert_eq!(
            secrets.redact_growing("It is pä\"ss\\word-1, or p"),
            "It is [secret], or p"
        );
    }

    #[test]
    fn known_secrets_and_what_looks_like_one_are_taken_out() {
        let secrets = Secrets::new(["known-value".to_owned()]);
        let command = r#"API_KEY="a b" curl -H 'Authorization: Bearer abc' https://u:pw@x.org:8/ known-value ghp_0123456789 ls"#;
        let expected = "API_KEY=[secret] curl -H 'Authorization: Bearer [secret]' https://u:[secret]@x.org:8/ [secret] [secret] ls";
        assert_eq!(secrets.redact_likely(command), expected);
        for command in [
            "x --api-key HID",
            "SECRET_KEY_BASE=HID",
            "Authorization: Basic HID",
            "curl -u me:HID",
        ] {
            assert_eq!(
                secrets.redact_likely(command),
                command.replace("HID", "[secret]")
            );
        }
    }
}
