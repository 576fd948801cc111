use std::sync::LazyLock;

use lanegate_core::internal::Secrets;
use regex_lite::Regex;

/// What follows a word such as `token=`, a password in a URL, and keys that are known by their start.
static LIKE_A_SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let named = r#"(?P<keep>(?:key|token|secret|password|passwd|credential)s?["']?\s*[=:]\s*|--password\s+|bearer\s+)(?:"[^"]*"|'[^']*'|[^\s"']+)"#;
    let in_url = r"(?P<user>://[^\s:/@]+:)[^\s@/]+(?P<at>@)";
    let prefixed = r"\b(?:sk-|gh[pousr]_|github_pat_|xox[a-z]-|xapp-|AKIA|AIza|hf_)[\w-]{8,}";
    Regex::new(&format!("(?i){named}|{in_url}|{prefixed}")).ok()
});

/// For hooks and traces. A person is shown more, since a guess must not hide what a command does.
pub(crate) fn redact(secrets: &Secrets, text: &str) -> String {
    let text = secrets.redact(text);
    LIKE_A_SECRET.as_ref().map_or_else(String::new, |pattern| {
        pattern.replace_all(&text, "${keep}${user}[secret]${at}").into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_secrets_and_what_looks_like_one_are_taken_out() {
        let secrets = Secrets::new(["known-value".to_owned()]);
        let command = r#"API_KEY="a b" curl -H 'Authorization: Bearer abc' https://u:pw@x.org:8/ known-value ghp_0123456789 ls"#;
        let expected = "API_KEY=[secret] curl -H 'Authorization: Bearer [secret]' https://u:[secret]@x.org:8/ [secret] [secret] ls";
        assert_eq!(redact(&secrets, command), expected);
    }
}
