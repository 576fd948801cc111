//! Naming the nearest right word.

/// A sentence to append, or nothing if no known word is close.
pub(crate) fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.trim().to_lowercase().replace('-', "_");
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&wrong, &word.to_lowercase()), word));
    let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map(|(_, word)| format!(". Did you mean `{word}`?")).unwrap_or_default()
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
pub(super) fn improve(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let (Some(wrong), known) = (quoted.next(), quoted.collect::<Vec<_>>()) else { return message.to_owned() };
    let problem = if message.starts_with("unknown field") {
        "unknown key".to_owned()
    } else if message.starts_with("unknown variant") {
        format!("`{wrong}` is not a choice")
    } else {
        return message.replace("missing field", "it needs the key");
    };
    match did_you_mean(wrong, known.iter().copied()) {
        hint if hint.is_empty() => format!("{problem}. Here you can use: {}", known.join(", ")),
        hint => problem + &hint,
    }
}
