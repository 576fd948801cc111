//! Making text safe and short enough to show, and wording errors.

use std::any::Any;
use std::error::Error;

use super::Secrets;

/// The start of `text` on one line, safe to print in a terminal.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let mut chars = text
        .trim()
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c });
    let mut shown: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        // Half of a key would not be recognized as a secret, so no long word is left half.
        let whole = shown
            .trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "-_+/=.".contains(c))
            .len();
        if whole > 0 && shown.len() - whole >= Secrets::MIN_LEN {
            shown.truncate(whole);
        }
        shown.push('…');
    }
    shown
}

/// The last part of a name that someone else chose, safe in a path, a header and a prompt. A long
/// one keeps its end.
pub fn plain_file_name(chosen: &str) -> String {
    const MAX_BYTES: usize = 120;
    let last = chosen.rsplit(['/', '\\']).next().unwrap_or_default();
    let name = last
        .trim()
        .replace(|c: char| !c.is_alphanumeric() && !"._- ".contains(c), "_");
    let cut = name.ceil_char_boundary(name.len().saturating_sub(MAX_BYTES));
    let (_, end) = name.split_at(cut);
    match end.trim_matches(['.', ' ', '-']) {
        "" => "file".to_owned(),
        name => name.to_owned(),
    }
}

/// Suggests the known word that is closest to `wrong`, as a sentence to append to an error. It is
/// empty if none is close.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.trim().to_lowercase().replace('-', "_");
    let scored = known
        .into_iter()
        .map(|word| (strsim::jaro_winkler(&wrong, &word.to_lowercase()), word));
    let nearest = scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((_, word)) => format!(". Did you mean `{word}`?"),
        None => String::new(),
    }
}

/// An error's text, followed by that of each error that led to it.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// The message of a caught panic.
pub fn panic_text(panic: &(dyn Any + Send)) -> &str {
    if let Some(text) = panic.downcast_ref::<&str>() {
        text
    } else if let Some(text) = panic.downcast_ref::<String>() {
        text
    } else {
        "a panic with no message"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_file_name_becomes_a_plain_one() {
        let cases = [
            ("../../etc/passwd", "passwd"),
            ("C:\\x\\..", "file"),
            (".env", "env"),
            ("-rf $(id)\n\0\u{202e}].txt", "rf __id_____.txt"),
            ("Übersicht 2.pdf", "Übersicht 2.pdf"),
        ];
        for (chosen, plain) in cases {
            assert_eq!(plain_file_name(chosen), plain);
        }
        assert_eq!(
            plain_file_name(&format!("{}.pdf", "é".repeat(500))),
            format!("{}.pdf", "é".repeat(58))
        );
    }

    #[test]
    fn an_excerpt_is_one_line_and_holds_no_half_of_a_key() {
        assert_eq!(excerpt(" é\n\u{1b}b ", 9), "é  b");
        assert_eq!(excerpt("bad key sk-0123456789abcdef", 20), "bad key …");
        assert_eq!(excerpt("two short words", 12), "two short wo…");
    }
}
