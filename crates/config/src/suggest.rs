//! Naming the nearest right word.

use super::did_you_mean;

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
pub(crate) fn improve(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let (Some(wrong), known) = (quoted.next(), quoted.collect::<Vec<_>>()) else {
        return message.to_owned();
    };
    if message.starts_with("unknown field `timezone`") {
        return "this key belongs to no table; move it to the top of the file, above the first [heading]"
            .to_owned();
    }
    let problem = if message.starts_with("unknown field") {
        "unknown key".to_owned()
    } else if message.starts_with("unknown variant") {
        format!("`{wrong}` is not a choice")
    } else {
        let message = message.replace("missing field", "it needs the key");
        return message.replace(
            "invalid type: map, expected a sequence",
            "it is a list: write its heading in [[double brackets]]",
        );
    };
    match did_you_mean(wrong, known.iter().copied()) {
        hint if hint.is_empty() => format!("{problem}. Here you can use: {}", known.join(", ")),
        hint => problem + &hint,
    }
}
