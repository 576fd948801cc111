//! Keeping secrets out of logs, traces, payloads, chats and what a model reads.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock, RwLockReadGuard};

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
/// The shortest start of a secret that is held back while a text grows. Fewer characters reveal
/// nothing, and would hold back the ends of ordinary words.
const MIN_HELD_BACK: usize = 4;
/// A shorter line of a secret, such as a key file's header, may be no secret by itself.
const MIN_LINE_LEN: usize = 32;
const MAX_PATTERNS: usize = 256;
/// This much of a growing text is held back, because it may yet match a pattern.
const PATTERN_BYTES: usize = 256;

/// What follows a name such as `token=` or a flag such as `--token`, a password in a URL, and keys
/// with a known start.
static LIKE_A_SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let word = "(?:key|token|secret|password|passwd|credential)";
    let assignment = format!(r#"{word}s?(?:_\w+)?["']?\s*[=:]\s*"#);
    let flag = format!(r"--[\w-]*{word}\s+");
    let authorization = r"bearer\s+|:\s*basic\s+";
    let curl_user = r"\s(?:-u|--user)\s+[^\s:]+:";
    let before = format!("{assignment}|{flag}|{authorization}|{curl_user}");
    let named = format!(r#"(?P<keep>{before})(?:"[^"]*"|'[^']*'|[^\s"']+)"#);
    let in_url = r"(?P<user>://[^\s:/@]+:)[^\s@/]+(?P<at>@)";
    let prefixed = r"\b(?:sk-|gh[pousr]_|github_pat_|xox[a-z]-|xapp-|AKIA|AIza|hf_)[\w-]{8,}";
    Regex::new(&format!("(?i){named}|{in_url}|{prefixed}")).ok()
});

/// Whether an environment variable's name suggests that it holds a secret.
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
pub struct Secrets {
    values: Arc<RwLock<Vec<String>>>,
    patterns: Arc<OnceLock<Patterns>>,
}

/// What plugins have said that secrets look like.
type Patterns = Arc<RwLock<Vec<Regex>>>;

/// Why a plugin's pattern for secrets cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error(transparent)]
    Syntax(#[from] regex_lite::Error),
    #[error("it matches the empty text")]
    MatchesNothing,
    #[error("there are {MAX_PATTERNS} patterns already")]
    TooMany,
}

impl Secrets {
    /// Shorter values are placeholders, and hiding them would garble ordinary words.
    pub const MIN_LEN: usize = 8;

