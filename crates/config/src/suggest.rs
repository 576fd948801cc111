//! Messages about unknown keys and choices, which suggest the nearest known word.

use super::did_you_mean;

/// The message for a key that is none of `known`.
pub(crate) fn unknown_key(wrong: &str, known: &[&str]) -> String {
    if wrong == "timezone" {
        return "this key belongs to no table; move it to the top of the file, above the first \
                [heading]"
            .to_owned();
    }
    with_suggestion("unknown key", wrong, known)
}

/// Rewords serde's messages, such as "unknown field `a`, expected one of `b`, `c`".
pub(crate) fn improve(message: &str) -> String {
    // Every second piece is between backticks.
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(wrong) = quoted.next() else {
        return message.to_owned();
    };
    let known: Vec<_> = quoted.collect();
    if message.starts_with("unknown field") {
        return unknown_key(wrong, &known);
    }
    if message.starts_with("unknown variant") {
        return with_suggestion(&format!("`{wrong}` is not a choice"), wrong, &known);
    }
    message
        .replace("missing field", "it needs the key")
        .replace(
            "invalid type: map, expected a sequence",
            "it is a list: write its heading in [[double brackets]]",
        )
}

fn with_suggestion(problem: &str, wrong: &str, known: &[&str]) -> String {
    let hint = did_you_mean(wrong, known.iter().copied());
    if hint.is_empty() {
        format!("{problem}. Here you can use: {}", known.join(", "))
    } else {
        format!("{problem}{hint}")
    }
}