    /// What is shown in place of a secret.
    pub const MASK: &str = "[secret]";

    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self::default();
        secrets.add(values.into_iter().flat_map(spellings).collect());
        secrets
    }

    /// Adds the values of `other` to these.
    pub fn absorb(&self, other: &Self) {
        let theirs = read(&other.values).clone();
        self.add(theirs);
    }

    /// Makes these use the patterns of `other`, including any that either gets later. Call it
    /// before they have any of their own.
    pub fn share_patterns(&self, other: &Self) {
        let _ = self.patterns.set(other.own_patterns().clone());
    }

    fn own_patterns(&self) -> &Patterns {
        self.patterns.get_or_init(Patterns::default)
    }

    fn has_patterns(&self) -> bool {
        self.patterns
            .get()
            .is_some_and(|patterns| !read(patterns).is_empty())
    }

    /// Makes every match of a regular expression count as a secret.
    pub fn add_pattern(&self, pattern: &str) -> Result<(), PatternError> {
        let regex = Regex::new(pattern)?;
        if regex.is_match("") {
            return Err(PatternError::MatchesNothing);
        }
        let mut patterns = self
            .own_patterns()
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        if patterns.iter().any(|known| known.as_str() == pattern) {
            return Ok(());
        }
        if patterns.len() == MAX_PATTERNS {
            return Err(PatternError::TooMany);
        }
        patterns.push(regex);
        Ok(())
    }

    fn add(&self, more: Vec<String>) {
        let mut values = self.values.write().unwrap_or_else(PoisonError::into_inner);
        values.extend(
            more.into_iter()
                .filter(|value| value.len() >= Self::MIN_LEN),
        );
        // The longest come first, so that a secret that contains another is masked whole.
        values.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        values.dedup();
    }

    /// Replaces each known secret with [`Secrets::MASK`].
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let values = read(&self.values);
        let mut text = Cow::Borrowed(text);
        for secret in values.iter() {
            if text.contains(secret) {
                text = Cow::Owned(text.replace(secret, Self::MASK));
            }
        }
        let Some(patterns) = self.patterns.get() else {
            return text;
        };
        for pattern in read(patterns).iter() {
            if let Cow::Owned(masked) = pattern.replace_all(&text, Self::MASK) {
                text = Cow::Owned(masked);
            }
        }
        text
    }

    /// Redacts a text that is still being written. It also leaves off an end that could be the
    /// start of a secret.
    pub fn redact_growing(&self, text: &str) -> String {
        let mut text = self.redact(text).into_owned();
        let values = read(&self.values);
        let mut held_back = 0;
        for secret in values.iter() {
            for (end, _) in secret.char_indices() {
                let (start, _) = secret.split_at(end);
                if start.len() >= MIN_HELD_BACK && text.ends_with(start) {
                    held_back = held_back.max(start.len());
                }
            }
        }
        if self.has_patterns() {
            let shown = text.floor_char_boundary(text.len().saturating_sub(PATTERN_BYTES));
            held_back = held_back.max(text.len() - shown);
        }
        text.truncate(text.len() - held_back);
        text
    }

    /// Redacts known secrets, and also what only looks like one. Do not use it on something that a
    /// person approves, where a wrong guess would hide part of it.
    pub fn redact_likely(&self, text: &str) -> String {
        let text = self.redact(text);
        // Without the pattern, showing nothing is safer than showing a secret.
        let Some(pattern) = LIKE_A_SECRET.as_ref() else {
            return String::new();
        };
        pattern
            .replace_all(&text, "${keep}${user}[secret]${at}")
            .into_owned()
    }
}

fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

/// The forms in which a secret can appear: as it is, escaped in JSON, and line by line as
/// `read_file` shows it.
fn spellings(secret: String) -> Vec<String> {
    if secret.len() < Secrets::MIN_LEN {
        return Vec::new();
    }
    let long_lines = secret.lines().filter(|line| line.len() >= MIN_LINE_LEN);
    let mut spellings: Vec<_> = long_lines.map(str::to_owned).collect();
    let quoted = serde_json::Value::from(secret.as_str()).to_string();
    if let Some(rest) = quoted.strip_prefix('"')
        && let Some(escaped) = rest.strip_suffix('"')
    {
        spellings.push(escaped.to_owned());
    }
    spellings.push(secret);
    spellings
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
    fn a_pattern_masks_whole_matches_and_holds_back_the_end_of_a_growing_text() {
        let secrets = Secrets::default();
        secrets.add_pattern("acme-[0-9]{6}").unwrap();
        assert_eq!(secrets.redact("use acme-123456."), "use [secret].");
        let growing = format!("{} acme-123", "word ".repeat(60));
        assert!(secrets.redact_growing(&growing).ends_with("word wor"));
        assert!(secrets.add_pattern("a*").is_err());
        assert!(secrets.add_pattern("ab(?=c)").is_err());
    }

    #[test]
    fn known_secrets_and_what_looks_like_one_are_taken_out() {
        let secrets = Secrets::new(["known-value".to_owned()]);
        let command = "API_KEY=\"a b\" curl -H 'Authorization: Bearer abc' \
            https://u:pw@x.org:8/ known-value ghp_0123456789 ls";
        let expected = "API_KEY=[secret] curl -H 'Authorization: Bearer [secret]' \
            https://u:[secret]@x.org:8/ [secret] [secret] ls";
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
